"""How far a mapped task has come, for its log and for the Report tab."""

import logging
import time
from typing import TYPE_CHECKING

from haulage.airflow.names import PROGRESS
from haulage.engine.records import Receipt, Task
from haulage.report.wording import counted, duration, number

if TYPE_CHECKING:
    from airflow.sdk.execution_time.context import TaskStateStoreAccessor

log = logging.getLogger(__name__)

_EVERY_SECONDS = 3


class Progress:
    def __init__(self, store: "TaskStateStoreAccessor", index: int, task: Task) -> None:
        self._store, self._index, self._task = store, index, task
        self._started = self._told = time.monotonic()
        log.info("%s: starting on about %s", task.label, counted(task.rows, "row"))
        # The store outlives a try, and this one starts again.
        self._keep(0)

    def __call__(self, rows: int) -> None:
        now = time.monotonic()
        if now - self._told < _EVERY_SECONDS:
            return
        self._told = now
        done, expected, pace = map(number, (rows, self._task.rows, rows / (now - self._started)))
        log.info("%s: %s of about %s rows, %s rows/s", self._task.label, done, expected, pace)
        self._keep(rows)

    def _keep(self, rows: int) -> None:
        self._store.set(PROGRESS, {"index": self._index, "rows": rows})

    def finish(self, receipt: Receipt) -> None:
        tallies = [tally for outcome in receipt.outcomes for tally in outcome.tallies]
        log.info(
            "%s: done in %s; %s read, %s new, %s changed, %s rejected",
            self._task.label,
            duration(receipt.seconds),
            number(receipt.source_rows),
            number(sum(tally.inserted for tally in tallies)),
            number(sum(tally.updated for tally in tallies)),
            number(receipt.rejected),
        )
