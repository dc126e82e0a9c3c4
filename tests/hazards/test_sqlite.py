"""SQLite lets any column hold any value, and has tables of its own kinds."""

from contextlib import closing
from decimal import Decimal

import pytest

from tests.hazards.jobs import copied, job, rows
from tests.support.outcomes import counts, differences, refusal, rejects
from tests.support.tables import add, fill


@pytest.fixture(params=["mysql", "sqlite2"])
def target(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("declared", ["INTEGER", ""])
def test_odd_values_far_down_a_column_are_rejected_and_never_null(haulage, sqlite, target, declared):
    fill(sqlite, f"id INTEGER PRIMARY KEY, v {declared}", ((n, n) for n in range(6000)))
    add(sqlite, [(6000, 1.5), (6001, "n/a"), (6002, b"\xff"), (6003, 2**63 - 1), (6004, None)])
    assert set(rejects(haulage.run(job(sqlite, target)))) == {"6000", "6001", "6002"}
    assert rows(target)[5999:] == [(5999, 5999), (6003, 2**63 - 1), (6004, None)]


@pytest.mark.parametrize(
    ("declared", "options"), [("", ""), ("BLOB", ""), ("ANY", "STRICT"), ("", "WITHOUT ROWID")]
)
def test_a_mixed_column_keeps_each_values_type_in_sqlite(haulage, sqlite, sqlite2, declared, options):
    given = list(enumerate([5, 2.5, "text", "007", 1e300, 3.0, None, 2**63 - 1, -0.5, ""]))
    fill(sqlite, f"id INTEGER PRIMARY KEY, v {declared}", given, options)
    copied(haulage, sqlite, sqlite2)
    assert repr(rows(sqlite2)) == repr(given)

    sqlite2.run("UPDATE t SET v = '5' WHERE id = 0")
    assert differences(haulage.verify(job(sqlite, sqlite2))) == {"0": "v differs"}
    copied(haulage, sqlite, sqlite2)
    assert repr(rows(sqlite2)) == repr(given)


def test_a_mixed_column_is_text_in_mysql_and_never_makes_two_values_one(haulage, sqlite, mysql):
    fill(sqlite, "id INTEGER PRIMARY KEY, v", enumerate([5, 2.5, "text", "5", b"5"]))
    assert set(rejects(haulage.run(job(sqlite, mysql)))) == {"3", "4"}
    assert rows(mysql) == [(0, "5"), (1, "2.5"), (2, "text")]


def test_an_untyped_column_takes_the_type_of_its_first_values(haulage, sqlite, target):
    given = [(n, None, "007", b"\0") for n in range(2000)] + [(2000, 7, "7", b"")]
    fill(sqlite, "id INTEGER PRIMARY KEY, late, digits, raw", given)
    add(sqlite, [(2001, 7, 7, b""), (2002, 7, "7", "text")])
    assert set(rejects(haulage.run(job(sqlite, target)))) == {"2001", "2002"}
    assert rows(target) == given


def test_a_large_integer_in_a_column_of_floats_is_never_rounded(haulage, sqlite, target):
    fill(sqlite, "id INTEGER PRIMARY KEY, v", [(1, 0.5), (2, 2**53 + 1), (3, 4)])
    assert set(rejects(haulage.run(job(sqlite, target)))) == {"2"}
    assert rows(target) == [(1, 0.5), (3, 4)]


def test_text_that_is_not_utf8_is_rejected(haulage, sqlite, target):
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT", [(1, "é\0é")])
    sqlite.run("INSERT INTO t VALUES (2, CAST(x'e9' AS TEXT))")
    assert rejects(haulage.run(job(sqlite, target))) == {"2": "v is not UTF-8 text"}
    assert rows(target) == [(1, "é\0é")]


def test_declared_types_become_mysqls_and_what_does_not_fit_is_rejected(haulage, sqlite, mysql):
    good = (1, 12.5, "2024-01-31", "2024-01-31T10:00:00+01:00", 1, 0.1, '{"a": 1}')
    bad = [1.005, "soon", 1700000000, "yes", float("inf"), "{"]
    given = [good, *((n + 2, *good[1 : n + 1], value, *good[n + 2 :]) for n, value in enumerate(bad))]
    fill(
        sqlite, "id INTEGER PRIMARY KEY, p DECIMAL(6,2), d DATE, m DATETIME, b BOOLEAN, r REAL, j JSON", given
    )
    found = rejects(haulage.run(job(sqlite, mysql)))
    assert [found[str(n)].split()[0] for n in range(2, 8)] == list("pdmbrj")
    assert rows(mysql, "p, CAST(d AS CHAR), CAST(m AS CHAR), b, r, JSON_EXTRACT(j, '$.a')") == [
        (Decimal("12.50"), "2024-01-31", "2024-01-31 09:00:00.000000", 1, 0.1, "1")
    ]


def test_declared_types_keep_whatever_they_hold_in_sqlite(haulage, sqlite, sqlite2):
    given = [
        (1, 12.5, "soon", 1700000000, float("inf")),
        (2, 1.005, "2024-01-31", 2460000.25, 0.1),
        (3, 7, None, "", 1.0),
    ]
    fill(sqlite, "id INTEGER PRIMARY KEY, p DECIMAL(6,2), d DATE, m DATETIME, r REAL", given)
    copied(haulage, sqlite, sqlite2)
    assert repr(rows(sqlite2)) == repr(given)


@pytest.mark.parametrize("options", ["", "WITHOUT ROWID", "STRICT", "STRICT, WITHOUT ROWID"])
def test_a_created_table_keeps_options_collations_defaults_and_indexes(haulage, sqlite, sqlite2, options):
    columns = "a TEXT COLLATE NOCASE NOT NULL, b INT NOT NULL, v TEXT DEFAULT 'x, (y', PRIMARY KEY (a, b)"
    fill(sqlite, columns, [(name, n, f"{name}{n}") for name in "aBc" for n in range(4)], options)
    sqlite.run("CREATE UNIQUE INDEX some ON t (lower(v) DESC) WHERE b > 1")
    copied(haulage, sqlite, sqlite2, partitions=3, batch_rows=2)
    for asked in (
        "SELECT * FROM t WHERE a = 'b' ORDER BY b",
        "SELECT wr, strict FROM pragma_table_list('t')",
        "SELECT * FROM pragma_table_info('t')",
        "SELECT \"unique\", partial FROM pragma_index_list('t') ORDER BY 2",
    ):
        assert sqlite2.rows(asked) == sqlite.rows(asked)


def test_a_table_without_a_key_is_copied_by_rowid(haulage, sqlite, target):
    fill(sqlite, "v TEXT, double_v TEXT AS (v || v)")
    sqlite.run("INSERT INTO t VALUES ('a'), ('a'), (NULL)")
    copied(haulage, sqlite, target)
    assert rows(target, "rowid, v, double_v") == [(1, "a", "aa"), (2, "a", "aa"), (3, None, None)]


@pytest.mark.parametrize("odd", [None, 5])
def test_a_key_with_nulls_or_mixed_types_is_refused(haulage, sqlite, sqlite2, odd):
    fill(sqlite, "k PRIMARY KEY, v", [("a", 1), (odd, 2)])
    assert "source.key" in refusal(haulage.run(job(sqlite, sqlite2)))


def test_constraints_reject_rows_and_never_replace_another(haulage, sqlite, sqlite2):
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT", enumerate(["taken", "bad", "007", "fine"]))
    fill(
        sqlite2,
        "id INTEGER PRIMARY KEY, v STRING UNIQUE ON CONFLICT REPLACE CHECK (v <> 'bad')",
        [(9, "taken")],
    )
    found = rejects(haulage.run(job(sqlite, sqlite2)))
    assert "unique index" in found["0"] and "CHECK" in found["1"] and "another value" in found["2"]
    assert rows(sqlite2) == [(3, "fine"), (9, "taken")]


def test_two_tables_of_one_file(haulage, sqlite):
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT UNIQUE", ((n, str(n)) for n in range(300)))
    outcome = haulage.run(job(sqlite, sqlite, writing={"table": "copy"}, batch_rows=100))
    assert counts(outcome) == {"inserted": 300}
    assert sqlite.rows("SELECT * FROM copy") == rows(sqlite)


def test_a_run_with_nothing_to_write_does_not_wait_for_another_writer(haulage, sqlite, sqlite2):
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT", [(1, "a")])
    copied(haulage, sqlite, sqlite2)
    with closing(sqlite2.connect()) as other:
        other.execute("BEGIN IMMEDIATE")
        copied(haulage, sqlite, sqlite2)
        assert other.in_transaction
