import pytest

from tests.engine.conftest import counts


def mirror(store="sqlite2", source=(), target=(), **settings):
    place = "collection" if store == "mongo" else "table"
    return {
        "mode": "mirror",
        "source": {"conn": "sqlite", "table": "t", **dict(source)},
        "target": {"conn": store, place: "t", **dict(target)},
        **settings,
    }


@pytest.fixture
def table(sqlite, sqlite2):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, code TEXT NOT NULL UNIQUE, n INTEGER)")
    sqlite.many("INSERT INTO t VALUES (?, ?, ?)", [(i, f"c{i}", i) for i in range(1, 201)])


def size(database):
    return (
        database.db.t.count_documents({})
        if database.conn == "mongo"
        else database.rows("SELECT count(*) FROM t")[0][0]
    )


@pytest.mark.parametrize("key", ["id", "code", ["n", "code"]], ids=str)
@pytest.mark.parametrize("store", ["sqlite2", "mysql", "mongo"])
def test_deletes_below_among_and_above_the_remaining_keys(haulage, table, sqlite, request, store, key):
    target, job = request.getfixturevalue(store), mirror(store, {"key": key}, partitions=3)
    haulage.run(job)
    sqlite.run("DELETE FROM t WHERE id IN (1, 100, 200)")
    assert counts(haulage.run(job, "--dry-run"), "deleted") == (3,)
    assert haulage.verify(job).code == 1
    assert size(target) == 200
    assert counts(haulage.run(job), "deleted", "unchanged") == (3, 197)
    assert size(target) == 197
    assert haulage.verify(job).code == 0


@pytest.mark.parametrize(
    ("remaining", "deleted", "settings", "allowed"),
    [
        (200, 20, {}, True),
        (200, 21, {}, False),
        (12, 10, {}, True),
        (3, 3, {}, False),
        (3, 3, {"max_deleted": "100%"}, True),
        (200, 2, {"max_deleted": 1}, False),
    ],
)
def test_max_deleted_is_decided_before_the_first_delete(
    haulage, table, sqlite, sqlite2, remaining, deleted, settings, allowed
):
    sqlite.run("DELETE FROM t WHERE id > ?", [remaining])
    haulage.run(mirror())
    outcome = haulage.run(mirror(source={"where": f"id > {deleted}"}, partitions=4, **settings))
    assert (outcome.code, "max_deleted" in outcome.output) == (int(not allowed), not allowed)
    assert size(sqlite2) == remaining - deleted * allowed


def test_a_row_that_the_target_filter_now_drops_is_deleted_and_a_rejected_one_is_not(
    haulage, table, sqlite, sqlite2
):
    job = mirror(target={"where": "n > 0"}, max_rejected=1)
    haulage.run(job)
    sqlite.run("UPDATE t SET n = CASE id WHEN 5 THEN 0 ELSE 'six' END WHERE id IN (5, 6)")
    assert counts(haulage.run(job), "deleted", "rejected") == (1, 1)
    assert sqlite2.rows("SELECT id FROM t WHERE id IN (5, 6)") == [(6,)]


def test_a_run_over_an_id_range_deletes_nothing_outside_it(haulage, table, sqlite, sqlite2):
    haulage.run(mirror())
    sqlite.run("DELETE FROM t WHERE id IN (9, 10, 20, 21)")
    assert counts(haulage.run(mirror(), "--from-id", 10, "--to-id", 20), "deleted") == (2,)
    assert sqlite2.rows("SELECT id FROM t WHERE id IN (9, 10, 20, 21)") == [(9,), (21,)]


def test_a_deleted_row_gives_up_its_unique_value_in_the_same_run(haulage, table, sqlite, sqlite2):
    haulage.run(mirror())
    sqlite.run("UPDATE t SET id = 500 WHERE id = 5")
    assert counts(haulage.run(mirror()), "deleted", "inserted") == (1, 1)


def test_nothing_is_deleted_while_a_partition_has_no_receipt(haulage, planned, table, sqlite, sqlite2):
    haulage.run(mirror())
    sqlite.run("DELETE FROM t WHERE id = 1")
    assert not planned(mirror(partitions=2)).partition(0).validate().reconciled
    assert size(sqlite2) == 200


def test_surplus_is_found_on_every_page_of_the_target(haulage, table, sqlite, sqlite2, monkeypatch):
    monkeypatch.setattr("haulage.stores.sql.target._KEYS_A_PAGE", 20)
    haulage.run(mirror())
    sqlite.run("DELETE FROM t WHERE id % 20 = 0 OR id IN (21, 199)")
    assert counts(haulage.run(mirror(batch_rows=7)), "deleted") == (12,)
    assert sqlite2.rows("SELECT id FROM t ORDER BY id") == sqlite.rows("SELECT id FROM t ORDER BY id")
