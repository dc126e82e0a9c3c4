import json
import os
import pty
from contextlib import suppress

import pytest

from tests.engine.conftest import counts, refused

JOB = {"source": {"conn": "sqlite", "table": "t"}, "target": {"conn": "sqlite2", "table": "t"}}


@pytest.fixture
def table(sqlite, sqlite2):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, n INTEGER)")
    sqlite.many("INSERT INTO t VALUES (?, ?, ?)", [(i, f"row {i}", i % 7) for i in range(1, 101)])


def with_target(**settings):
    return JOB | {"target": JOB["target"] | settings}


def test_check_and_a_dry_run_write_nothing(haulage, table, sqlite2):
    assert haulage.check(JOB).code == 0
    assert counts(haulage.run(JOB, "--dry-run"), "source_rows", "inserted") == (100, 100)
    assert sqlite2.rows("SELECT name FROM sqlite_master") == []


def test_an_id_range_includes_both_ends(haulage, table, sqlite2):
    assert counts(haulage.run(JOB | {"partitions": 3}, "--from-id", 10, "--to-id", 20), "inserted") == (11,)
    assert sqlite2.rows("SELECT min(id), max(id) FROM t") == [(10, 20)]
    assert refused(haulage.run(JOB, "--from-id", 20, "--to-id", 10), "lower id first")
    assert refused(haulage.run(JOB, "--from-id", "ten"), "whole numbers")


def test_an_option_that_the_job_has_no_use_for_is_refused(haulage, table):
    assert refused(haulage.run(JOB, "--file", "other.csv"), "--file needs a source with `file`")
    assert refused(haulage.check(JOB, "--since", "2024-01-31"), "--since needs a source with `changed_at`")


@pytest.mark.parametrize("staged", [{}, {"duplicates": "last"}])
def test_a_bad_value_in_an_unused_column_rejects_nothing(haulage, table, sqlite, staged):
    sqlite.run("UPDATE t SET n = 'many' WHERE id = 5")
    assert counts(haulage.run(with_target(select="id, name", **staged)), "inserted") == (100,)
    assert haulage.run(with_target(table="whole", **staged)).report["rejected"] == 1


def test_large_rows_are_split_into_partitions_sooner(haulage, sqlite, sqlite2):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, body BLOB)")
    sqlite.many("INSERT INTO t VALUES (?, zeroblob(100000))", [(n,) for n in range(500)])
    assert len(haulage.check(JOB | {"concurrency": 3}).report["partitions"]) == 3


def test_select_and_where_shape_the_rows(haulage, table, sqlite2):
    job = with_target(select="id AS code, concat(name, ', ', n) AS label, n * 2 AS twice", where="n = 3")
    assert counts(haulage.run(job), "inserted", "filtered") == (14, 86)
    assert sqlite2.rows("SELECT * FROM t LIMIT 1") == [(3, "row 3, 3", 6)]


def test_a_key_with_a_prefix_needs_no_staging(haulage, table, sqlite2):
    job = with_target(select=["'t:' || id AS code", "name"], key="code") | {"mode": "mirror"}
    assert counts(haulage.run(job), "inserted") == (100,)
    sqlite2.run("INSERT INTO t VALUES ('t:007', 'x'), ('t:101', 'x'), ('other', 'x')")
    assert counts(haulage.run(job), "unchanged", "deleted") == (100, 3)


def test_a_target_of_keys_alone_takes_each_once(haulage, table, sqlite2):
    job = with_target(select="n", key="n") | {"partitions": 3, "batch_rows": 5}
    assert counts(haulage.run(job), "inserted") == (7,)
    assert sqlite2.rows("SELECT n FROM t ORDER BY n") == [(n,) for n in range(7)]


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"select": "id, nme"}, "Did you mean `name`"),
        ({"select": "id, sum(n) AS total"}, "across rows"),
        ({"select": "id, n + max(n) OVER () AS total"}, "across rows"),
        ({"select": "*, name"}, "twice"),
        ({"select": "id, 1"}, "needs a name"),
        ({"select": "id, name - 1 AS x"}, "cannot be computed"),
        ({"select": "id, ,, from"}, "not Polars SQL"),
        ({"where": "n"}, "true or false"),
        ({"key": "n"}, "duplicates"),
        ({"lossy": ["id"]}, "cannot be `lossy`"),
        ({"merge": {"nme": "keep"}}, "Did you mean `name`"),
        ({"conn": "nowhere"}, "nowhere"),
    ],
)
def test_a_wrong_job_is_refused_before_any_write(haulage, table, sqlite2, settings, phrase):
    assert refused(haulage.run(with_target(**settings)), phrase)
    assert sqlite2.rows("SELECT name FROM sqlite_master") == []


def test_validate_alone_is_enough_after_a_fix(planned, table, sqlite2):
    sqlite2.run("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, n INTEGER)")
    sqlite2.run("CREATE TRIGGER no BEFORE INSERT ON t WHEN new.id = 60 BEGIN SELECT RAISE(ABORT, 'no'); END")
    run = planned(JOB | {"partitions": 2}).partition()
    report = run.validate()
    assert (report.reconciled, report.rejected) == (False, 1)
    assert "partition 1 (ids 51–100)" in report.verdict
    sqlite2.run("DROP TRIGGER no")
    report = run.validate()
    assert (report.reconciled, report.inserted, report.rejected) == (True, 100, 0)
    assert not list(run.run.rejects_folder.glob("*"))


@pytest.mark.parametrize(
    "ids",
    [
        range(1, 120_001),
        [*range(60_000), *range(2**40, 2**40 + 59_999), 2**62],
        [i * i for i in range(120_000)],
        [i + (i // 5000) ** 2 * 40_000 - 10**6 for i in range(120_000)],
    ],
    ids=["dense", "clusters", "thinning", "runs"],
)
def test_partitions_are_even_however_the_ids_lie(planned, sqlite, sqlite2, ids):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    sqlite.many("INSERT INTO t VALUES (?)", [(i,) for i in ids])
    spans = planned(JOB | {"partitions": 6}).plan.tables[0].spans
    bounds = [(int(s.after[0]) if s.after else -(2**63), int(s.upto[0]) if s.upto else 2**63) for s in spans]
    sizes = [sum(low < i <= high for i in ids) for low, high in bounds]
    assert sum(sizes) == 120_000
    assert len(sizes) == 6
    assert max(sizes) < 1.3 * 20_000, sizes


def test_workers_give_the_same_result_and_a_terminal_gets_a_progress_bar(haulage, table, sqlite2):
    screen, terminal = pty.openpty()
    path = haulage.job(JOB | {"partitions": 4, "throttle": {"rows_per_second": 150}})
    process = haulage.spawn(
        "run", path, "--workers", 2, "--json", stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while chunk := file.read(4096):
            shown += chunk
    assert json.loads(process.communicate()[0])["inserted"] == 100
    assert b"partition" in shown
    assert sqlite2.rows("SELECT count(*) FROM t") == [(100,)]


def test_init_writes_a_job_that_runs_as_it_is(haulage, mysql, mongo):
    mysql.run("CREATE TABLE `no` (id INT PRIMARY KEY, updated_at DATETIME(6), `a\nb: c` TEXT)")
    mysql.run("INSERT INTO `no` VALUES (1, '2024-01-01 00:00:00.123456', 'x')")
    arguments = ("init", "--source", "mysql", "--table", "no", "--target", "mongo")
    assert haulage.invoke(*arguments).code == 0
    assert haulage.invoke("run", "no", "--workers", 1).code == 0
    assert mongo.db.no.find_one()["a\nb: c"] == "x"
    assert refused(haulage.invoke(*arguments), "exists")
