"""Queues through the whole engine."""

import signal
import subprocess
import sys

import pytest

from devtools.sample_connections import EXAMPLE_JOBS


@pytest.fixture
def table(sqlite):
    sqlite.run("CREATE TABLE results (id INTEGER PRIMARY KEY, score REAL)")
    return lambda: sqlite.rows("SELECT * FROM results ORDER BY id")


def job(queue, table="results", **source):
    return {"source": queue.spec(**source), "target": {"conn": "sqlite", "table": table}}


def test_a_backlog_drains_over_several_runs_and_the_last_message_wins(haulage, queue, table):
    queue.send(*({"id": n % 2, "score": n} for n in range(11)))
    reports = [haulage.run(job(queue, max_messages=7)).report for _ in range(3)]
    assert [(report["source_rows"], report["backlog"]) for report in reports] == [(7, 4), (4, 0), (0, 0)]
    assert table() == [(0, 10), (1, 9)]


def test_only_a_real_run_takes_messages(haulage, queue, table):
    queue.send({"id": 1, "score": 1})
    assert haulage.check(job(queue)).code == haulage.run(job(queue), "--dry-run").code == 0
    assert haulage.verify(job(queue)).code == 1
    assert (queue.taken(), table()) == (0, [])


def test_two_groups_each_see_everything(haulage, queue, sqlite):
    queue.send({"id": 1}, {"id": 2})
    for group in "first", "second":
        assert haulage.run(job(queue, group, group=group, key="id")).code == 0
        assert sqlite.rows(f"SELECT id FROM {group} ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize("others", [[], [{"id": 1, "score": 1}]])
def test_a_bad_message_is_kept_and_does_not_block_the_queue(haulage, queue, table, others):
    queue.send("<html>oops", *others)
    outcome = haulage.run(job(queue))
    assert (outcome.code, outcome.report["rejected"], len(table())) == (1, 1, len(others))
    assert any(b"<html>oops" in path.read_bytes() for path in haulage.work_dir.rglob("*") if path.is_file())
    assert haulage.run(job(queue)).code == 0


def test_a_run_with_no_message_is_green_and_shapes_no_table(haulage, queue, sqlite):
    outcome = haulage.run(job(queue, key="id"))
    assert outcome.code == 0, outcome.output
    queue.send({"id": 1, "score": 0.5})
    assert haulage.run(job(queue, key="id")).code == 0
    assert sqlite.rows("SELECT id, score FROM results") == [(1, 0.5)]


def test_a_field_that_the_table_lacks_is_never_dropped(haulage, stream, table):
    stream.send({"id": 1, "score": 1}, {"id": 2, "score": 1, "model": "v2"})
    outcome = haulage.run(job(stream))
    assert (outcome.code, stream.taken()) == (2, 0)
    assert "model" in outcome.output
    assert haulage.run(job(stream, columns=["id", "score"])).code == 0


def test_retention_that_overtakes_the_group_fails_the_run(haulage, queue, table):
    queue.send({"id": 1, "score": 1})
    assert haulage.run(job(queue)).code == 0
    queue.send({"id": 2, "score": 1})
    queue.lose_all()
    outcome = haulage.run(job(queue))
    assert outcome.code != 0
    assert "Retention removed" in outcome.output and "never read" in outcome.output


def test_time_decides_between_partitions_and_the_offset_within_one(haulage, topic, table):
    topic.send({"id": 1, "score": 2}, partition=0, timestamp=2000)
    topic.send({"id": 1, "score": 1}, partition=1, timestamp=1000)
    topic.send({"id": 2, "score": 1}, partition=2, timestamp=2000)
    topic.send({"id": 2, "score": 2}, partition=2, timestamp=1000)
    assert haulage.run(job(topic)).code == 0
    assert table() == [(1, 2), (2, 2)]


KILLED_AFTER = """
import os, pkgutil, signal, sys
from haulage.cli import main

owner, _, name = sys.argv.pop(1).rpartition(".")
owner = pkgutil.resolve_name(owner)
step = getattr(owner, name)
setattr(owner, name, lambda *given: (step(*given), os.kill(os.getpid(), signal.SIGKILL)))
main()
"""
STEPS = {
    "planning": "{source}.split",
    "staging": "{source}.places",
    "writing": "haulage.stores.sqlite.target:SQLiteTarget.write",
    "validating": "{source}.confirm",
    "committing": "{source}.commit",
}


@pytest.mark.parametrize("step", STEPS)
def test_after_a_kill_the_next_run_gives_the_same_result(haulage, queue, table, step):
    queue.send(*({"id": n % 4, "score": n} for n in range(8)))
    path, source = haulage.job(job(queue) | {"batch_rows": 2}), type(queue.open())
    method = STEPS[step].format(source=f"{source.__module__}:{source.__name__}")
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER, method, "run", path, "--workers", "1"])
    assert killed.returncode == -signal.SIGKILL
    assert queue.taken() == (8 if step == "committing" else 0)
    queue.send({"id": 0, "score": 99})
    assert haulage.run(path).code == 0
    assert (table(), queue.taken()) == ([(0, 99), (1, 5), (2, 6), (3, 7)], 9)


def test_the_example(haulage, stream, new_database, mysql_server):
    warehouse, example = new_database("warehouse", mysql_server), EXAMPLE_JOBS / "drain_predictions.yaml"
    stream.name = "predictions"
    assert haulage.run(example).code == 0
    stream.add(*({"m_id": n, "flag_value": "spam", "score": 0.5} for n in (1, 2)))
    outcome = haulage.run(example)
    assert outcome.code == 0, outcome.output
    warehouse.run("UPDATE predict_results SET created_at = '2020-01-01', updated_at = '2020-01-01'")
    stream.add(*({"m_id": n, "flag_value": "spam", "score": 0.5 / n} for n in (1, 2)))
    assert haulage.run(example).code == 0
    assert warehouse.rows(
        "SELECT m_id, score, YEAR(created_at), YEAR(updated_at) > 2020 FROM predict_results ORDER BY 1"
    ) == [(1, 0.5, 2020, 0), (2, 0.25, 2020, 1)]
