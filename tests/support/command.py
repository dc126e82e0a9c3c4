"""The `haulage` fixture: job files, and the command line as a user meets it."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner


@dataclass
class Outcome:
    code: int
    report: dict | None
    output: str


class Haulage:
    def __init__(self, folder):
        self.jobs_dir, self.work_dir = folder / "jobs", folder / "work"
        self.jobs_dir.mkdir()
        self.spawned = []

    def job(self, job, name="job"):
        """Write a job file from a dict or from YAML text."""
        text = textwrap.dedent(job) if isinstance(job, str) else yaml.safe_dump(job, sort_keys=False)
        path = self.jobs_dir / f"{name}.yaml"
        path.write_text(text)
        return path

    def invoke(self, *args):
        """Run the command in this process, with exactly these arguments."""
        from haulage.cli import app

        result = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
        report = None
        with suppress(json.JSONDecodeError):
            report = json.loads(result.stdout)
        return Outcome(result.exit_code, report, result.stdout + result.stderr)

    def _on_job(self, command, job, args):
        path = job if isinstance(job, Path) else self.job(job)
        return self.invoke(command, path, "--json", "--workers", 1, *args)

    def run(self, job, *args):
        return self._on_job("run", job, args)

    def verify(self, job, *args):
        return self._on_job("verify", job, args)

    def check(self, job, *args):
        return self._on_job("check", job, args)

    def spawn(self, *args, **options):
        """Start the real command in a process group of its own, with its output piped as text."""
        command = [Path(sys.executable).with_name("haulage"), *map(str, args)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.spawned.append(subprocess.Popen(command, start_new_session=True, **pipes | options))
        return self.spawned[-1]

    def close(self):
        for process in self.spawned:
            with process, suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def haulage(tmp_path, monkeypatch):
    command = Haulage(tmp_path)
    monkeypatch.setenv("HAULAGE_JOBS_DIR", str(command.jobs_dir))
    monkeypatch.setenv("HAULAGE_WORK_DIR", str(command.work_dir))
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    monkeypatch.setenv("COLUMNS", "400")  # So that no message is wrapped in the middle of a phrase.
    yield command
    command.close()
