"""Each MySQL value arrives in MongoDB exactly, or its row is rejected."""

import struct
from datetime import datetime
from decimal import Decimal

import pytest
from bson import Decimal128

from tests.mongo.jobs import documents, job
from tests.support.outcomes import counts, refusal
from tests.support.tables import fill

TEXTS = [None, "", "NULL", "\\N", "\\", "\t", "\r", "\n", "\0", "'\"", "😀", "$gt", "a ", "A"]
ARRIVALS = {
    "BIGINT": [(-(2**63), -(2**63)), (2**63 - 1, 2**63 - 1), (1, 1)],
    "BIGINT UNSIGNED": [(2**64 - 1, Decimal128(str(2**64 - 1))), (2**63 - 1, 2**63 - 1)],
    "TINYINT(1)": [(3, 3)],
    "DECIMAL(12,2)": [("-12.50", Decimal128("-12.50")), ("0", Decimal128("0.00"))],
    "DECIMAL(30,20)": [("1234567890.12345678901234567891", Decimal128("1234567890.12345678901234567891"))],
    "DECIMAL(65,30)": [("123456.5", Decimal128("123456.5" + "0" * 27))],
    "FLOAT": [("1234567.89", struct.unpack("f", struct.pack("f", 1234567.89))[0])],
    "DOUBLE": [
        ("0.30000000000000004", 0.30000000000000004),
        ("-1.7976931348623157e308", -1.7976931348623157e308),
    ],
    "DATE": [("1000-01-01", datetime(1000, 1, 1)), ("9999-12-31", datetime(9999, 12, 31))],
    "DATETIME": [("2024-03-31 02:30:00", datetime(2024, 3, 31, 2, 30))],
    "DATETIME(6)": [("1969-12-31 23:59:59.999", datetime(1969, 12, 31, 23, 59, 59, 999000))],
    "TIME": [("-838:59:59", "-838:59:59")],
    "TIME(6)": [("00:00:00.000001", "00:00:00.000001")],
    "YEAR": [(2155, 2155)],
    "ENUM('a', 'b')": [("b", "b")],
    "TEXT CHARSET utf8mb4": [(text, text) for text in TEXTS],
    "VARCHAR(9) CHARSET latin1": [("é€", "é€")],
    "VARCHAR(9) CHARSET gbk": [("门口", "门口")],
    "BLOB": [(raw, raw) for raw in (bytes(range(256)), b"")],
}


def test_every_type_arrives_and_a_second_run_changes_nothing(haulage, mysql, mongo):
    def row(number, side):
        return [pairs[number][side] if number < len(pairs) else None for pairs in ARRIVALS.values()]

    names = [f"v{n}" for n in range(len(ARRIVALS))]
    columns = ", ".join(f"{name} {kind} NULL" for name, kind in zip(names, ARRIVALS, strict=True))
    fill(mysql, f"id INT PRIMARY KEY, {columns}", [(n, *row(n, 0)) for n in range(len(TEXTS))])

    assert counts(haulage.run(job(mysql, mongo))) == {"inserted": len(TEXTS)}
    assert documents(mongo) == [
        {"_id": n, **dict(zip(names, row(n, 1), strict=True))} for n in range(len(TEXTS))
    ]
    assert counts(haulage.run(job(mysql, mongo))) == {"unchanged": len(TEXTS)}


def test_a_timestamp_is_the_same_instant_in_any_time_zone(haulage, mysql, mongo):
    mysql.run("SET time_zone = '+08:00'")
    fill(mysql, "id INT PRIMARY KEY, at TIMESTAMP(3)", [(1, "2024-01-01 08:00:00.5")])

    counts(haulage.run(job(mysql, mongo)))

    assert documents(mongo) == [{"_id": 1, "at": datetime(2024, 1, 1, 0, 0, 0, 500000)}]


def test_json_becomes_a_real_value_with_every_digit(haulage, mysql, mongo):
    texts = ['{"n": 18446744073709551615, "a": [null, {"b": null}], "f": 0.1}', "[1, true]", '"text"', "{}"]
    fill(mysql, "id INT PRIMARY KEY, v JSON", list(enumerate(texts)))

    counts(haulage.run(job(mysql, mongo)))

    big = Decimal128("18446744073709551615")
    expected = [{"n": big, "a": [None, {"b": None}], "f": 0.1}, [1, True], "text", {}]
    assert [document["v"] for document in documents(mongo)] == expected


@pytest.mark.parametrize(
    ("kind", "good", "bad", "nearest", "says"),
    [
        ("DECIMAL(65,0)", "1", "1" * 35, Decimal128(Decimal("1" * 34 + "E1")), "34 digits"),
        ("DATE", "2021-01-01", "0000-00-00", None, "zero or impossible date"),
        ("DATETIME", "2021-01-01", "2021-00-00", None, "zero or impossible date"),
        (
            "DATETIME(6)",
            "2021-01-01",
            "2021-01-01 00:00:00.001999",
            datetime(2021, 1, 1, 0, 0, 0, 1000),
            "lossy",
        ),
    ],
)
def test_a_value_that_would_change_is_rejected_unless_lossy(
    haulage, mysql, mongo, kind, good, bad, nearest, says
):
    mysql.run("SET sql_mode = ''")
    fill(mysql, f"id INT PRIMARY KEY, v {kind}", [*((n, good) for n in range(3000)), (3000, bad)])

    strict = haulage.run(job(mysql, mongo))

    assert counts(strict, code=1) == {"inserted": 3000, "rejected": 1}
    assert says in strict.output
    assert counts(haulage.run(job(mysql, mongo, lossy=["v"]))) == {"inserted": 1, "unchanged": 3000}
    assert mongo.db.c.find_one(3000) == {"_id": 3000, "v": nearest}


def test_microseconds_throughout_are_refused(haulage, mysql, mongo):
    fill(
        mysql, "id INT PRIMARY KEY, v DATETIME(6)", [(n, f"2021-01-01 00:00:00.{n:06}") for n in range(1, 99)]
    )

    assert "lossy" in refusal(haulage.run(job(mysql, mongo)))
    assert mongo.db.list_collection_names() == []


@pytest.mark.parametrize(
    ("columns", "rows", "ids"),
    [
        ("id BIGINT UNSIGNED PRIMARY KEY", [(1,), (2**64 - 1,)], [1, Decimal128(str(2**64 - 1))]),
        ("id VARBINARY(4) PRIMARY KEY", [(b"\xff",), (b"\0\0",)], [b"\xff", b"\0\0"]),
        ("id DECIMAL(5,2) PRIMARY KEY", [("-1.5",), ("2",)], [Decimal128("-1.50"), Decimal128("2.00")]),
        (
            "id DATETIME PRIMARY KEY",
            [("2020-01-01",), ("2021-01-01",)],
            [datetime(2020, 1, 1), datetime(2021, 1, 1)],
        ),
        (
            "b INT, a VARCHAR(5), PRIMARY KEY (a, b)",
            [(2, "B"), (1, "a")],
            [{"a": "B", "b": 2}, {"a": "a", "b": 1}],
        ),
    ],
)
def test_the_source_key_moves_to_id_and_a_mirror_finds_it_again(haulage, mysql, mongo, columns, rows, ids):
    fill(mysql, columns, rows)
    mirror = job(mysql, mongo, "mirror") | {"partitions": 2}

    assert counts(haulage.run(mirror)) == {"inserted": 2}
    assert documents(mongo) == [{"_id": key} for key in ids]
    mysql.run("DELETE FROM t LIMIT 1")
    assert counts(haulage.run(mirror)) == {"unchanged": 1, "deleted": 1}
    assert len(documents(mongo)) == 1


def test_an_odd_value_in_a_sqlite_column_is_kept_or_rejected(haulage, sqlite, mongo):
    fill(sqlite, "id INTEGER PRIMARY KEY, v INTEGER", [(1, 7), (2, "seven"), (3, 7.5), (4, None)])

    assert counts(haulage.run(job(sqlite, mongo)), code=1) == {"inserted": 2, "rejected": 2}
    assert documents(mongo) == [{"_id": 1, "v": 7}, {"_id": 4, "v": None}]


def test_looked_up_rows_become_subdocuments(haulage, mysql, mongo):
    fill(mysql, "id INT PRIMARY KEY", [(1,), (2,)])
    mysql.run("CREATE TABLE line (n INT PRIMARY KEY, t_id INT, price DECIMAL(5,2), day DATE, KEY (t_id))")
    mysql.run("INSERT INTO line VALUES (1, 1, 9.5, '2024-01-31'), (2, 1, NULL, NULL)")
    lookup = {"table": "line", "columns": ["price", "day"]}
    lookups = {
        "lines": lookup | {"match": {"id": "t_id"}, "many": True},
        "one": lookup | {"match": {"id": "n"}},
    }

    counts(haulage.run(job(mysql, mongo) | {"lookups": lookups}))

    full, empty = {"price": Decimal128("9.50"), "day": datetime(2024, 1, 31)}, {"price": None, "day": None}
    assert documents(mongo) == [
        {"_id": 1, "lines": [full, empty], "one": full},
        {"_id": 2, "lines": [], "one": empty},
    ]
