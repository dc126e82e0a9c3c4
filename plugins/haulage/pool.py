"""Runs a job's steps without a scheduler: the same steps as the DAG, side by side in worker processes."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Literal

from haulage.engine import steps
from haulage.engine.records import Plan, Receipt
from haulage.engine.run import Run
from haulage.engine.validation import validate
from haulage.engine.verdict import Report
from haulage.errors import HaulageError
from haulage.job import Job
from haulage.stores.connection import Connections

Step = Literal["stage", "partition"]
Show = Callable[[str, int, int], None]
"""Is told the step, the rows done and the rows expected."""

_rows_done = multiprocessing.get_context("fork").Value("q", 0)


@contextmanager
def worker_pool(workers: int) -> Iterator[ProcessPoolExecutor | None]:
    """Enter it before any query: a process that is forked after Polars has started its threads hangs."""
    if workers == 1:
        yield None
        return
    gc.freeze()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _serve_parent)
    pool.submit(int).result()
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in multiprocessing.active_children():
            worker.kill()
            worker.join()


def _serve_parent() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _task(
    job: Job,
    connections: Connections,
    plan: Plan,
    workers: int,
    step: Step,
    index: int,
    show: Callable[[], None] = lambda: None,
) -> Receipt | str:
    """A receipt, or why there is none."""
    counted = 0

    def progress(rows: int) -> None:
        nonlocal counted
        with _rows_done.get_lock():
            _rows_done.value += rows - counted
        counted = rows
        show()

    try:
        return (steps.stage if step == "stage" else steps.partition)(
            Run(job, connections, plan, workers), index, progress
        )
    except HaulageError as error:
        return str(error)


def execute(run: Run, pool: ProcessPoolExecutor | None, show: Show) -> Report:
    receipts: list[Receipt] = []
    failures: dict[tuple[str, int], str] = {}
    step: Step
    for step in ("stage", "partition"):
        for index, result in _results(run, step, pool, show):
            if isinstance(result, str):
                failures[step, index] = result
            else:
                receipts.append(result)
        if failures and len(run.plan.tables) == 1:
            break
    show("validate", 0, 0)
    return validate(run, receipts, failures)


def _results(
    run: Run, step: Step, pool: ProcessPoolExecutor | None, show: Show
) -> Iterator[tuple[int, Receipt | str]]:
    tasks = run.plan.stages if step == "stage" else run.plan.partitions
    arguments = (run.job, run.connections, run.plan, run.workers or 1, step)
    expected, _rows_done.get_obj().value = sum(task.rows for task in tasks), 0

    def report_progress() -> None:
        show(step, _rows_done.get_obj().value, expected)

    if pool is None or len(tasks) == 1:
        yield from ((index, _task(*arguments, index, report_progress)) for index in range(len(tasks)))
        return
    waiting: dict[Future[Receipt | str], int] = {}
    with suppress(BrokenProcessPool):
        for index in range(len(tasks)):
            waiting[pool.submit(_task, *arguments, index)] = index
    while waiting:
        for future in wait(waiting, timeout=0.2, return_when=FIRST_COMPLETED).done:
            died = isinstance(future.exception(), BrokenProcessPool)
            yield (
                waiting.pop(future),
                "A worker process was killed. Run the job again." if died else future.result(),
            )
        report_progress()
