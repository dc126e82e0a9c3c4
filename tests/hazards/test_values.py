"""Values out of MySQL arrive exactly, or their rows are rejected."""

import json
import time
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.hazards import every_type
from tests.hazards.jobs import bits, copied, definition, job, rows
from tests.support.outcomes import counts, refusal, rejects
from tests.support.servers import ChosenMySQL
from tests.support.tables import fill


@pytest.mark.parametrize("size", [every_type.DISTINCT_ROWS, 60], ids=["INSERT", "LOAD DATA"])
def test_every_type_at_its_limits_is_inserted_and_updated_bit_for_bit(haulage, mysql, mysql2, size):
    every_type.create(mysql, size)
    assert copied(haulage, mysql, mysql2)["inserted"] == size
    assert bits(mysql2) == bits(mysql)
    assert definition(mysql2) == definition(mysql)

    every_type.write(mysql, size, shift=1)
    assert copied(haulage, mysql, mysql2)["updated"] == size
    assert bits(mysql2) == bits(mysql)


def test_every_type_survives_a_stay_in_sqlite(haulage, mysql, sqlite, mysql2):
    every_type.create(mysql, every_type.DISTINCT_ROWS)
    every_type.create(mysql2, 1)
    for shift in (0, 1):
        every_type.write(mysql, every_type.DISTINCT_ROWS, shift)
        copied(haulage, mysql, sqlite)
        copied(haulage, sqlite, mysql2)
        assert bits(mysql2) == bits(mysql)


@pytest.mark.parametrize("reading", [{"table": "v"}, {"query": "SELECT * FROM t"}], ids=["view", "query"])
def test_every_type_is_exact_through_a_view_or_a_query(haulage, mysql, mysql2, reading):
    every_type.create(mysql, every_type.DISTINCT_ROWS)
    mysql.run("CREATE VIEW v AS SELECT * FROM t")
    copied(haulage, mysql, mysql2, reading=reading | {"key": "id"})
    mysql2.run("RENAME TABLE t TO made")
    every_type.create(mysql2, 1)
    copied(haulage, mysql2, mysql2, reading={"table": "made"})
    assert bits(mysql2) == bits(mysql)


def test_sqlite_gets_numbers_with_every_digit(haulage, mysql, sqlite):
    wide, fine = "-" + "9" * 35 + "." + "9" * 30, "1.12345678901234567891"
    columns = (
        "id BIGINT UNSIGNED PRIMARY KEY, a DECIMAL(65,30), b DECIMAL(30,20), f FLOAT, y TINYINT(1), s TIME"
    )
    fill(mysql, columns, [(2**64 - 1, wide, fine, 1234567.89, 3, "-838:59:59"), (1, *[None] * 5)])
    copied(haulage, mysql, sqlite)
    assert rows(sqlite) == [(1, *[None] * 5), (str(2**64 - 1), wide, fine, 1234567.875, 3, "-838:59:59")]


def test_negative_zero_is_kept_in_mysql_and_needs_lossy_in_sqlite(haulage, mysql, mysql2, sqlite):
    fill(mysql, "id INT PRIMARY KEY, v DOUBLE", [(1, 0.0), (2, 1.0)])
    copied(haulage, mysql, mysql2)
    mysql.run("UPDATE t SET v = v * -1e0 WHERE id = 1")
    copied(haulage, mysql, mysql2)
    assert bits(mysql2) == bits(mysql)

    source = {"query": "SELECT id, IF(id = 1, -0e0, v) AS v FROM t", "key": "id"}
    if mysql.rows("SELECT CAST(-0e0 AS CHAR)") == [("-0",)]:  # MariaDB prints no such number.
        assert "lossy" in rejects(haulage.run(job(mysql, sqlite, source)))["1"]
    copied(haulage, mysql, sqlite, reading=source, writing={"lossy": ["v"]})
    assert rows(sqlite) == [(1, 0.0), (2, 1.0)]


ZERO_DATES = [
    (1, "0000-00-00", "2024-01-31 00:00:00", "2024-01-31 00:00:00"),
    (2, "2021-00-00", "2024-01-31 00:00:00", "2024-01-31 00:00:00"),
    (3, "2024-01-31", "2021-02-30 10:00:00", "0000-00-00 00:00:00"),
    (4, "2024-01-31", "2024-01-31 00:00:00", "2024-01-31 00:00:00"),
]


def test_zero_dates_are_kept_in_mysql(haulage, mysql, mysql2):
    fill(
        mysql,
        "id INT PRIMARY KEY, d DATE NOT NULL DEFAULT '0000-00-00', m DATETIME, s TIMESTAMP NULL",
        ZERO_DATES,
    )
    copied(haulage, mysql, mysql2)
    mysql.run("UPDATE t SET id = id + 10")
    mysql.run("UPDATE t SET id = 15 - id")
    copied(haulage, mysql, mysql2)
    assert bits(mysql2) == bits(mysql)


def test_zero_dates_are_rejected_elsewhere_or_null_under_lossy(haulage, mysql, sqlite):
    fill(mysql, "id INT PRIMARY KEY, d DATE NOT NULL, m DATETIME, s TIMESTAMP NULL", ZERO_DATES)
    found = rejects(haulage.run(job(mysql, sqlite)))
    assert set(found) == {"1", "2", "3"}
    assert found["1"].startswith("d is a zero") and "lossy" in found["1"]

    copied(haulage, mysql, sqlite, writing={"lossy": ["d", "m", "s"]})
    assert rows(sqlite, "id, d, m IS NULL, s IS NULL")[1:3] == [(2, None, 0, 0), (3, "2024-01-31", 1, 1)]


def test_timestamps_keep_their_instant_across_three_time_zones(
    haulage, new_database, mysql2, sqlite, monkeypatch
):
    # In New York, both instants read 01:30 on the night that the clocks go back.
    instants = [1730611800, 1730615400]
    monkeypatch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
    with ChosenMySQL() as server:
        source = new_database("east", server)
        fill(source, "id INT PRIMARY KEY, s TIMESTAMP NULL, d DATETIME")
        source.run("SET time_zone = '+00:00'")
        for instant in instants:
            source.run(f"INSERT INTO t VALUES ({instant}, FROM_UNIXTIME({instant}), '2024-03-10 02:30:00')")
        mysql2.run("SET GLOBAL time_zone = '+09:00'")
        monkeypatch.setenv("TZ", "IST-5:30")
        time.tzset()
        try:
            copied(haulage, source, mysql2)
            copied(haulage, source, sqlite)
        finally:
            mysql2.run("SET GLOBAL time_zone = 'SYSTEM'")
            monkeypatch.undo()
            time.tzset()
    assert rows(mysql2, "UNIX_TIMESTAMP(s), CAST(d AS CHAR)") == [
        (i, "2024-03-10 02:30:00") for i in instants
    ]
    assert rows(sqlite, "s") == [("2024-11-03 05:30:00",), ("2024-11-03 06:30:00",)]


@pytest.mark.parametrize("into", ["mysql2", "sqlite"])
def test_values_that_look_like_null_or_like_separators_stay_apart(haulage, mysql, into, request):
    target = request.getfixturevalue(into)
    texts = [None, "", "NULL", "\\N", "\\", "\t", "\r", "\n", "\0", "'", '"', "😀", "\x1a", " ", "%s", "?"]
    blobs = [None, b"", bytes(range(256)), *(text.encode() for text in texts[2:-1])]
    given = [(n, texts[n % 16], blobs[n % 16]) for n in range(64)]
    fill(mysql, "id INT PRIMARY KEY, s VARCHAR(9), b BLOB", given)
    copied(haulage, mysql, target)
    assert rows(target) == given


def test_other_character_sets_arrive_as_the_same_characters(haulage, mysql, mysql2, sqlite):
    given = [(1, "é€ÿ", "中文乗?")]
    fill(mysql, "id INT PRIMARY KEY, l TEXT CHARSET latin1, g TEXT CHARSET gbk", given)
    fill(mysql2, "id INT PRIMARY KEY, l TEXT, g TEXT")
    for target in (mysql2, sqlite):
        copied(haulage, mysql, target)
        assert rows(target) == given


def test_a_character_that_unicode_lacks_is_rejected_and_not_a_question_mark(haulage, mysql, sqlite):
    fill(mysql, "id INT PRIMARY KEY, g TEXT CHARSET gbk", [(1, "?")])
    mysql.run("INSERT INTO t VALUES (2, _gbk x'a140')")
    assert set(rejects(haulage.run(job(mysql, sqlite)))) == {"2"}
    assert rows(sqlite) == [(1, "?")]


@pytest.mark.parametrize("charset", ["utf8mb3", "latin1"])
@pytest.mark.parametrize("size", [3, 60], ids=["INSERT", "LOAD DATA"])
def test_an_emoji_into_a_narrower_character_set_is_rejected(haulage, mysql, mysql2, charset, size):
    fill(mysql, "id INT PRIMARY KEY, v TEXT", [(n, "😀" if n < 2 else "é") for n in range(size)])
    fill(mysql2, f"id INT PRIMARY KEY, v TEXT CHARSET {charset}", [(0, "old")])
    found = rejects(haulage.run(job(mysql, mysql2)))
    assert set(found) == {"0", "1"} and found["1"].startswith("v ")
    assert rows(mysql2) == [(0, "old"), *((n, "é") for n in range(2, size))]


def test_json_text_keeps_every_number_in_a_json_column(haulage, sqlite, mysql):
    texts = [
        '{"n": 99999999999999999999, "deep": {"none": null, "a.b\\"\'": [null, -117.93618339432011]}}',
        "95.21778043372531",
        "[0.1000000000000000000001, 1e-300]",
    ]
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT", enumerate([*texts, "{broken"]))
    fill(mysql, "id INT PRIMARY KEY, v JSON", [(0, "1")])
    assert rejects(haulage.run(job(sqlite, mysql))) == {"3": "v is not valid JSON"}
    held = [json.loads(text, parse_float=Decimal) for _, text in rows(mysql)]
    assert held == [json.loads(text, parse_float=Decimal) for text in texts]


def test_arithmetic_that_overflows_is_rejected(haulage, mysql, mysql2):
    fill(
        mysql,
        "id INT PRIMARY KEY, small INT, big BIGINT",
        [(1, 2**31 - 1, 1), (2, 1, 2**62), (3, -3, 2**62 - 1)],
    )
    outcome = haulage.run(job(mysql, mysql2, writing={"select": "id, small * 2 AS a, big * 2 AS b"}))
    assert rejects(outcome) == {"2": "b overflows the range of an integer"}
    assert rows(mysql2) == [(1, 2**32 - 2, 2), (3, -6, 2**63 - 2)]


def test_a_cast_that_fails_rejects_only_its_row(haulage, mysql, sqlite):
    fill(mysql, "id INT PRIMARY KEY, v TEXT", [(1, "10"), (2, "ten"), (3, None)])
    outcome = haulage.run(job(mysql, sqlite, writing={"select": "id, CAST(v AS INTEGER) AS n"}))
    assert set(rejects(outcome)) == {"2"}
    assert rows(sqlite) == [(1, 10), (3, None)]


@pytest.mark.parametrize("column", ["TEXT", "JSON"])
def test_a_struct_becomes_real_json(haulage, mysql, mysql2, column):
    fill(mysql, "id INT PRIMARY KEY", [(1,), (2,)])
    mysql.run("CREATE TABLE more (id INT PRIMARY KEY, s TEXT, d DECIMAL(5,2), f DOUBLE, j JSON)")
    mysql.run("""INSERT INTO more VALUES (1, 'a"\\n', 1.25, -117.93618339432011e0, '[null]')""")
    fill(mysql2, f"id INT PRIMARY KEY, more {column}")
    copied(haulage, mysql, mysql2, lookups={"more": {"table": "more", "match": {"id": "id"}}})
    (_, first), (_, second) = rows(mysql2)
    assert json.loads(first) == {"id": 1, "s": 'a"\n', "d": 1.25, "f": -117.93618339432011, "j": [None]}
    assert second is None


def test_a_column_that_needs_lossy_throughout_is_refused_until_it_is_listed(haulage, mysql, mysql2):
    fill(
        mysql,
        "id INT PRIMARY KEY, m DATETIME(6), s TIME(1)",
        [(1, "2024-01-31 10:00:00.000001", "-00:00:00.4")],
    )
    fill(mysql2, "id INT PRIMARY KEY, m DATETIME(3), s TIME")
    assert "lossy: [m, s]" in refusal(haulage.run(job(mysql, mysql2)))
    assert counts(haulage.run(job(mysql, mysql2, writing={"lossy": ["m", "s"]}))) == {"inserted": 1}
    assert rows(mysql2, "CAST(m AS CHAR), s") == [("2024-01-31 10:00:00.000", timedelta(0))]
