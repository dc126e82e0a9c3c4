"""The faults. Each runs a trial to its end, and returns whether the fault really struck in mid-run."""

import resource
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

import MySQLdb
import psutil

from devtools.faults.command import Command, require, within
from devtools.faults.places import DATABASE, MongoPlace, MySQLPlace
from devtools.faults.shapes import ROWS, differing
from devtools.faults.tap import Gate, Side
from devtools.faults.trial import ANY_PHASE, Setting, Trial
from devtools.servers.base import Server
from devtools.servers.mongo import ReplicaSet

_INTERRUPTED = 130
_STALL_SECONDS = 6
"""The longest that a worker stays stopped, since it may hold locks that the later run waits for."""


def strike(trial: Trial, gate: Gate, fault: Callable[[Command], object]) -> Command:
    """Starts a run, and applies the fault while the gate holds it."""
    run = trial.start(gate)
    if run.reaches(lambda: gate.held):
        fault(run)
    gate.opened.set()
    return run


def kill_worker(trial: Trial) -> bool:
    gate = trial.gate()
    run = strike(trial, gate, lambda run: trial.rng.choice([gate.held or run.process, *run.workers]).kill())
    trial.expect_green(run)
    return "was killed" in run.output


def kill_command(trial: Trial, workers_too: bool) -> bool:
    def kill(run: Command) -> None:
        run.signal_all(signal.SIGKILL) if workers_too else run.process.kill()

    status = trial.expect(strike(trial, trial.gate(ANY_PHASE), kill), 0, -signal.SIGKILL)
    trial.run_again()
    return status != 0


def interrupt(trial: Trial) -> bool:
    run = strike(trial, trial.gate(ANY_PHASE), lambda run: run.signal_all(signal.SIGINT))
    status = trial.expect(run, 0, _INTERRUPTED)
    trial.check_tidy("tmp")
    trial.run_again()
    return status != 0


def _sessions(trial: Trial) -> tuple[Side, MySQLPlace]:
    return trial.rng.choice([(side, at) for side, at in trial.places.items() if isinstance(at, MySQLPlace)])


def _kill_all(place: MySQLPlace, what: str, until: Callable[[], bool]) -> None:
    busy = "AND command = 'Query'" if what == "QUERY" else ""
    with closing(place.server.connect()) as connection, connection.cursor() as cursor:
        while True:
            cursor.execute(f"SELECT id FROM information_schema.processlist WHERE db = '{DATABASE}' {busy}")
            for (session,) in cursor.fetchall():
                with suppress(MySQLdb.OperationalError):  # It has ended by itself.
                    cursor.execute(f"KILL {what} {session}")
            if until():
                return
            time.sleep(0.001)


def kill_connections(trial: Trial) -> bool:
    side, place = _sessions(trial)
    run = strike(trial, trial.gate(ANY_PHASE, side), lambda _: _kill_all(place, "CONNECTION", lambda: True))
    trial.expect_green(run)
    return run.retried


def kill_queries(trial: Trial) -> bool:
    side, place = _sessions(trial)
    gate = trial.gate(side=side)
    gate.after //= 2
    run = strike(trial, gate, lambda _: None)
    _kill_all(place, "QUERY", lambda: run.retried or not run.running)
    trial.expect_green(run)
    return run.retried


def restart(trial: Trial, side: Side) -> bool:
    place = trial.places[side]
    assert isinstance(place, MySQLPlace | MongoPlace)
    server = place.server
    assert isinstance(server, Server)
    gate = trial.gate(["work", "work", "validate"], side)
    run = strike(trial, gate, lambda _: trial.rng.choice([server.kill, server.stop])())
    if gate.held:
        server.start()
    trial.expect_green(run)
    return bool(gate.held)


def cut(trial: Trial, ssl_mode: str) -> bool:
    trial.extra["mysql"] = {"ssl_mode": ssl_mode}
    gate = trial.gate(ANY_PHASE, _sessions(trial)[0] if ssl_mode == "REQUIRED" else None)
    gate.cuts, gate.replies_only = True, gate.side == "source" or trial.rng.random() < 0.5
    trial.expect_green(strike(trial, gate, lambda _: None))
    return bool(gate.held)


def silence(trial: Trial) -> bool:
    """The gate never opens, and neither end is told."""
    trial.extra = {"mysql": {"read_timeout": 3}, "mongo": {"socketTimeoutMS": 3000, "connectTimeoutMS": 3000}}
    gate = trial.gate()
    trial.expect_green(trial.start(gate))
    return bool(gate.held)


def contend(trial: Trial, deadlock: bool) -> bool:
    """A rival holds some rows until the run waits for them. For a deadlock it then asks for the run's."""
    place, table = trial.shape.contested
    first, error = trial.rng.randint(ROWS // 10, ROWS - 20), "error 1213" if deadlock else "error 1205"
    waits = partial(place.server.run, "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_waits'")
    # The server rolls back whichever transaction has done less.
    place.create("ballast", {"id": "INT"}, [(n,) for n in range(3 * ROWS)])
    with closing(place.connect()) as rival:
        rival.query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        with rival.cursor() as cursor:
            cursor.execute("BEGIN")
            cursor.execute("DELETE FROM ballast")
            cursor.execute(f"SELECT id FROM {table} WHERE id BETWEEN {first} AND {first + 10} FOR UPDATE")
            before, run = waits(), trial.start()
            if run.reaches(lambda: waits() != before) and deadlock:
                cursor.execute(f"SELECT id FROM {table} WHERE id < {first} FOR UPDATE")
            run.reaches(lambda: run.retried)
    trial.expect_green(run)
    return error in run.output


def step_down(trial: Trial) -> bool:
    place = trial.places["target"]
    assert isinstance(place, MongoPlace)
    members = place.server
    assert isinstance(members, ReplicaSet)
    gate = trial.gate()
    with members.primary().client() as primary:
        # Holds a write, so that the election finds it under way.
        hold = partial(primary.admin.command, "configureFailPoint", "hangDuringBatchInsert")
        run = strike(trial, gate, lambda _: None)
        entered = hold(mode="alwaysOn")["count"]

        def is_held() -> bool:
            return bool(hold(mode="alwaysOn")["count"] > entered)

        if landed := run.reaches(is_held):
            primary.admin.command("replSetStepDown", 5, secondaryCatchUpPeriodSecs=0, force=True, check=False)
        hold(mode="off")
    trial.expect_green(run)
    return landed


def _limit_files(run: Command) -> None:
    for process in run.workers:
        process.rlimit(resource.RLIMIT_FSIZE, (2000, 2000))


def fill_work_folder(trial: Trial) -> bool:
    run = strike(trial, trial.gate(side="source"), _limit_files)
    if status := trial.expect(run, 0, 1):
        require("HAULAGE_WORK_DIR" in run.output, f"The error does not name the fix.\n{run.output}")
    trial.run_again()
    return status != 0


def fill_temporary_folder(trial: Trial) -> bool:
    gate = trial.gate(side="source")
    trial.expect_green(strike(trial, gate, _limit_files))
    return bool(gate.held)


def write_constantly(trial: Trial) -> bool:
    def change(_: object = None) -> None:
        first = trial.rng.randint(1, ROWS)
        with suppress(MySQLdb.OperationalError):  # We may lose a deadlock.
            shape.change(first, first + 5)

    shape, gate = trial.shape, trial.gate(["plan", "work"], "source")
    before = shape.expected()
    run = strike(trial, gate, change)
    for _ in range(ROWS // 12):
        if within(0.02, lambda: not run.running):
            break
        change()
    trial.expect(run, 0)
    after, actual = shape.expected(), shape.actual()
    moved = differing(before, after)
    require(set(differing(after, actual)) <= set(moved), "Green, but a row that never changed is wrong.")
    require(before.keys() & after.keys() <= actual.keys(), "Green, but a row that was always there is lost.")
    trial.run_again()
    return bool(gate.held and moved)


def _expect_overtaken(trial: Trial, earlier: Command, later: Command) -> None:
    """A staged run gives way to a later one. Both runs of any other job end green."""
    if trial.shape.staged:
        statuses = [trial.expect(run, 0, 1) for run in (earlier, later)]
        require(0 in statuses, f"Neither run is green.\n{earlier.output}{later.output}")
        for run, status in zip((earlier, later), statuses, strict=True):
            require(not status or "later run" in run.output, f"It does not say why.\n{run.output}")
    else:
        trial.expect(earlier, 0)
        trial.expect(later, 0)


def stall(trial: Trial) -> bool:
    def overtake(_: Command) -> None:
        assert gate.held
        gate.held.suspend()
        gate.opened.set()
        time.sleep(0.1)
        with suppress(MySQLdb.OperationalError):
            trial.shape.change(1, ROWS)
        later = trial.start()
        within(_STALL_SECONDS, lambda: not later.running)
        with suppress(psutil.NoSuchProcess):
            gate.held.resume()

    gate = trial.gate()
    earlier = strike(trial, gate, overtake)
    _expect_overtaken(trial, earlier, trial.runs[-1])
    if "may have overwritten" in earlier.output:
        trial.run_again()
    trial.shape.check_equal()
    return bool(gate.held)


def run_twice(trial: Trial) -> bool:
    first, second = trial.gate(["plan", "work", "work"]), trial.gate(["plan", "work"], "source")

    def join(_: Command) -> None:
        later = trial.start(second)
        later.reaches(lambda: second.held or later.retried)
        second.opened.set()

    earlier = strike(trial, first, join)
    _expect_overtaken(trial, earlier, trial.runs[-1])
    trial.shape.check_equal()
    return bool(first.held)


@dataclass(frozen=True)
class Kind:
    play: Callable[[Trial], bool]
    works: tuple[str, ...] = ("first load", "re-sync", "mirror", "staged", "mark_done")
    stores: tuple[str, ...] = ("MySQL", "SQLite", "MongoDB")

    def suits(self, setting: Setting) -> bool:
        return setting.work in self.works and setting.store in self.stores


_APART = ("first load", "re-sync", "mirror", "staged")
_LOCKING = ("re-sync", "mirror", "staged", "mark_done")

KINDS = {
    "killed-worker": Kind(kill_worker),
    "killed-command": Kind(partial(kill_command, workers_too=True)),
    "killed-parent": Kind(partial(kill_command, workers_too=False)),
    "ctrl-c": Kind(interrupt),
    "killed-connection": Kind(kill_connections),
    "killed-query": Kind(kill_queries),
    "source-restart": Kind(partial(restart, side="source")),
    "target-restart": Kind(partial(restart, side="target"), _APART, ("MySQL", "MongoDB")),
    "cut-plain": Kind(partial(cut, ssl_mode="DISABLED")),
    "cut-tls": Kind(partial(cut, ssl_mode="REQUIRED")),
    "silence": Kind(silence),
    "deadlock": Kind(partial(contend, deadlock=True), _LOCKING, ("MySQL",)),
    "lock-wait": Kind(partial(contend, deadlock=False), _LOCKING, ("MySQL",)),
    "step-down": Kind(step_down, ("first load", "re-sync", "mirror"), ("a replica set",)),
    "full-work-folder": Kind(fill_work_folder, ("staged",)),
    "full-temp-folder": Kind(fill_temporary_folder, ("first load",), ("MySQL",)),
    "constant-writes": Kind(write_constantly),
    "stalled-worker": Kind(stall, _APART),
    "two-runs": Kind(run_twice),
}
