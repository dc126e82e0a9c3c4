"""Child processes that never outlive the process that started them."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"

_ports_given: set[int] = set()


def free_port() -> int:
    """A port that is free now, and that no stopped or still starting server of ours holds."""
    while True:
        with socket.create_server((LOOPBACK, 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Process:
    """A command in its own process group, with its output in a log file."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=env,
                start_new_session=True,
            )
        self.pid = self._child.pid
        # The pipe closes however we die, even by SIGKILL, and the guard then kills the group.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 -{self.pid}"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def family(self) -> list[psutil.Process]:
        """The process and all its descendants."""
        if not self.running:
            return []
        leader = psutil.Process(self.pid)
        return [leader, *leader.children(recursive=True)]

    def wait_until(self, ready: Callable[[], object], seconds: float = 180) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                ending = self.log.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"The process did not get ready. The end of {self.log}:\n{ending}")
            time.sleep(0.05)

    def stop(self, seconds: float = 60) -> None:
        """Ask politely, then kill."""
        self._child.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)
        self.kill()

    def kill(self) -> None:
        if self._guard.returncode is not None:
            return
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()
        self._guard.kill()
        self._guard.communicate()
