"""A graph space: what it holds, and waiting for what was just created in it."""

import logging
import time
from collections.abc import Callable
from typing import Literal, TypeVar

from haulage.errors import BadRowsError, JobError, TransientError
from haulage.stores.nebula.client import Client, Rows
from haulage.stores.nebula.fields import Field
from haulage.stores.nebula.ngql import quoted_name
from haulage.stores.nebula.refusals import DeniedError, NotReadyError, UnknownNameError

log = logging.getLogger(__name__)

Word = Literal["TAG", "EDGE"]
_Answer = TypeVar("_Answer")

HEARTBEAT_PATIENCE = 120
"""Seconds. Services hear of a new name once a heartbeat, which is every 10 s unless configured."""
_STATS_PATIENCE = 4 * 3600


def wait_for(
    answer: Callable[[], _Answer | None], what: str, patience: float = HEARTBEAT_PATIENCE
) -> _Answer:
    """The first answer that is not None. A new space has names to learn and leaders to elect meanwhile."""
    began, cause = time.monotonic(), ""
    while (waited := time.monotonic() - began) < patience:
        try:
            if (found := answer()) is not None:
                return found
        except NotReadyError as error:
            cause = f" {error}"
        time.sleep(min(0.01 + waited / 10, 5))
    raise TransientError(f"NebulaGraph took more than {patience:.0f} s to {what}.{cause}")


class Space:
    def __init__(self, client: Client, name: str) -> None:
        self.client, self.name = client, name
        # In every request, since a session that outlives a restart forgets its space.
        self.use = f"USE {quoted_name(name)}; "
        self._totals: dict[str, int] = {}

    def run(self, statement: str | bytes) -> Rows:
        return self.client.run(
            self.use.encode() + (statement.encode() if isinstance(statement, str) else statement)
        )

    def vid_type(self) -> str | None:
        """None if there is no such space."""
        try:
            return str(self.client.run(f"DESCRIBE SPACE {quoted_name(self.name)}")[0][6]).lower()
        except UnknownNameError:
            return None

    def names(self, word: Word) -> list[str]:
        return [row[0] for row in self.once_usable(f"SHOW {word}S")]

    def properties(self, word: Word, name: str) -> list[Field] | None:
        """None if there is no such tag or edge type."""
        if name not in self.names(word):
            return None
        return [
            Field(row[0], row[1].lower(), nullable=row[2] == "YES", has_default=row[3] != "__EMPTY__")
            for row in self.run(f"DESCRIBE {word} {quoted_name(name)}")
        ]

    def has_index(self, word: Word, name: str) -> bool:
        return any(row[1] == name for row in self.once_usable(f"SHOW {word} INDEXES"))

    def creation(self, vid_type: str) -> str:
        sizing = self.client.extras.model_dump(include={"partition_num", "replica_factor"}, exclude_none=True)
        options = ", ".join(f"{name} = {value}" for name, value in {**sizing, "vid_type": vid_type}.items())
        return f"CREATE SPACE IF NOT EXISTS {quoted_name(self.name)} ({options})"

    def wait_until_forgotten(self, probe: str) -> None:
        """After a DROP, rows written under the same name are lost while the old one is remembered."""

        def forgotten() -> bool | None:
            try:
                self.run(probe)
            except UnknownNameError as error:
                return error.uncached or None
            except (JobError, BadRowsError):
                pass  # The old space had another type of ids.
            return None

        wait_for(forgotten, f"forget what was dropped from `{self.name}`")

    def total(self, name: str) -> int | None:
        """The rows of a tag or edge type. None if the server will not count them.

        One pass over the space answers once for each name, so that asking again counts again.
        """
        if name not in self._totals:
            try:
                stats = self.run("SHOW STATS") if self._count_afresh() else []
            except DeniedError:
                stats = []  # Counting is a job, which a read-only user may not submit.
            self._totals = {counted: rows for kind, counted, rows in stats if kind != "Space"}
        return self._totals.pop(name, None)

    def _count_afresh(self) -> bool:
        earlier = {row[0] for row in self.run("SHOW JOBS")}

        def counted() -> bool | None:
            job = self.run("SUBMIT JOB STATS")[0][0]
            status, code = wait_for(lambda: self._ending(job), f"count `{self.name}`", _STATS_PATIENCE)
            if job in earlier:
                # While a count is running the server hands out its id, and that count may predate our writes.
                return counted()
            if code == "E_JOB_HAS_NO_TARGET_STORAGE":
                # The meta service hears of a new space's leaders a heartbeat late. It lists every try.
                time.sleep(1)
                return None
            if status != "FINISHED":
                log.warning("NebulaGraph's count of `%s` ended as %s: see SHOW JOB %s.", self.name, code, job)
            return status == "FINISHED"

        return wait_for(counted, f"find the storage hosts of `{self.name}`")

    def _ending(self, job: int) -> tuple[str, str] | None:
        _, _, status, _, _, code = self.run(f"SHOW JOB {job}")[0]
        return None if status in ("QUEUE", "RUNNING") else (status, code)

    def once_usable(self, statement: str) -> Rows:
        return wait_for(lambda: self.run(statement), f"make `{self.name}` and its schema usable")
