from datetime import datetime

import pytest

from haulage.engine.records import Watermark
from tests.engine.conftest import counts, refused, rows_read
from tests.support.servers import ChosenMySQL

JOB = {
    "source": {"conn": "mysql", "table": "t", "changed_at": "at"},
    "target": {"conn": "mysql2", "table": "t"},
}
STAMP = "DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)"


def fill(database, rows=100, stamp=f"DATETIME(6) NULL {STAMP}"):
    database.run(f"CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20), at {stamp}, KEY (at))")
    moments = [datetime.fromtimestamp(1_700_000_000 + 60 * i) for i in range(rows)]
    database.many("INSERT INTO t VALUES (%s, 'first', %s)", enumerate(moments))


@pytest.fixture
def sync(haulage):
    """Runs a job from where its last run left off, as a schedule does."""

    def run(job=JOB, *arguments):
        outcome = haulage.run(job, *(["--since", run.watermark] if run.watermark else []), *arguments)
        run.watermark = outcome.report["watermark"] if outcome.report else run.watermark
        return outcome

    run.watermark = None
    return run


def equal(one, other):
    return one.rows("SELECT * FROM t ORDER BY id") == other.rows("SELECT * FROM t ORDER BY id")


def test_a_run_costs_what_changed(sync, mysql, mysql2):
    fill(mysql, 60_000)
    sync()
    mysql.run("UPDATE t SET v = 'second' WHERE id % 1000 = 0")
    before = rows_read(mysql)
    outcome = sync()
    assert rows_read(mysql) - before < 3000
    assert counts(outcome, "source_rows", "updated", "incremental") == (61, 60, True)
    assert len(outcome.report["partitions"]) == 1


def test_the_same_stamp_and_no_stamp_are_picked_up(sync, mysql, mysql2):
    fill(mysql)
    sync()
    mysql.run("INSERT INTO t SELECT -1, 'late', MAX(at) FROM t UNION SELECT -2, 'never', NULL")
    assert counts(sync(), "inserted") == (2,)


def test_a_stamp_in_the_future_does_not_carry_the_watermark_off(sync, mysql, mysql2):
    fill(mysql)
    mysql.run("UPDATE t SET at = '2099-01-01' WHERE id = 1")
    sync()
    mysql.run("UPDATE t SET v = 'second' WHERE id = 2")
    assert counts(sync(), "updated") == (1,)


@pytest.mark.parametrize(
    ("zone", "stamp", "now"),
    [
        ("+08:00", f"TIMESTAMP(6) NULL {STAMP}", "NOW(6)"),
        ("-08:00", f"DATETIME(6) {STAMP}", "NOW(6)"),
        ("+08:00", "DATETIME(6)", "UTC_TIMESTAMP(6)"),
        ("+08:00", "DATETIME(6)", "UTC_TIMESTAMP(6) - INTERVAL 5 HOUR"),
    ],
)
def test_a_transaction_that_commits_late_is_picked_up(sync, mysql, mysql2, zone, stamp, now):
    fill(mysql, stamp=stamp)
    mysql.run(f"SET GLOBAL time_zone = '{zone}', SESSION time_zone = '{zone}'")
    try:
        with mysql.connect() as slow:
            slow.query("BEGIN")
            slow.query(f"UPDATE t SET v = 'slow', at = {now} WHERE id = 1")
            mysql.run("DO SLEEP(2.2)")
            mysql.run(f"UPDATE t SET v = 'quick', at = {now} WHERE id = 2")
            sync()
            slow.query("COMMIT")
        assert counts(sync(), "updated", "incremental") == (1, True)
    finally:
        mysql.run("SET GLOBAL time_zone = DEFAULT")


def test_an_account_that_cannot_see_transactions_needs_overlap(haulage, mysql, mysql2, export_connection):
    fill(mysql)
    mysql.run(f"CREATE USER {mysql.name} IDENTIFIED BY 'secret-word'")
    mysql.run(f"GRANT SELECT ON {mysql.name}.* TO {mysql.name}")
    export_connection("mysql", mysql.settings | {"login": mysql.name, "password": "secret-word"})
    assert refused(haulage.run(JOB), "PROCESS", "overlap")
    job = JOB | {"source": JOB["source"] | {"overlap": "10m"}}
    assert counts(haulage.run(job, "--since", haulage.run(job).report["watermark"]), "source_rows") == (11,)


def test_a_lagging_replica_skips_nothing(sync, new_database, export_connection, mysql2):
    with ChosenMySQL(binlog=True) as primary, primary.replica() as replica:
        source = new_database("primary", primary)
        fill(source)
        export_connection("mysql", replica.settings(source.name))

        def catch_up():
            file, position, *_ = primary.run(
                "SHOW MASTER STATUS" if "Maria" in type(primary).__name__ else "SHOW BINARY LOG STATUS"
            )[0]
            replica.run(f"DO MASTER_POS_WAIT('{file}', {position})")

        catch_up()
        assert refused(sync(), "is a replica", "overlap")
        job = JOB | {"source": JOB["source"] | {"overlap": "1s"}}
        replica.run("STOP REPLICA")
        source.run("UPDATE t SET v = 'second', at = NOW() - INTERVAL 1 HOUR WHERE id = 1")
        sync(job)
        replica.run("START REPLICA")
        catch_up()
        assert counts(sync(job), "updated", "incremental") == (1, True)


def test_only_a_green_whole_sync_moves_the_watermark(sync, mysql, mysql2):
    fill(mysql)
    sync()
    first = sync.watermark
    mysql.run("UPDATE t SET v = 'much too long' WHERE id = 1")
    mysql2.run("ALTER TABLE t MODIFY v VARCHAR(6)")
    assert sync().code == 1
    mysql2.run("ALTER TABLE t MODIFY v VARCHAR(20)")
    assert counts(sync(JOB, "--dry-run"), "updated") == (1,)
    assert counts(sync(JOB, "--to-id", 50), "updated") == (1,)
    assert sync.watermark == first
    sync()
    second = Watermark.from_token(sync.watermark).tables["t"].changed_at
    assert second > Watermark.from_token(first).tables["t"].changed_at
    mysql.run("DELETE FROM t WHERE id = 1")
    sync()
    assert Watermark.from_token(sync.watermark).tables["t"].changed_at == second


def test_tolerated_rejects_travel_with_the_watermark(sync, mysql, mysql2):
    fill(mysql)
    mysql.run("UPDATE t SET v = 'much too long', at = at WHERE id = 1")
    mysql2.run("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(6), at DATETIME(6))")
    job = JOB | {"max_rejected": "2%"}
    assert counts(sync(job), "rejected") == (1,)
    assert counts(sync(job), "rejected", "incremental") == (1, True)
    mysql2.run("ALTER TABLE t MODIFY v VARCHAR(20)")
    assert counts(sync(job), "rejected", "inserted") == (0, 1)
    assert equal(mysql, mysql2)


@pytest.mark.parametrize(
    ("statement", "job"),
    [
        ("DROP TABLE t", JOB),
        ("TRUNCATE t", JOB),
        ("UPDATE t SET id = id + 1000", JOB),
        ("DO 0", JOB | {"target": JOB["target"] | {"select": "id, upper(v) AS v"}}),
        ("DO 0", JOB | {"full_every": "1ms"}),
    ],
)
def test_what_makes_the_next_run_a_full_one(sync, mysql, mysql2, statement, job):
    fill(mysql)
    sync()
    mysql2.run(statement)
    assert counts(sync(job), "source_rows", "incremental") == (100, False)


def test_a_plain_moment_will_do_and_nonsense_will_not(haulage, mysql, mysql2):
    fill(mysql)
    mysql.run("ALTER TABLE t DROP KEY at")
    assert "`at` has no index" in haulage.check(JOB).output
    assert counts(haulage.run(JOB, "--since", "2030-01-01T00:00:00"), "source_rows") == (0,)
    assert refused(haulage.run(JOB, "--since", "yesterday"), "not a watermark")


@pytest.mark.parametrize(
    ("declared", "old", "new"),
    [
        ("DATETIME", "'2024-01-01T10:00:00'", "'2024-01-01 11:00:00'"),
        ("TEXT", "'2024-01-01 10:00:00'", "'2024-01-01T03:00:00-08:00'"),
        ("INTEGER", "1700000000", "1700000001"),
    ],
)
def test_sqlite_stamps_in_any_spelling(sync, sqlite, mongo, declared, old, new):
    sqlite.run(f"CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT, at {declared})")
    sqlite.run(
        f"INSERT INTO t VALUES (1, 'a', {old.replace('2024', '2020').replace('17', '16')}), (2, 'a', {old})"
    )
    job = {"source": JOB["source"] | {"conn": "sqlite"}, "target": {"conn": "mongo", "collection": "t"}}
    sync(job)
    sqlite.run(f"INSERT INTO t VALUES (3, 'a', {new})")
    assert counts(sync(job), "source_rows", "inserted") == (2, 1)


@pytest.mark.parametrize(("duplicates", "rows"), [("last", 2), ("first", 101)])
def test_a_staged_job_leaves_out_old_rows_only_if_the_last_wins(sync, mysql, mysql2, duplicates, rows):
    fill(mysql)
    job = JOB | {
        "target": JOB["target"] | {"select": "id % 10 AS k, v", "key": "k", "duplicates": duplicates}
    }
    sync(job)
    mysql.run("INSERT INTO t (id, v) VALUES (-10, 'newest')")
    assert counts(sync(job), "source_rows", "updated") == (rows, int(duplicates == "last"))


@pytest.mark.parametrize("select", ["*", "'t:' || id AS id, v, at"])
def test_a_mirror_finds_deletes_that_no_stamp_shows(sync, mysql, mysql2, select):
    fill(mysql)
    job = JOB | {"mode": "mirror", "target": JOB["target"] | {"select": select}}
    sync(job)
    mysql.run("DELETE FROM t WHERE id IN (0, 50, 99)")
    mysql.run("INSERT INTO t (id, v) VALUES (200, 'new'), (201, 'new'), (202, 'new')")
    assert counts(sync(job), "inserted", "deleted", "incremental") == (3, 3, True)
    assert mysql2.rows("SELECT COUNT(*) FROM t") == [(100,)]


def test_a_new_column_is_refused_with_its_statement_or_added_and_filled(sync, mysql, mysql2):
    fill(mysql)
    sync()
    mysql.run("ALTER TABLE t ADD score INT NOT NULL DEFAULT 7")
    assert refused(sync(), "ALTER TABLE `t` ADD COLUMN `score` int", "add_columns")
    assert counts(sync(JOB | {"target": JOB["target"] | {"add_columns": True}}), "source_rows") == (100,)
    assert equal(mysql, mysql2)


def test_a_dropped_or_retyped_column_is_refused_with_its_statement(sync, mysql, mysql2):
    fill(mysql)
    mysql.run("ALTER TABLE t ADD n INT NOT NULL, ADD m INT")
    sync()
    mysql.run("ALTER TABLE t DROP n")
    assert refused(sync(), "ALTER TABLE `t` MODIFY `n` int")
    mysql2.run("ALTER TABLE t MODIFY n INT")
    mysql.run("ALTER TABLE t MODIFY m DATE")
    assert refused(sync(), "ALTER TABLE `t` MODIFY `m` date")
    mysql2.run("ALTER TABLE t MODIFY m DATE")
    mysql.run("ALTER TABLE t MODIFY v VARCHAR(200)")
    mysql.run("UPDATE t SET v = REPEAT('x', 200) WHERE id = 99")
    outcome = sync()
    assert (outcome.code, outcome.report["rejected"]) == (1, 1)
    assert "ALTER TABLE `t` MODIFY `v` varchar(200)" in outcome.output
