import json
import random

import pytest

from haulage.engine.staging import files
from haulage.errors import JobError
from tests.engine.conftest import counts, refused

RULES = {"names": "union", "low": "min", "high": "max", "made": "keep", "seen": "touch"}
SELECT = "lower(hash) AS k, name AS names, size AS low, size AS high, note, note AS made, run_epoch AS seen"


def job(conn="sqlite2", **settings):
    place = "collection" if conn == "mongo" else "table"
    select, key = (SELECT.replace("AS k", "AS _id"), "_id") if conn == "mongo" else (SELECT, "k")
    target = {"conn": conn, place: "out", "select": select, "key": key, "duplicates": "last", "merge": RULES}
    return {"source": {"conn": "sqlite", "table": "t"}, "target": target} | settings


@pytest.fixture
def expected(sqlite):
    """Fills the source, and works out each key's result one row at a time."""
    chance = random.Random(4)
    rows = [
        (i, chance.choice([str.upper, str.lower])(f"a-long-common-prefix-{chance.randrange(300):x}"),
         chance.choice([None, "a", 'b"', f"n{i % 9}"]), chance.choice([None, i % 50 - 20]), f"note {i}")
        for i in range(1000)
    ]  # fmt: skip
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, hash TEXT, name TEXT, size INTEGER, note TEXT)")
    sqlite.many("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
    merged = {}
    for _, key, name, size, note in rows:
        names, low, high, _ = merged.get(key.lower(), (set(), None, None, None))
        sizes = [n for n in (low, high, size) if n is not None]
        merged[key.lower()] = (
            (names | {name}) - {None},
            min(sizes, default=None),
            max(sizes, default=None),
            note,
        )
    return merged


def held(database):
    if database.conn == "mongo":
        return {d["_id"]: (set(d["names"]), d["low"], d["high"], d["note"]) for d in database.db.out.find()}
    rows = database.rows("SELECT k, names, low, high, note FROM `out`")
    return {key: (set(json.loads(names)), *rest) for key, names, *rest in rows}


@pytest.mark.parametrize("store", ["sqlite2", "mysql", "mongo"])
def test_every_rule_in_every_target_and_a_second_run_writes_nothing(haulage, expected, request, store):
    target = request.getfixturevalue(store)
    first = haulage.run(job(store, partitions=3))
    assert counts(first, "source_rows", "inserted", "merged") == (1000, len(expected), 1000 - len(expected))
    assert held(target) == expected
    assert counts(haulage.run(job(store, partitions=5)), "inserted", "updated") == (0, 0)
    assert haulage.verify(job(store)).code == 0
    assert not list(haulage.work_dir.rglob("*.parquet"))


@pytest.mark.parametrize(("partitions", "fan_in"), [(1, 128), (7, 128), (12, 3)])
def test_any_number_and_order_of_partitions(planned, expected, sqlite2, monkeypatch, partitions, fan_in):
    monkeypatch.setattr(files, "FAN_IN", fan_in)
    monkeypatch.setattr(files, "_MERGE_BYTES", 2000)
    run, backwards = planned(job(partitions=partitions)), range(partitions)[::-1]
    assert run.stage(*backwards).partition(*backwards).validate().reconciled
    assert held(sqlite2) == expected
    sizes = [receipt.source_rows for (step, _), receipt in run.receipts.items() if step == "partition"]
    assert max(sizes) < 1.5 * 1000 / partitions


@pytest.mark.parametrize("store", ["sqlite2", "mysql"])
def test_rules_meet_what_the_target_holds(haulage, sqlite, request, store):
    target = request.getfixturevalue(store)
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, hash TEXT, name TEXT, size INTEGER, note TEXT)")
    sqlite.run("INSERT INTO t VALUES (1, 'a', 'x', 5, 'new'), (2, 'b', 'x', 5, 'same')")
    target.run(
        "CREATE TABLE `out` (k VARCHAR(9) PRIMARY KEY, names JSON, low INT, high INT, note TEXT, "
        "made TEXT, seen BIGINT)"
    )
    target.run(
        """INSERT INTO `out` VALUES ('a', '[1.5, "y"]', 1, 2, 'old', 'old', 0),
        ('b', '["y", "x"]', 1, 9, 'same', 'old', 0)"""
    )
    assert counts(haulage.run(job(store)), "updated", "unchanged") == (1, 1)
    (a, b) = target.rows("SELECT names, low, high, note, made, seen > 0 FROM `out` ORDER BY k")
    assert (json.loads(a[0]), *a[1:]) == ([1.5, "y", "x"], 1, 5, "new", "old", 1)
    assert (json.loads(b[0]), *b[1:]) == (["y", "x"], 1, 9, "same", "old", 0)


def test_merge_works_in_a_direct_job_and_orders_decimals_as_numbers(haulage, mysql, mysql2):
    for database, values in ((mysql, "(1, 10), (2, -9), (3, -10)"), (mysql2, "(1, 9), (2, -10), (3, -9)")):
        database.run("CREATE TABLE t (id INT PRIMARY KEY, top DECIMAL(65,2))")
        database.run(f"INSERT INTO t VALUES {values}")
    target = {"conn": "mysql2", "table": "t", "merge": {"top": "max"}}
    assert counts(haulage.run({"source": {"conn": "mysql", "table": "t"}, "target": target}), "updated") == (
        2,
    )
    assert mysql2.rows("SELECT top FROM t ORDER BY id") == [(10,), (-9,), (-9,)]


@pytest.mark.parametrize(
    ("duplicates", "source", "winner"),
    [("last", {}, "third"), ("first", {}, "first"), ("last", {"changed_at": "at"}, "second")],
)
def test_who_wins(haulage, sqlite, sqlite2, duplicates, source, winner):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, k TEXT, v TEXT, at DATETIME)")
    sqlite.run(
        "INSERT INTO t VALUES (1, 'k', 'first', '2024-01-02'), (2, 'k', 'second', '2024-01-03 00:00'), (3, "
        "'k', 'third', '2024-01-01')"
    )
    target = {"conn": "sqlite2", "table": "t", "select": "k, v", "key": "k", "duplicates": duplicates}
    assert (
        haulage.run(
            {"source": {"conn": "sqlite", "table": "t"} | source, "target": target, "partitions": 2}
        ).code
        == 0
    )
    assert sqlite2.rows("SELECT v FROM t") == [(winner,)]


def test_the_counts_balance_and_rows_that_disagree_are_rejected(haulage, sqlite, sqlite2):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, k TEXT, v INT)")
    rows = [("same", 1), ("same", 1), ("odd", 1), ("odd", 2), (None, 1), ("hidden", -1), ("one", 1)]
    sqlite.many("INSERT INTO t (k, v) VALUES (?, ?)", rows + [("many", n) for n in range(300)])
    target = {
        "conn": "sqlite2",
        "table": "t",
        "select": "k, v",
        "key": "k",
        "duplicates": "error",
        "where": "v >= 0",
    }
    outcome = haulage.run({"source": {"conn": "sqlite", "table": "t"}, "target": target, "partitions": 3})
    assert outcome.code == 1
    assert [outcome.report[n] for n in ("source_rows", "inserted", "merged", "filtered", "rejected")] == [
        307,
        2,
        1,
        1,
        303,
    ]
    assert sqlite2.rows("SELECT k FROM t ORDER BY k") == [("one",), ("same",)]
    records = [
        json.loads(line)
        for path in haulage.work_dir.rglob("*.jsonl")
        for line in path.read_text().splitlines()
    ]
    assert {3, 4, 5} < {record["key"]["id"] for record in records}


def test_keys_that_only_the_target_holds_equal_fail_naming_both(haulage, sqlite, mysql):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, k TEXT, v INT)")
    sqlite.run("INSERT INTO t VALUES (1, 'Acme', 1), (2, 'acme', 2)")
    mysql.run("CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT)")
    target = {"conn": "mysql", "table": "t", "select": "k, v", "key": "k", "duplicates": "last"}
    staged = {"source": {"conn": "sqlite", "table": "t"}, "target": target, "partitions": 2}
    outcome = haulage.run(staged)
    assert outcome.code == 1
    assert "'acme' and 'Acme'" in outcome.output
    sqlite.run("DELETE FROM t WHERE id = 1")
    assert counts(haulage.run(staged), "updated") == (1,)
    assert mysql.rows("SELECT * FROM t") == [("acme", 2)]


@pytest.mark.parametrize("damage", ["remove", "cut", "flip", "remove index"])
def test_a_missing_or_damaged_file_is_an_error(planned, haulage, expected, sqlite2, damage):
    run = planned(job(partitions=2)).stage()
    path = next(
        p
        for p in haulage.work_dir.rglob("*.parquet")
        if p.name.startswith("index") == (damage == "remove index")
    )
    content = path.read_bytes()
    path.unlink()
    if damage in ("cut", "flip"):
        path.write_bytes(
            content[:-100] if damage == "cut" else content[:60] + bytes([content[60] ^ 1]) + content[61:]
        )
    with pytest.raises(JobError, match=r"is (missing|damaged)"):
        run.partition()
    assert not run.validate().reconciled
    assert run.stage().partition().validate().reconciled
    assert held(sqlite2) == expected


def test_staging_again_after_some_partitions_leaves_no_gap(planned, expected, sqlite, sqlite2):
    run = planned(job(partitions=3)).stage().partition(0)
    sqlite.run("UPDATE t SET hash = '0' || id WHERE id < 300")
    assert run.stage(0).partition(1, 2).validate().reconciled
    assert set(held(sqlite2)) >= {key for (key,) in sqlite.rows("SELECT lower(hash) FROM t")}


def test_validate_finds_a_lost_key_among_rows_that_are_not_ours(planned, expected, sqlite2):
    run = planned(job(partitions=2)).stage().partition()
    sqlite2.run("UPDATE `out` SET k = 'not ours' WHERE k = ?", [min(expected)])
    assert run.validate().reconciled
    assert held(sqlite2) == expected | {"not ours": expected[min(expected)]}


def test_an_old_run_does_not_load_once_a_later_one_has_started(planned, expected, sqlite2):
    old = planned(job()).stage()
    planned(job())
    with pytest.raises(JobError, match="later run"):
        old.partition()
    assert held(sqlite2) == {}


def test_a_staged_mirror(haulage, expected, sqlite, sqlite2):
    haulage.run(job(mode="mirror"))
    sqlite.run("DELETE FROM t WHERE lower(hash) IN (?, ?)", [min(expected), max(expected)])
    assert counts(haulage.run(job(mode="mirror", partitions=3)), "deleted") == (2,)
    assert set(held(sqlite2)) == set(sorted(expected)[1:-1])


def test_a_row_that_stage_rejected_is_tried_again_and_holds_back_a_mirror(planned, expected, sqlite, sqlite2):
    planned(job()).stage().partition()
    sqlite.run("INSERT INTO t (id, hash, size) VALUES (2000, 'odd', 'large')")
    sqlite2.run("INSERT INTO `out` (k, names) VALUES ('odd', '[]'), ('stray', '[]')")
    run = planned(job(mode="mirror", max_rejected=1, partitions=2)).stage().partition()
    assert "deleted nothing" in run.validate().verdict
    sqlite.run("UPDATE t SET size = 9 WHERE id = 2000")
    report = run.validate()
    assert (report.reconciled, report.rejected, report.deleted) == (True, 0, 1)
    assert held(sqlite2) == expected | {"odd": (set(), 9, 9, None)}


def test_the_preflight_estimates_the_space(haulage, expected, sqlite2):
    assert "MB in the work folder" in haulage.check(job()).output
    assert refused(
        haulage.check(job() | {"target": job()["target"] | {"merge": {"k": "max"}}}), "no `merge` rule"
    )


def test_the_work_folder_can_be_an_object_store(
    haulage, expected, sqlite, sqlite2, s3_server, export_connection, monkeypatch
):
    bucket = s3_server.bucket()
    monkeypatch.setenv(
        "HAULAGE_WORK_DIR", f"s3://{export_connection('s3', s3_server.settings())}@{bucket}/work"
    )
    sqlite.run("INSERT INTO t (hash) VALUES (NULL)")
    outcome = haulage.run(job(partitions=3, max_rejected=1))
    assert counts(outcome, "rejected") == (1,)
    assert held(sqlite2) == expected
    left = [item["Key"] for item in s3_server.client().list_objects_v2(Bucket=bucket)["Contents"]]
    assert sorted(key.rpartition("/")[2] for key in left) == ["latest-run", "stage-0-2.jsonl"]
    assert s3_server.settings()["password"] not in outcome.output
