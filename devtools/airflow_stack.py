"""A real Airflow on loopback: API server, scheduler and DAG processor, in a home of their own."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from cryptography.fernet import Fernet

from devtools import ROOT
from devtools.airflow_client import AirflowClient
from devtools.process import LOOPBACK, Process, accepts_connections, free_port
from devtools.servers.base import Settings

AIRFLOW = Path(sys.executable).with_name("airflow")


class AirflowStack:
    """Entering starts Airflow, and `api` talks to it. Leaving kills it and deletes its home.

    `env` adds to or overrides the environment of every Airflow process.
    """

    user = "admin"
    api: AirflowClient

    def __init__(
        self,
        jobs_dir: Path,
        connections: Mapping[str, Settings] | None = None,
        env: Mapping[str, str] | None = None,
        port: int | None = None,
    ) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="haulage-airflow-"))
        self.work_dir = self.home / "work"
        self.port = port or free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.password = secrets.token_hex(8)
        self.connections = connections or {}
        self.processes: list[Process] = []
        self._running = ExitStack()
        # A variable would win over our connection of that id, and point an example at someone's own server.
        dropped = {"PYTHONDONTWRITEBYTECODE", *(f"AIRFLOW_CONN_{conn.upper()}" for conn in self.connections)}
        self.env = {
            **{name: value for name, value in os.environ.items() if name not in dropped},
            "HAULAGE_JOBS_DIR": str(jobs_dir),
            "HAULAGE_WORK_DIR": str(self.work_dir),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(ROOT / "plugins"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__FERNET_KEY": Fernet.generate_key().decode(),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{self.user}:admin",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.home / "passwords.json"),
            "AIRFLOW__API__HOST": LOOPBACK,
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__SECRET_KEY": secrets.token_hex(32),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "5",
            # Together these three cut the gaps between tasks from seconds to tenths.
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.1",
            "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
            **(env or {}),
        }

    def cli(self, *arguments: str) -> str:
        """Run an `airflow` command against this stack, and return what it printed."""
        done = subprocess.run([AIRFLOW, *arguments], env=self.env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"airflow {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def launch(self, *arguments: str) -> Process:
        """Start a long-running `airflow` command, which ends with the stack."""
        process = Process([AIRFLOW, *arguments], self.home / f"{arguments[0]}.log", self.env)
        self._running.callback(process.kill)
        self.processes.append(process)
        return process

    def _start(self) -> None:
        (self.home / "passwords.json").write_text(json.dumps({self.user: self.password}))
        self.cli("db", "migrate")
        api_server = self.launch("api-server")
        self.launch("dag-processor")
        self.launch("scheduler", "--skip-serve-logs")  # The log server would listen beyond loopback.
        api_server.wait_until(lambda: accepts_connections(self.port))
        self.api = AirflowClient(self.url, self.user, self.password)
        self._running.callback(self.api.http.close)
        for conn, settings in self.connections.items():
            self.api.set_connection(conn, settings)

    def __enter__(self) -> Self:
        self._running.callback(shutil.rmtree, self.home, ignore_errors=True)
        try:
            self._start()
        except BaseException:
            self._running.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
