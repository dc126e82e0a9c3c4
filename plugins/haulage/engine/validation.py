"""The `validate` step, which alone gives the verdict and moves the cursor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from haulage.engine import work
from haulage.engine.cursor import moved_watermark
from haulage.engine.recheck import Recheck
from haulage.engine.reconcile import Reconciliation
from haulage.engine.records import Outcome, Receipt
from haulage.engine.retrying import retried
from haulage.engine.run import Run
from haulage.engine.summary import Receipts, summarize
from haulage.engine.verdict import Report
from haulage.errors import HaulageError
from haulage.stores.protocol import Queue

T = TypeVar("T")


def validate(run: Run, receipts: Sequence[Receipt], failures: Mapping[tuple[str, int], str] = {}) -> Report:
    """A red run is a report that says why, not an error. `failures` explain missing receipts."""
    own: Receipts = {(r.step, r.index): r.model_copy(deep=True) for r in receipts if r.plan == run.plan.id}
    tables = _by_table(run, own)
    ready = [table for table in tables if table.complete]
    with run.connected(), ThreadPoolExecutor(run.workers or run.job.concurrency) as pool:

        def side_by_side(handle: Callable[[T], None], items: Sequence[T]) -> None:
            list(pool.map(handle, items) if len(items) > 1 else map(handle, items))

        def reconcile(table: Reconciliation) -> None:
            with _failing(table):
                table.reconcile(side_by_side if len(ready) == 1 else _one_by_one)

        def ask_targets(table: Reconciliation) -> None:
            with _failing(table):
                table.ask_targets()

        side_by_side(reconcile, ready)
        side_by_side(ask_targets, [table for table in ready if table.complete])
        report = summarize(run, tables, own, failures)
        try:
            _conclude(run, tables, report)
        except HaulageError as error:
            report.problems.append(str(error))
            report.reconciled, report.verdict = False, f"Not reconciled: {error}"
    return report


def _one_by_one(handle: Callable[[T], None], items: Sequence[T]) -> None:
    for item in items:
        handle(item)


@contextmanager
def _failing(table: Reconciliation) -> Iterator[None]:
    try:
        yield
    except HaulageError as error:
        table.problems.append(str(error))
        table.complete = False


def _by_table(run: Run, receipts: Receipts) -> list[Reconciliation]:
    found: dict[tuple[str, int], list[Outcome]] = {}
    for (step, _), receipt in sorted(receipts.items()):
        for outcome in receipt.outcomes:
            found.setdefault((step, outcome.piece.table), []).append(outcome)
    tables = []
    for at, plan in enumerate(run.plan.tables):
        staged, synced = (
            sorted(found.get((step, at), []), key=lambda o: o.piece.index) for step in ("stage", "partition")
        )
        expected = (len(plan.spans), plan.key_ranges) if plan.key_ranges else (0, len(plan.spans))
        complete = not plan.refusal and (len(staged), len(synced)) == expected
        pieces = [Recheck(run, outcome, outcome.target_rows) for outcome in synced]
        tables.append(
            Reconciliation(run, at, staged, pieces, complete, [plan.refusal] if plan.refusal else [])
        )
    return tables


def _conclude(run: Run, tables: Sequence[Reconciliation], report: Report) -> None:
    """Moves the cursor, and clears the work folder of what no retry will need."""
    if run.writes and report.reconciled and not run.options.partial:
        report.watermark = moved_watermark(run.plan, [table.outcomes for table in tables])
    if run.job.source.is_queue and tables[0].complete:
        queue = retried(lambda: run.move(0)).whole_source
        assert isinstance(queue, Queue)
        # Rejected messages are stored by now, and must not block the queue.
        if run.writes and not tables[0].problems:
            retried(lambda: queue.commit(run.plan.tables[0].spans))
        report.backlog = retried(queue.backlog)
    if run.job.staged and (report.reconciled or not run.writes):
        work.remove(run.staged_folder)
