"""One `haulage run`, as a real process whose connections pass through taps."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self

import psutil

from devtools.faults.tap import Caller, Gate, Side, Tap
from devtools.servers.base import Settings

HANG_SECONDS = 200


class BrokenPromiseError(AssertionError):
    """Haulage did what it must never do."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BrokenPromiseError(complaint)


def within(seconds: float, ready: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


class Command:
    def __init__(self, folder: Path, connections: Mapping[Side, Settings], gate: Gate | None) -> None:
        self.gate, self.output = gate, ""
        self._workers_began = False
        self._started = threading.Event()
        self._taps = ExitStack()
        env = os.environ | {
            "AIRFLOW_HOME": str(folder / "airflow"),
            "HAULAGE_WORK_DIR": str(folder / "work"),
            "TMPDIR": str(folder / "tmp"),
        }
        for side, settings in connections.items():
            env[f"AIRFLOW_CONN_{side.upper()}"] = json.dumps(self._tapped(side, settings))
        self._child = subprocess.Popen(
            [Path(sys.executable).with_name("haulage"), "run", folder / "job.yaml"],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell starts its background jobs with Ctrl-C ignored, which children inherit.
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )
        self.process = psutil.Process(self._child.pid)
        self._started.set()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _tapped(self, side: Side, settings: Settings) -> Settings:
        """A SQLite file and a replica set have no one port to tap."""
        if "port" not in settings:
            return settings
        gate = self.gate if self.gate and self.gate.side == side else None
        return settings | {"port": self._taps.enter_context(Tap(settings["port"], gate, self._caller)).port}

    def _caller(self, port: int) -> Caller | None:
        self._started.wait()
        for process in [self.process, *self.workers] if self.gate and not self.gate.held else []:
            with suppress(psutil.Error):
                if any(link.laddr and link.laddr.port == port for link in process.net_connections("tcp4")):
                    if process == self.process:
                        return process, "validate" if self._workers_began else "plan"
                    self._workers_began = True
                    return process, "work"
        return None

    def _read(self) -> None:
        assert self._child.stdout
        for line in self._child.stdout:
            self.output += line

    @property
    def workers(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return self.process.children()
        return []

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def retried(self) -> bool:
        return "Trying again" in self.output

    def reaches(self, ready: Callable[[], object]) -> bool:
        """Whether this comes true before the run ends."""
        require(within(HANG_SECONDS, lambda: ready() or not self.running), f"It hangs.\n{self.output}")
        return self.running

    def signal_all(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)

    def finish(self) -> int:
        """The exit status, once it has ended in good order."""
        self.reaches(lambda: False)
        # Every worker holds the output open.
        self._reader.join(30)
        require(not self._reader.is_alive(), "A worker outlived the command.")
        require("Traceback" not in self.output, f"It printed a traceback.\n{self.output}")
        return self._child.returncode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reader.is_alive():
            self.signal_all(signal.SIGKILL)
        self._reader.join()
        with self._child, self._taps:
            if self.gate:
                self.gate.opened.set()
