"""What a benchmark is made of."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.lab import Lab

Step = Callable[[Lab], object]
Command = Sequence[str | Path]


def nothing(_: Lab) -> None:
    """The step for when there is nothing to prepare."""


def script(module: str, *arguments: str) -> Callable[[Lab], Command]:
    """The command for a module of benchmarks/scripts/."""
    return lambda _: [sys.executable, "-m", f"benchmarks.scripts.{module}", *arguments]


@dataclass(frozen=True)
class Rival:
    """Another way to do the job. Its command finds the connections in AIRFLOW_CONN_* variables, as JSON."""

    name: str
    command: Callable[[Lab], Command]
    prepare: Step = nothing
    """Untimed, before the first phase: creates a table, for instance."""
    sample_rows: int | None = None
    """For a rival too slow to finish: `lab.rows` is at most this for it, and its times are scaled up."""


@dataclass(frozen=True)
class Phase:
    name: str
    before: Step = nothing
    verify_only: bool = False
    """Haulage verifies, and is compared with what its rivals needed for the phase before."""
    since: str | None = None
    """The command line's `--since`. A DAG keeps its own watermark."""


FIRST_LOAD = Phase("first load")
VERIFY = Phase("verify", verify_only=True)


@dataclass(frozen=True)
class Case:
    """The source is made once. Then each side in turn gets a reset target and goes through all phases."""

    name: str
    job: str
    """Haulage's job file, in which ${BENCH_DIR} is `lab.folder`."""
    make_source: Step
    reset_target: Step
    compare: Callable[[Lab], tuple[object, object]]
    """Figures from the source and from the target, which must be equal after each phase."""
    rivals: Sequence[Rival]
    phases: Sequence[Phase] = (FIRST_LOAD,)
    scale: float = 1
    """The share of --rows that this case uses, where its rows are large."""
    delay: float = 0
    """Seconds added to each round trip to a server."""
    mysql_flags: Sequence[str] = ()
    mongo_cache_gb: float = 3
