"""Lets the command line ask Airflow something without importing it.

Airflow's import takes over logging and writes to standard output, which belongs to the report.
"""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def in_own_process(
    function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn"), _hush) as process:
        return process.submit(function, *args, **kwargs).result()


def _hush() -> None:
    os.dup2(2, 1)
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "ERROR")
