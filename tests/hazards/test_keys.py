"""Every row lies in exactly one partition, whatever its key is like."""

import pytest

from tests.hazards.jobs import EXACT_COLLATION, bits, copied, job, rows
from tests.support.outcomes import counts, refusal, rejects
from tests.support.tables import fill


@pytest.fixture(params=["mysql", "sqlite"])
def source(request):
    return request.getfixturevalue(request.param)


def sizes(report):
    return [partition["source_rows"] for partition in report["partitions"]]


@pytest.mark.parametrize(
    "ids",
    [[], [7], [1, 2], [1, 2, 2**62], [-(2**63), -5, -1, 0, 3, 2**63 - 1]],
    ids=lambda ids: str(len(ids)),
)
def test_few_sparse_or_negative_ids(haulage, source, mysql2, ids):
    fill(source, "id BIGINT NOT NULL PRIMARY KEY", [(n,) for n in ids])
    found = sizes(copied(haulage, source, mysql2, partitions=4))
    assert sum(found) == len(ids) and len(found) == max(1, min(4, len(ids))) and max(found) - min(found) <= 1
    assert rows(mysql2) == [(n,) for n in ids]


def test_many_skewed_ids_are_cut_evenly(haulage, mysql, sqlite, sqlite2):
    ids = [*range(30_000), *range(2**40, 2**40 + 7000 * 10**4, 7000), *range(2**63 - 10_000, 2**63 + 10_000)]
    fill(mysql, "id BIGINT UNSIGNED PRIMARY KEY", [(n,) for n in [*ids, 2**64 - 1]])
    # SQLite holds the upper ones as text, which sorts otherwise.
    for source, target in ((mysql, sqlite), (sqlite, sqlite2)):
        outcome = haulage.run(job(source, target, partitions=4))
        assert counts(outcome) == {"inserted": 60_001}
        assert all(12_000 < size < 18_000 for size in sizes(outcome.report))


LETTERS = ["'a'", "'B'", "'ç'", "'d\\t'", "'E e'", "''", "'z'''", "'\\\\'", "'_'"]
KEYS = {
    "varchar(9) COLLATE utf8mb4_general_ci": [*LETTERS, "'😀'"],
    f"varchar(9) COLLATE {EXACT_COLLATION}": [*LETTERS, "'a '", "'A'", "'a\\0'"],
    "char(9) CHARSET latin1": LETTERS,
    "varchar(9) CHARSET gbk": ["'中'", "'啊'", "'文'", "'a'"],
    "varchar(9) CHARSET utf16": LETTERS,
    "varbinary(9)": ["''", "x'00'", "x'0000'", "x'ff'", "x'20'", "x'27'", "x'5c'"],
    "binary(2)": ["x'00'", "x'ff'", "x'2020'", "x'0001'"],
    r"enum('z','10','2','it''s','a\nb','')": [1, 2, 3, 4, 5, 6],
    "set('z','a','m')": [0, 1, 2, 3, 4, 7],
    "bit(64)": [0, 1, 49, 2**63, 2**64 - 1],
    "year": [0, 1901, 2000, 2155],
    "decimal(65,30)": ["-10", "-9.5", "0", "1." + "0" * 29 + "1", "1." + "0" * 29 + "2", "1"],
    "float": ["0.1", "1234567.89", "-1e30", "1234567.7"],
    "double": ["0.1e0", "0.30000000000000004e0", "0.3e0", "-1e300"],
    "date": ["'0000-00-00'", "'2021-00-00'", "'2021-02-30'", "'2021-03-01'", "'9999-12-31'"],
    "timestamp(6)": ["'2024-01-01 00:00:00.000001'", "'2024-01-01 00:00:00'", "'1971-01-01'"],
    "time(1)": ["'-838:00:00'", "'-00:00:00.1'", "'100:00:00'", "'99:00:00'", "'00:00:00'"],
}


@pytest.mark.parametrize("type_sql", KEYS)
def test_any_type_as_a_key_alone_or_with_another(haulage, mysql, mysql2, type_sql):
    for key, seconds in (("k", [1]), ("k, n DESC", [1, 2])):
        fill(mysql, f"k {type_sql} NOT NULL, n INT NOT NULL, v INT, PRIMARY KEY ({key})")
        mysql.run(
            f"INSERT INTO t VALUES {', '.join(f'({k}, {n}, 0)' for k in KEYS[type_sql] for n in seconds)}"
        )
        total, mirror = len(KEYS[type_sql]) * len(seconds), job(mysql, mysql2, mode="mirror", partitions=2)
        assert counts(haulage.run(mirror | {"batch_rows": 1 + len(seconds)})) == {"inserted": total}
        mysql.run("UPDATE t SET v = 1")
        mysql.run("DELETE FROM t ORDER BY k DESC LIMIT 1")
        assert counts(haulage.run(mirror)) == {"updated": total - 1, "deleted": 1}
        assert bits(mysql2) == bits(mysql)
        for database in (mysql, mysql2):
            database.run("DROP TABLE t")


def test_pages_of_a_composite_key_are_index_ranges(haulage, mysql, sqlite):
    given = [(f"é{n // 100}", n, b"%d" % n) for n in range(5000)]
    fill(mysql, "a VARCHAR(9) CHARSET latin1, b INT, c VARBINARY(9), PRIMARY KEY (a, b, c)", given)

    def rows_read():
        return sum(int(n) for _, n in mysql.rows("SHOW GLOBAL STATUS LIKE 'Handler_read%next'"))

    before = rows_read()
    assert counts(haulage.run(job(mysql, sqlite, partitions=2, batch_rows=100))) == {"inserted": 5000}
    assert rows_read() - before < 10 * len(given)


def test_an_enum_key_of_a_query_loses_no_row(haulage, mysql, sqlite):
    fill(mysql, "k ENUM('z', 'a', 'm') PRIMARY KEY", [("z",), ("a",), ("m",)])
    reading = {"query": "SELECT k FROM t", "key": "k"}
    assert "CAST" in refusal(haulage.run(job(mysql, sqlite, reading, batch_rows=1)))
    copied(
        haulage, mysql, sqlite, reading=reading | {"query": "SELECT CAST(k AS CHAR) k FROM t"}, batch_rows=1
    )
    assert rows(sqlite) == [("a",), ("m",), ("z",)]


def test_keys_too_long_for_mysql_to_sort_are_refused(haulage, mysql, sqlite):
    fill(mysql, "k TEXT NOT NULL", [("x" * 5000 + end,) for end in "cab"])
    assert "source.key" in refusal(haulage.run(job(mysql, sqlite, {"key": "k"}, batch_rows=1)))


def test_a_key_that_is_null_repeated_or_missing_is_refused(haulage, mysql, sqlite):
    fill(mysql, "a INT, b INT, c INT", [(1, 1, 1), (None, 1, 2)])
    assert "no primary key" in refusal(haulage.run(job(mysql, sqlite)))
    assert "nulls" in refusal(haulage.run(job(mysql, sqlite, {"key": "a"})))
    assert "not unique" in refusal(haulage.run(job(mysql, sqlite, {"key": "b"})))
    assert sqlite.rows("SELECT name FROM sqlite_master") == []
    copied(haulage, mysql, sqlite, reading={"key": "c"}, batch_rows=1)
    assert rows(sqlite, "c, a") == [(1, 1), (2, None)]


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize("pair", [("Acme", "acme"), ("a", "a ")])
def test_two_keys_that_the_target_holds_equal_fail_the_run(haulage, sqlite, mysql, pair, partitions):
    fill(sqlite, "k TEXT PRIMARY KEY, v INT", [(key, 1) for key in pair])
    fill(mysql, "k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT")
    for _ in range(2):
        outcome = haulage.run(job(sqlite, mysql, partitions=partitions))
        assert len(rejects(outcome)) == 1
        assert all(repr(key) in outcome.output for key in pair)
    assert haulage.verify(job(sqlite, mysql)).code == 1


@pytest.mark.parametrize("mode", ["upsert", "mirror"])
@pytest.mark.parametrize("into", ["mysql2", "sqlite2"])
def test_a_respelt_key_is_updated(haulage, mysql, into, mode, request):
    target = request.getfixturevalue(into)
    fill(mysql, "k VARCHAR(9) PRIMARY KEY, v INT", [("ACME", 2)])
    caseless = "COLLATE NOCASE" * (into == "sqlite2")
    fill(target, f"k VARCHAR(9) {caseless} PRIMARY KEY, v INT, own INT", [("acme", 1, 7)])
    assert counts(haulage.run(job(mysql, target, mode=mode))) == {"updated": 1}
    assert rows(target) == [("ACME", 2, 7)]


@pytest.mark.parametrize("into", ["mysql2", "sqlite2"])
def test_odd_names_work(haulage, source, into, request):
    target = request.getfixturevalue(into)
    names = [
        "select",
        "a b",
        "it's",
        'say "x"',
        "a`b",
        "a.b",
        "名前",
        "50%",
        "?",
        "a\\",
        "x,\n  y",
        "1",
        "^a",
        "(c)",
        *("field", "literal", "len"),
    ]
    quoted = ["`" + name.replace("`", "``") + "`" for name in names]
    table = "`order ``by.表`"
    columns = ", ".join(f"{name} VARCHAR(9) NOT NULL" for name in quoted)
    source.run(
        f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({quoted[4]}, {quoted[5]}), UNIQUE ({quoted[10]}))"
    )
    values = (f"({', '.join([repr(str(n))] * len(names))})" for n in range(60))
    source.run(f"INSERT INTO {table} VALUES {', '.join(values)}")
    place = {"table": "order `by.表"}
    copied(haulage, source, target, reading=place, writing=place)
    source.run(f"UPDATE {table} SET `select` = 'new'")
    assert copied(haulage, source, target, reading=place, writing=place, partitions=2)["updated"] == 60
    asked = f"SELECT {', '.join(quoted)} FROM {table}"
    assert sorted(target.rows(asked)) == sorted(source.rows(asked))


@pytest.mark.parametrize("name", ["^a$", "*"])
def test_a_name_that_polars_reads_as_a_pattern_is_refused_with_a_way_round(haulage, source, sqlite2, name):
    fill(source, f"id INT NOT NULL PRIMARY KEY, `{name}` TEXT", [(1, "x")])
    assert "query" in refusal(haulage.run(job(source, sqlite2)))
    copied(haulage, source, sqlite2, reading={"query": f"SELECT id, t.`{name}` AS a FROM t", "key": "id"})
    assert rows(sqlite2) == [(1, "x")]


def test_one_table_as_source_and_target_is_refused(haulage, source, export_connection):
    fill(source, "id INT NOT NULL PRIMARY KEY", [(1,)])
    other = export_connection("other", source.settings)
    assert "same table" in refusal(haulage.run(job(source, source, writing={"conn": other})))
