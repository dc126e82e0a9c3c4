from contextlib import closing

import pytest

from tests.airflow.project import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory, mysql_server):
    with closing(Project(tmp_path_factory.mktemp("project"), mysql_server)) as made, made.stack:
        yield made
