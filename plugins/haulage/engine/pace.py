"""Spares a production database: a limit on rows a second, and a pause while its replicas are behind."""

import logging
from time import monotonic, sleep

from haulage.engine.run import Run
from haulage.errors import TransientError

log = logging.getLogger(__name__)

_LOOK_EVERY, _REMIND_EVERY = 0.5, 60


class Pace:
    def __init__(self, run: Run, tasks: int) -> None:
        """`tasks` share the job's rate, as far as they run at once."""
        self._run, self._throttle = run, run.job.throttle
        rate = self._throttle.rows_per_second
        self._rate = rate / max(1, min(tasks, run.workers or run.job.concurrency)) if rate else None
        self._free_at = monotonic()

    @property
    def waits(self) -> bool:
        return bool(self._rate or self._throttle.replicas)

    def batch_rows(self, most: int) -> int:
        return min(most, max(1, int(self._rate / 2))) if self._rate else most

    def after(self, rows: int) -> None:
        """Waits until these rows have had their time. Time that was not used is not saved up."""
        if self._rate:
            self._free_at = max(self._free_at + rows / self._rate, monotonic())
            sleep(max(0, self._free_at - monotonic()))

    def before_writing(self) -> None:
        paused_at = said_at = None
        while self._run.writes and (trouble := self._replica_trouble()):
            if said_at is None or monotonic() - said_at > _REMIND_EVERY:
                log.warning("Writes are paused: %s.", trouble)
                paused_at, said_at = paused_at or monotonic(), monotonic()
            sleep(_LOOK_EVERY)
        if paused_at:
            log.warning("Writes resume after %.0f s: the replicas have caught up.", monotonic() - paused_at)

    def _replica_trouble(self) -> str | None:
        most = self._throttle.max_replica_lag
        for conn in self._throttle.replicas or []:
            try:
                lag = self._run.stores(conn).replica_lag()
            except TransientError as error:
                return f"the replica `{conn}` cannot be reached ({error})"
            if lag is None:
                return f"replication is stopped on the replica `{conn}`"
            if most is not None and lag > most:
                return f"the replica `{conn}` lags by {lag.total_seconds():.0f} s, more than max_replica_lag"
        return None
