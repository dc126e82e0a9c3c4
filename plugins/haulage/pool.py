"""Runs a job's steps without a scheduler: the same steps as the DAG, side by side in worker processes."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection as Pipe
from multiprocessing.connection import wait

from haulage.engine import steps
from haulage.engine.records import Receipt, Step
from haulage.engine.run import Run
from haulage.engine.validation import validate
from haulage.engine.verdict import Report
from haulage.errors import HaulageError, TransientError
from haulage.stores.scratch import remove_abandoned

log = logging.getLogger(__name__)

Show = Callable[[str, int, int], None]
"""Is told the step, the rows done and the rows expected."""
Result = Receipt | str
"""A receipt, or why there is none."""

_LIVES = 2
"""A task that is killed twice is probably itself the cause."""
_OUTAGES = 3
"""After this many tasks in a row have waited in vain for a server, the others are not started."""


class Outage(str):
    """The failure of a task that used up its retries."""


class Worker:
    """A process with a pipe of its own, so that its death harms no other."""

    def __init__(self, forked: bool) -> None:
        context = multiprocessing.get_context("fork") if forked else multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=[theirs])
        self._process.start()
        theirs.close()

    def start(self, run: Run, step: Step, index: int) -> None:
        with suppress(OSError):  # If it is dead, `receive` says so.
            self.pipe.send(((run.job, run.connections, run.plan, run.workers), step, index))

    def receive(self) -> Result | int | None:
        """Its task's result, or the rows done so far, or None if it died."""
        try:
            message: Result | int = self.pipe.recv()
        except (EOFError, OSError):
            return None
        return message

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


@contextmanager
def worker_pool(workers: int) -> Iterator[list[Worker]]:
    """Enter it before any query: a process that is forked after Polars has started its threads hangs."""
    pool: list[Worker] = []
    try:
        if workers > 1:
            gc.freeze()
            pool.extend(Worker(forked=True) for _ in range(workers))
        yield pool
    finally:
        for worker in pool:
            worker.end()
        remove_abandoned()


def _serve(pipe: Pipe) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    def send(message: Result | int) -> None:
        with suppress(OSError):  # The parent is gone, and the thread below is about to end us.
            pipe.send(message)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    while True:
        try:
            planned, step, index = pipe.recv()
        except (EOFError, OSError):
            return
        send(_task(Run(*planned), step, index, send))


def _task(run: Run, step: Step, index: int, progress: Callable[[int], None]) -> Result:
    try:
        return (steps.stage if step == "stage" else steps.partition)(run, index, progress)
    except HaulageError as error:
        return Outage(error) if isinstance(error, TransientError) else str(error)


def execute(run: Run, pool: list[Worker], show: Show) -> Report:
    receipts: list[Receipt] = []
    failures: dict[tuple[str, int], str] = {}
    step: Step
    for step in ("stage", "partition"):
        outages = 0
        for index, result in _results(run, step, pool, show):
            if isinstance(result, str):
                failures[step, index] = result
            else:
                receipts.append(result)
            if (outages := outages + 1 if isinstance(result, Outage) else 0) == _OUTAGES:
                break
        if failures and len(run.plan.tables) == 1:
            break
    show("validate", 0, 0)
    return validate(run, receipts, failures)


def _results(run: Run, step: Step, pool: list[Worker], show: Show) -> Iterator[tuple[int, Result]]:
    tasks = run.plan.stages if step == "stage" else run.plan.partitions
    expected, rows_done = sum(task.rows for task in tasks), [0] * len(tasks)

    def progress(index: int, rows: int) -> None:
        rows_done[index] = rows
        show(step, sum(rows_done), expected)

    show(step, 0, expected)
    if pool and len(tasks) > 1:
        return _side_by_side(run, step, len(tasks), pool, progress)
    return ((index, _task(run, step, index, partial(progress, index))) for index in range(len(tasks)))


def _side_by_side(
    run: Run, step: Step, tasks: int, pool: list[Worker], progress: Callable[[int, int], None]
) -> Iterator[tuple[int, Result]]:
    waiting, deaths = deque(range(tasks)), Counter[int]()
    busy: dict[Worker, int] = {}
    while waiting or busy:
        for worker in pool:
            if waiting and worker not in busy:
                busy[worker] = waiting.popleft()
                worker.start(run, step, busy[worker])
        ready = wait([worker.pipe for worker in busy])
        for worker in [worker for worker in busy if worker.pipe in ready]:
            if isinstance(message := worker.receive(), int):
                progress(busy[worker], message)
                continue
            index = busy.pop(worker)
            if message is not None:
                yield index, message
                continue
            worker.end()
            # By now it is too late to fork.
            pool[pool.index(worker)] = Worker(forked=False)
            deaths[index] += 1
            if deaths[index] < _LIVES:
                log.warning("The worker of %s %d was killed. Trying again in a new one.", step, index)
                waiting.appendleft(index)
            else:
                yield index, "Its worker was killed twice. If memory ran out, lower --workers or batch_rows."
