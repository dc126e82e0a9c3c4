import pytest

from tests.contract.stores import STORES
from tests.nebula.conftest import graph

__all__ = ["graph"]


@pytest.fixture(params=STORES)
def store(request):
    return STORES[request.param](request.getfixturevalue(request.param))
