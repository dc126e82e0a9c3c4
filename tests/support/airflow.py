"""A real Airflow for end-to-end tests. It takes some 15 seconds to start, so share one where you can."""

from contextlib import ExitStack

import pytest

from devtools.airflow_stack import AirflowStack


def _starter():
    with ExitStack() as stacks:
        yield lambda *args, **options: stacks.enter_context(AirflowStack(*args, **options))


@pytest.fixture
def airflow():
    """`airflow(jobs_dir, {"shop": mysql.settings}, env={...})` starts an AirflowStack for this test."""
    yield from _starter()


@pytest.fixture(scope="module")
def module_airflow():
    """The same for a module's own fixture; each test adds connections with `stack.api.set_connection`."""
    yield from _starter()
