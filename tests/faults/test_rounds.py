"""The quick round: each kind of fault once, and each shape of job at least once."""

import pytest

from devtools.faults.kinds import KINDS
from devtools.faults.places import Servers
from devtools.faults.rounds import play
from devtools.faults.trial import Setting

QUICK_ROUND = {
    "killed-worker": Setting("staged", "MySQL"),
    "killed-command": Setting("mark_done", "MySQL"),
    "killed-parent": Setting("staged", "MongoDB"),
    "ctrl-c": Setting("first load", "MySQL"),
    "killed-connection": Setting("mark_done", "MySQL"),
    "killed-query": Setting("mirror", "MySQL"),
    "source-restart": Setting("first load", "SQLite"),
    "target-restart": Setting("re-sync", "MySQL"),
    "cut-plain": Setting("mirror", "SQLite"),
    "cut-tls": Setting("first load", "MongoDB"),
    "silence": Setting("mark_done", "MySQL"),
    "deadlock": Setting("re-sync", "MySQL"),
    "lock-wait": Setting("staged", "MySQL"),
    "step-down": Setting("first load", "a replica set"),
    "full-work-folder": Setting("staged", "SQLite"),
    "full-temp-folder": Setting("first load", "MySQL"),
    "constant-writes": Setting("mirror", "MySQL"),
    "stalled-worker": Setting("re-sync", "MongoDB"),
    "two-runs": Setting("first load", "MySQL"),
}


@pytest.fixture(scope="module")
def servers():
    with Servers() as servers:
        yield servers


@pytest.mark.parametrize("kind", KINDS)
def test_the_target_ends_equal_to_the_source(servers, kind):
    # A fault can miss, as when its worker has just finished. Another seed is then tried.
    for seed in range(10):
        result = play(servers, kind, seed, QUICK_ROUND[kind])
        assert not result.complaint, f"{result.where}: {result.complaint}"
        if result.landed:
            break
    assert result.landed
