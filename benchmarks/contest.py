"""Run one case: Haulage and each rival in turn, several times over."""

import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import yaml

from benchmarks.case import Case, Phase, Rival
from benchmarks.lab import Lab
from benchmarks.measure import Cost, time_call, time_command
from benchmarks.scripts.parallel import WORKERS
from devtools.airflow_stack import AirflowStack
from devtools.sample_connections import EXAMPLE_JOBS, in_sqlite

HAULAGE = "Haulage"
WARM_UP = "copy_orders"
Timer = Callable[[Phase], Cost]


@dataclass(frozen=True)
class Result:
    case: Case
    rows: int
    costs: dict[tuple[str, str], list[Cost]]
    """By phase and side, one for each repeat."""


def _write_job(case: Case, lab: Lab) -> Path:
    path = lab.folder / "jobs" / "bench.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump({**yaml.safe_load(case.job), "concurrency": WORKERS}, sort_keys=False))
    return path


@contextmanager
def through_cli(case: Case, lab: Lab) -> Iterator[Timer]:
    program, job = Path(sys.executable).with_name("haulage"), _write_job(case, lab)

    def timer(phase: Phase) -> Cost:
        env = {**os.environ, **lab.environment(), "HAULAGE_WORK_DIR": str(lab.folder / "work")}
        action = "verify" if phase.verify_only else "run"
        options = ["--json", f"--workers={WORKERS}", *([f"--since={phase.since}"] if phase.since else [])]
        return time_command([program, action, job, *options], env, lab.server_processes)

    yield timer


@contextmanager
def through_dag(case: Case, lab: Lab) -> Iterator[Timer]:
    """From the trigger to the end of the run. An idle Airflow costs CPU, so it is up only for our turn."""
    job = _write_job(case, lab)
    env = {name: value for name, value in lab.environment().items() if name != "AIRFLOW_HOME"}
    env["AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL"] = "30"  # Airflow's default.
    shutil.copy(EXAMPLE_JOBS / f"{WARM_UP}.yaml", job.parent)
    samples = in_sqlite(Path(tempfile.mkdtemp(dir=lab.folder)))
    with AirflowStack(job.parent, samples, env) as airflow:
        airflow.api.trigger(WARM_UP).wait()  # The API server loads much of itself during its first task.
        airflow.api.unpause(job.stem)

        def run_dag(phase: Phase) -> None:
            run = airflow.api.trigger(job.stem, {"action": "verify"} if phase.verify_only else {})
            if run.wait(seconds=24 * 3600) != "success":
                raise RuntimeError(f"The run failed: {run.task_states()}\n{run.log('validate')}")

        yield lambda phase: time_call(lambda: run_dag(phase), airflow.processes, lab.server_processes)


ROUTES: dict[str, Callable[[Case, Lab], AbstractContextManager[Timer]]] = {
    "cli": through_cli,
    "dag": through_dag,
}


def _go_through(case: Case, lab: Lab, side: str, phases: Sequence[Phase], timer: Timer) -> dict[str, Cost]:
    costs = {}
    for phase in phases:
        phase.before(lab)
        lab.settle()
        costs[phase.name] = timer(phase)
        expected, found = case.compare(lab)
        if expected != found:
            raise RuntimeError(f"{side} got {case.name}, {phase.name} wrong: {found}, and not {expected}")
        print(f"{case.name}, {phase.name}, {side}: {costs[phase.name].wall:.1f} s", file=sys.stderr)
    return costs


def _haulage_turn(case: Case, lab: Lab, via: str) -> dict[str, Cost]:
    case.reset_target(lab)
    with ROUTES[via](case, lab) as timer:
        return _go_through(case, lab, HAULAGE, case.phases, timer)


def _rival_turn(case: Case, lab: Lab, rival: Rival) -> dict[str, Cost]:
    all_rows = lab.rows
    lab.rows = min(all_rows, rival.sample_rows or all_rows)

    def timer(_: Phase) -> Cost:
        cost = time_command(rival.command(lab), {**os.environ, **lab.environment()}, lab.server_processes)
        return cost.times(all_rows / lab.rows)

    case.reset_target(lab)
    rival.prepare(lab)
    costs = _go_through(case, lab, rival.name, [p for p in case.phases if not p.verify_only], timer)
    lab.rows = all_rows
    for previous, phase in pairwise(case.phases):
        costs.setdefault(phase.name, costs[previous.name])
    return costs


def run_case(case: Case, rows: int, repeat: int, via: str, mysql_flags: Sequence[str] = ()) -> Result:
    rows = max(1, round(rows * case.scale))
    costs: dict[tuple[str, str], list[Cost]] = defaultdict(list)
    with (
        tempfile.TemporaryDirectory(prefix="haulage-bench-") as folder,
        Lab(Path(folder), rows, case.delay, [*case.mysql_flags, *mysql_flags], case.mongo_cache_gb) as lab,
    ):
        case.make_source(lab)
        for _ in range(repeat):
            turns = {HAULAGE: _haulage_turn(case, lab, via)}
            turns |= {rival.name: _rival_turn(case, lab, rival) for rival in case.rivals}
            for side, turn in turns.items():
                for phase, cost in turn.items():
                    costs[phase, side].append(cost)
    return Result(case, rows, costs)
