"""What every server shares: a private folder, a free port, and a life cycle."""

import shutil
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from devtools import DEV
from devtools.process import LOOPBACK, Process, accepts_connections, free_port

BIN = DEV / "servers" / "bin"

Settings = dict[str, Any]
"""An Airflow connection, as in the JSON of an AIRFLOW_CONN_* variable."""


class Server(ABC):
    """Entering starts the server. Leaving kills it and deletes its data."""

    host = LOOPBACK
    process: Process

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"haulage-{type(self).__name__.lower()}-"))
        self.port = free_port()

    @abstractmethod
    def command(self) -> list[str | Path]: ...

    def environment(self) -> dict[str, str] | None:
        return None

    def ready(self) -> bool:
        return accepts_connections(self.port)

    def start(self) -> None:
        """Start, or start again with the same port and data."""
        self.process = Process(self.command(), self.folder / "server.log", self.environment())
        self.process.wait_until(self.ready)

    def stop(self) -> None:
        self.process.stop()

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
