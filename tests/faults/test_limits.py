"""Where trying again ends, and what a killed process leaves behind."""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from haulage.engine import retrying
from haulage.errors import JobError, TransientError
from haulage.stores.scratch import ScratchFolder


@pytest.mark.parametrize(
    ("retry", "error", "tries"),
    [
        (retrying.retried, TransientError, retrying.TRIES),
        (retrying.retried_briefly, TransientError, 3),
        (retrying.retried, JobError, 1),
    ],
)
def test_tries_are_bounded(monkeypatch, retry, error, tries):
    monkeypatch.setattr("time.sleep", lambda _: None)
    failures = []

    def fail():
        failures.append(error("No."))
        raise failures[-1]

    with pytest.raises(error):
        retry(fail)
    assert len(failures) == tries


def test_only_the_scratch_folder_of_a_dead_process_is_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    in_use = ScratchFolder()
    die = "import os; from haulage.stores.scratch import *; kept = ScratchFolder(); os.kill(os.getpid(), 9)"
    assert subprocess.call([sys.executable, "-c", die]) == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 2

    new = ScratchFolder()
    assert set(tmp_path.iterdir()) == {Path(in_use.name), Path(new.name)}


def test_the_command_starts_no_more_partitions_while_the_target_stays_locked(
    haulage, sqlite, sqlite2, monkeypatch
):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    sqlite.many("INSERT INTO t VALUES (?)", [(n,) for n in range(8)])
    sqlite2.run("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    sqlite2.run("BEGIN IMMEDIATE")
    monkeypatch.setattr(retrying, "TRIES", 1)
    monkeypatch.setattr("haulage.stores.sqlite.store._LOCK_SECONDS", 0)
    job = {"source": {"conn": "sqlite", "table": "t"}, "target": {"conn": "sqlite2", "table": "t"}}
    tried, others = haulage.run(job | {"partitions": 8}).report["problems"]
    assert (tried.count("partition"), "locked" in tried, others.count("partition")) == (3, True, 5)
