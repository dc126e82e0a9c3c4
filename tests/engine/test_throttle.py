import pytest

from haulage.engine import pace
from tests.engine.conftest import counts, refused
from tests.support.servers import ChosenMySQL


@pytest.fixture
def table(sqlite):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    sqlite.many("INSERT INTO t VALUES (?, 'x')", [(i,) for i in range(400)])


def job(conn, **throttle):
    return {
        "source": {"conn": "sqlite", "table": "t"},
        "target": {"conn": conn, "table": "t"},
        "throttle": throttle,
    }


@pytest.mark.parametrize(("concurrency", "seconds_a_task"), [(1, 1), (2, 2), (8, 4)])
def test_tasks_that_run_at_once_share_the_rate(
    planned, table, sqlite2, monkeypatch, concurrency, seconds_a_task
):
    waits = []
    monkeypatch.setattr(pace, "sleep", waits.append)
    monkeypatch.setattr(pace, "monotonic", lambda: sum(waits))
    planned(job("sqlite2", rows_per_second=100) | {"partitions": 4, "concurrency": concurrency}).partition(0)
    assert sum(waits) == pytest.approx(seconds_a_task)
    assert max(waits) <= 0.5


def test_writes_pause_while_a_replica_is_stopped_or_behind(haulage, table, new_database, export_connection):
    with ChosenMySQL(binlog=True) as primary, primary.replica() as replica:
        target = new_database("primary", primary)
        export_connection("replica", replica.settings(""))
        assert refused(
            haulage.check(job("primary", max_replica_lag="1s", replicas=["primary"])), "not a replica"
        )
        path = haulage.job(job("primary", max_replica_lag="1s", replicas=["replica"]))

        def paused_until(resume, because):
            process = haulage.spawn("run", path, "--workers", 1)
            assert because in process.stderr.readline()
            assert target.rows("SELECT COUNT(*) FROM t") == [(0,)]
            resume()
            assert "Writes resume" in process.communicate()[1]
            assert (process.returncode, target.rows("SELECT COUNT(*) FROM t")) == (0, [(400,)])

        replica.run("STOP REPLICA")
        paused_until(lambda: replica.run("START REPLICA"), "Writes are paused: replication is stopped")
        with replica.connect(target.name) as blocker:
            blocker.query("FLUSH TABLES WITH READ LOCK")
            target.run("DELETE FROM t")
            target.run("DO SLEEP(3)")
            paused_until(lambda: blocker.query("UNLOCK TABLES"), "lags by")
        assert counts(haulage.run(path), "unchanged") == (400,)
