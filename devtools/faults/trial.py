"""One job in its own folder and databases, and what must hold after each run of it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from devtools.faults.command import Command, require
from devtools.faults.places import MongoPlace, MySQLPlace, Place, Servers, SQLitePlace
from devtools.faults.shapes import ROW_BYTES, ROWS, Copy, Flagged, Merged, Shape
from devtools.faults.tap import Gate, Phase, Side
from devtools.servers.base import Settings


@dataclass(frozen=True)
class Setting:
    work: str
    store: str

    def __str__(self) -> str:
        return f"{self.work} into {self.store}"


SETTINGS = [
    *(
        Setting(work, store)
        for work in ("first load", "re-sync", "mirror", "staged")
        for store in ("MySQL", "SQLite", "MongoDB", "a replica set")
    ),
    Setting("mark_done", "MySQL"),
]
ANY_PHASE: tuple[Phase, ...] = ("plan", "work", "work", "work", "validate")
_MESSAGES = {"plan": 24, "validate": 14}


class Trial(ExitStack):
    def __init__(self, servers: Servers, setting: Setting, rng: Random) -> None:
        super().__init__()
        self.rng, self.runs = rng, list[Command]()
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="haulage-faults-")))
        (self.folder / "tmp").mkdir()
        self.shape = self._shape(servers, setting)
        self.places: dict[Side, Place] = {"source": self.shape.source}
        if self.shape.target is not self.shape.source:
            self.places["target"] = self.shape.target
        self.extra: dict[str, dict[str, Any]] = {}
        """Additions to the connections' extras, by connection type."""
        sizes = {"partitions": rng.randint(2, 5), "batch_rows": rng.randint(120, 300), "concurrency": 2}
        (self.folder / "job.yaml").write_text(yaml.safe_dump(self.shape.job | sizes))

    def _shape(self, servers: Servers, setting: Setting) -> Shape:
        source = MySQLPlace(servers.source)
        if setting.work == "mark_done":
            return Flagged(source, self.rng)
        targets: dict[str, Callable[[], Place]] = {
            "MySQL": lambda: MySQLPlace(servers.mysql),
            "SQLite": lambda: SQLitePlace(self.folder / "target.db"),
            "MongoDB": lambda: MongoPlace(servers.mongo),
            "a replica set": lambda: MongoPlace(servers.replica_set),
        }
        target = targets[setting.store]()
        if setting.work == "staged":
            return Merged(source, target, self.rng)
        return Copy(source, target, self.rng, setting.work)

    def gate(self, phases: Sequence[Phase] = ("work",), side: Side | None = None) -> Gate:
        """A random point. A staged job is in `stage` at its source, and in `partition` at its target."""
        sides = [side for side, place in self.places.items() if "port" in place.settings]
        phase = self.rng.choice(phases)
        after = self.rng.randint(1, _MESSAGES.get(phase, ROWS * ROW_BYTES))
        return Gate(side or self.rng.choice(sides), phase, after)

    def start(self, gate: Gate | None = None) -> Command:
        connections = {side: self._with_extra(place.settings) for side, place in self.places.items()}
        self.runs.append(self.enter_context(Command(self.folder, connections, gate)))
        return self.runs[-1]

    def _with_extra(self, settings: Settings) -> Settings:
        return settings | {"extra": settings.get("extra", {}) | self.extra.get(settings["conn_type"], {})}

    def expect(self, run: Command, *statuses: int) -> int:
        status = run.finish()
        require(status in statuses, f"It ended with {status}, not {statuses}.\n{run.output}")
        return status

    def expect_green(self, run: Command) -> None:
        self.expect(run, 0)
        self.shape.check_equal()

    def run_again(self) -> None:
        self.shape.check_unfinished()
        self.expect_green(self.start())

    def check_tidy(self, *folders: str) -> None:
        left = [path for folder in folders for path in (self.folder / folder).rglob("*") if path.is_file()]
        left = [path for path in left if path.name != "latest-run"]
        require(not left, f"Files were left behind: {[str(path.relative_to(self.folder)) for path in left]}")
