import pytest

from tests.engine.conftest import counts, refused

SOURCE = {"conn": ["mysql", "mysql2"], "table": "orders_*"}
BY_SHARD = {"select": ["*", "source_table"], "key": ["source_table", "id"]}


def job(target=(), **settings):
    return {"source": SOURCE, "target": {"conn": "sqlite", "table": "orders", **dict(target)}} | settings


@pytest.fixture
def shards(mysql, mysql2, sqlite):
    """Sixteen tables of three rows, whose ids do not meet."""
    homes = {n: (mysql, mysql2)[n // 8] for n in range(16)}
    for n, home in homes.items():
        home.run(f"CREATE TABLE orders_{n:02} (id INT PRIMARY KEY, v INT, at DATETIME DEFAULT '2024-01-01')")
        home.run(f"INSERT INTO orders_{n:02} (id, v) VALUES ({n}01, {n}), ({n}02, {n}), ({n}03, {n})")
    return homes


def test_ranges_that_cannot_meet_need_no_settings(haulage, shards, sqlite):
    outcome = haulage.run(job())
    assert counts(outcome, "inserted") == (48,)
    assert outcome.report["partitions"][15]["label"] == "mysql2/orders_15: ids 1,501–1,503"
    assert sqlite.rows("SELECT id, v FROM orders WHERE id = 901") == [(901, 9)]
    assert haulage.verify(job()).code == 0


@pytest.mark.parametrize(
    ("target", "rows"),
    [
        (BY_SHARD, 49),
        ({"select": "source_table || ':' || id AS k, v", "key": "k"}, 49),
        ({"duplicates": "last"}, 48),
    ],
    ids=["two fields", "one field", "duplicates"],
)
def test_the_same_key_in_two_shards_never_overwrites_silently(haulage, shards, sqlite, target, rows):
    shards[12].run("INSERT INTO orders_12 (id, v) VALUES (301, 12)")
    assert refused(haulage.run(job()), "mysql/orders_03", "source_table", "duplicates")
    assert counts(haulage.run(job(target, mode="mirror")), "inserted") == (rows,)
    shards[4].run("DELETE FROM orders_04 WHERE id = 401")
    assert counts(haulage.run(job(target, mode="mirror")), "deleted", "unchanged") == (1, rows - 1)


def test_shards_with_different_columns_are_refused(haulage, shards):
    shards[9].run("ALTER TABLE orders_09 MODIFY v BIGINT")
    assert refused(haulage.run(job()), "mysql2/orders_09", "`v`")


@pytest.mark.parametrize("changed_at", [{}, {"changed_at": "at"}], ids=["full", "incremental"])
def test_a_mirror_sees_one_source(haulage, shards, sqlite, changed_at):
    mirror = job(mode="mirror", source=SOURCE | changed_at)
    watermark = haulage.run(mirror).report["watermark"]
    shards[15].run("DELETE FROM orders_15 WHERE id = 1503")
    assert counts(haulage.run(mirror, *(["--since", watermark] if watermark else [])), "deleted") == (1,)


@pytest.mark.parametrize(("lost", "work_folder"), [(15, "work"), (7, "another worker's")])
def test_a_missing_shard_deletes_nothing(haulage, shards, sqlite, monkeypatch, tmp_path, lost, work_folder):
    haulage.run(job(mode="mirror"))
    monkeypatch.setenv("HAULAGE_WORK_DIR", str(tmp_path / work_folder))
    shards[lost].run(f"DROP TABLE orders_{lost:02}")
    outcome = haulage.run(job(mode="mirror"))
    assert (outcome.code, f"orders_{lost:02} is missing" in outcome.output) == (1, True)
    assert sqlite.rows("SELECT count(*) FROM orders") == [(48,)]


def test_an_unreachable_shard_deletes_nothing(haulage, shards, mysql2, sqlite, export_connection):
    haulage.run(job(mode="mirror"))
    export_connection("mysql2", mysql2.settings | {"schema": "gone"})
    assert refused(haulage.run(job(mode="mirror")), "mysql2")
    assert sqlite.rows("SELECT count(*) FROM orders") == [(48,)]
