"""A graph space: what it holds, and waiting for what was just created in it."""

import time
from collections.abc import Callable
from typing import Literal, TypeVar

from haulage.errors import JobError, TransientError
from haulage.stores.nebula.client import Client, Rows
from haulage.stores.nebula.fields import Field
from haulage.stores.nebula.ngql import quoted_name
from haulage.stores.nebula.refusals import UnknownNameError

Word = Literal["TAG", "EDGE"]
_Answer = TypeVar("_Answer")

HEARTBEAT_PATIENCE = 120
"""Seconds. Services hear of a new name once a heartbeat, which is every 10 s unless configured."""
_STATS_PATIENCE = 4 * 3600


def wait_for(
    answer: Callable[[], _Answer | None], what: str, patience: float = HEARTBEAT_PATIENCE
) -> _Answer:
    """The first answer that is not None."""
    began = time.monotonic()
    while (found := answer()) is None:
        waited = time.monotonic() - began
        if waited > patience:
            raise TransientError(f"NebulaGraph took more than {patience:.0f} s to {what}.")
        time.sleep(min(0.01 + waited / 10, 5))
    return found


class Space:
    def __init__(self, client: Client, name: str) -> None:
        self.client, self.name = client, name
        # In every request, since a session that outlives a restart forgets its space.
        self.use = f"USE {quoted_name(name)}; "
        self._totals: dict[tuple[str, str], int] | None = None

    def run(self, statement: str | bytes) -> Rows:
        return self.client.run(
            self.use.encode() + (statement.encode() if isinstance(statement, str) else statement)
        )

    def change(self, statement: bytes) -> None:
        self._totals = None
        self.run(statement)

    def vid_type(self) -> str | None:
        """None if there is no such space."""
        try:
            return str(self.client.run(f"DESCRIBE SPACE {quoted_name(self.name)}")[0][6]).lower()
        except UnknownNameError:
            return None

    def names(self, word: Word) -> list[str]:
        return [row[0] for row in self._once_known(f"SHOW {word}S")]

    def properties(self, word: Word, name: str) -> list[Field] | None:
        """None if there is no such tag or edge type."""
        if name not in self.names(word):
            return None
        return [
            Field(row[0], row[1].lower(), nullable=row[2] == "YES", has_default=row[3] != "__EMPTY__")
            for row in self.run(f"DESCRIBE {word} {quoted_name(name)}")
        ]

    def has_index(self, word: Word, name: str) -> bool:
        return any(row[1] == name for row in self._once_known(f"SHOW {word} INDEXES"))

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
            except JobError:
                pass  # The old space had another type of ids.
            return None

        wait_for(forgotten, f"forget what was dropped from `{self.name}`")

    def wait_until_usable(self, probe: str) -> None:
        self._once_known(probe)

    def total(self, word: Word, name: str) -> int:
        """By a pass of the storage services over the space, which its targets share."""
        if self._totals is None:
            self._count_afresh()
            self._totals = {(kind.upper(), name): count for kind, name, count in self.run("SHOW STATS")}
        return self._totals.get((word, name), 0)

    def _count_afresh(self) -> None:
        earlier = {row[0] for row in self.run("SHOW JOBS")}
        # While a count is running the server hands out its id, and that count may predate our writes.
        while self._counted() in earlier:
            pass

    def _counted(self) -> int:
        job: int = self.run("SUBMIT JOB STATS")[0][0]

        def outcome() -> str | None:
            status: str = self.run(f"SHOW JOB {job}")[0][2]
            return None if status in ("QUEUE", "RUNNING") else status

        if (status := wait_for(outcome, f"count the rows of `{self.name}`", _STATS_PATIENCE)) != "FINISHED":
            raise TransientError(
                f"NebulaGraph's count of `{self.name}` ended as {status}: see SHOW JOB {job}."
            )
        return job

    def _once_known(self, statement: str) -> Rows:
        def rows() -> Rows | None:
            try:
                return self.run(statement)
            except UnknownNameError:
                return None

        return wait_for(rows, f"make `{self.name}` and its schema usable")
