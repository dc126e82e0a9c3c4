"""A planned run, as each of its steps sees it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from upath import UPath

from haulage.engine import work
from haulage.engine.move import Move, Stores
from haulage.engine.records import Options, Plan, TablePlan
from haulage.engine.tables import job_for, parent_names
from haulage.errors import JobError
from haulage.job import Job
from haulage.stores import store_class
from haulage.stores.connection import Connections

LATEST_RUN = "latest-run"


@dataclass
class Run:
    job: Job
    connections: Connections
    plan: Plan
    workers: int | None = None
    """How many tasks run at once, if not the job's `concurrency`."""

    def __post_init__(self) -> None:
        if self.job.meaning != self.plan.meaning:
            raise JobError(
                f"The job `{self.job.name}` has changed since this run was planned, and its partitions would "
                "disagree. Start a new run, or undo the change."
            )
        self._local = threading.local()
        self._opened: list[Stores] = []

    @property
    def options(self) -> Options:
        return self.plan.options

    @property
    def writes(self) -> bool:
        return self.options.action == "sync"

    @cached_property
    def job_folder(self) -> UPath:
        return work.job_folder(self.job.name, self.connections)

    @property
    def staged_folder(self) -> UPath:
        return self.job_folder / self.plan.id / "staged"

    @property
    def rejects_folder(self) -> UPath:
        return work.rejects_folder(self.job.name, self.plan.id, self.connections)

    @property
    def stores(self) -> Stores:
        """This thread's own."""
        if not hasattr(self._local, "stores"):
            self._local.stores = Stores(self.connections)
            self._opened.append(self._local.stores)
        stores: Stores = self._local.stores
        return stores

    @contextmanager
    def connected(self) -> Iterator[None]:
        try:
            yield
        finally:
            while self._opened:
                self._opened.pop().close()
            self._local = threading.local()

    @cached_property
    def parent_names(self) -> dict[str, str] | None:
        return parent_names(self.job, [t.name for t in self.plan.tables]) if self.job.source.tables else None

    def new_move(self, table: TablePlan) -> Move:
        places = {t.conn: store_class(self.connections[t.conn]).place for t in self.job.all_targets}
        job = job_for(self.job, table.name, places)
        return Move(job, self.stores, self.options, self.plan.planned_at, table, self.parent_names)

    def move(self, table: int) -> Move:
        """This thread's own, as it was planned."""
        move: Move | None = getattr(self._local, "move", None)
        if move is None or move.plan is not self.plan.tables[table]:
            move = self.new_move(self.plan.tables[table])
            if move.meaning != move.plan.meaning:
                raise JobError(
                    f"The columns, the shards or the transform of `{move.plan.name}` have changed "
                    "since this run was planned. Start a new run."
                )
            self._local.move = move
        return move

    def require_latest(self, committed: bool = False) -> None:
        """Staged rows grow old while they wait, and must not overwrite what a later run has written."""
        if self.writes and work.note(self.job_folder / LATEST_RUN) > self.plan.id:
            # The later run removed what it found, but ours may have been still staging.
            work.remove(self.staged_folder)
            advice = "Its last batch may have overwritten newer rows: run the job again."
            raise JobError(
                f"A later run of `{self.job.name}` has started, so this run's staged rows are out of date. "
                + (advice if committed else "Use that run.")
            )
