"""A real Airflow for end-to-end tests. It takes some 15 seconds to start, so share one where you can."""

from contextlib import ExitStack

import pytest

from devtools.airflow_stack import AirflowStack


@pytest.fixture
def airflow():
    """`airflow(jobs_dir, {"shop": mysql.settings}, env={...})` starts an AirflowStack for this test."""
    with ExitStack() as stacks:
        yield lambda *args, **options: stacks.enter_context(AirflowStack(*args, **options))
