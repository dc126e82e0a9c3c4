import json
from datetime import datetime
from decimal import Decimal

import pytest
from bson import Decimal128

from haulage.stores.sql import source
from tests.engine.conftest import counts, refused, rows_read, selects

LOOKUPS = {
    "buyer": {"table": "customers", "match": {"customer": "code"}, "columns": ["name", "tags"]},
    "lines": {
        "table": "order_lines",
        "match": {"id": "order_id"},
        "many": True,
        "columns": ["line", "price", "day"],
    },
}
JOB = {
    "source": {"conn": "mysql", "table": "orders"},
    "lookups": LOOKUPS,
    "target": {"conn": "mongo", "collection": "orders"},
}


@pytest.fixture
def shop(mysql):
    mysql.run(
        "CREATE TABLE customers (id INT PRIMARY KEY, code VARCHAR(9), name TEXT, tags JSON, KEY (code))"
    )
    mysql.run("CREATE TABLE orders (id INT PRIMARY KEY, customer VARCHAR(9))")
    mysql.run(
        "CREATE TABLE order_lines (order_id INT, line INT, price DECIMAL(9,2), day DATE, "
        "PRIMARY KEY (order_id, line))"
    )
    mysql.run("""INSERT INTO customers VALUES (1, 'ab', 'Ann "A"', '{"vip": true}')""")
    mysql.run("INSERT INTO orders VALUES (1, 'ab'), (2, 'AB'), (3, 'nobody'), (4, NULL)")
    mysql.run(
        "INSERT INTO order_lines VALUES (1, 2, 0.10, NULL), (1, 1, 19.99, '2024-01-31'), (2, 1, 5, NULL)"
    )


def test_related_rows_become_subdocuments_and_arrays(haulage, shop, mysql, mongo):
    assert counts(haulage.run(JOB), "inserted") == (4,)
    first, second, third, fourth = mongo.db.orders.find().sort("_id")
    assert first["buyer"] == second["buyer"] == {"name": 'Ann "A"', "tags": {"vip": True}}
    assert first["lines"] == [
        {"line": 1, "price": Decimal128("19.99"), "day": datetime(2024, 1, 31)},
        {"line": 2, "price": Decimal128("0.10"), "day": None},
    ]
    assert (third["buyer"], third["lines"], fourth["buyer"]) == (None, [], None)
    mysql.run("DELETE FROM order_lines WHERE line = 2")
    assert counts(haulage.run(JOB), "updated", "unchanged") == (1, 3)


def test_select_sees_structs_and_lists_and_a_table_gets_json(haulage, shop, mysql2):
    select = "id, buyer.name AS name, array_length(lines) AS n, lines"
    job = JOB | {"target": {"conn": "mysql2", "table": "orders", "select": select}}
    assert counts(haulage.run(job), "inserted") == (4,)
    name, n, lines = mysql2.rows("SELECT name, n, `lines` FROM orders WHERE id = 1")[0]
    assert (name, n) == ('Ann "A"', 2)
    assert json.loads(lines, parse_float=Decimal)[0] == {
        "line": 1,
        "price": Decimal("19.99"),
        "day": "2024-01-31",
    }
    assert counts(haulage.run(job), "unchanged") == (4,)


def test_a_lookup_costs_one_query_a_batch(haulage, shop, mysql, mongo):
    mysql.many("INSERT INTO orders VALUES (%s, 'ab')", [(i,) for i in range(5, 1000)])

    def queries(batch_rows):
        before = selects(mysql)
        assert haulage.run(JOB | {"batch_rows": batch_rows}).code == 0
        return selects(mysql) - before

    # Ten more batches, each with one query for the orders and one for each lookup.
    assert queries(50) - queries(100) == 10 * 3


def test_a_composite_match_in_another_connection(haulage, shop, sqlite, sqlite2):
    sqlite.run("CREATE TABLE rates (o INTEGER, l TEXT, rate REAL, PRIMARY KEY (o, l))")
    sqlite.run("INSERT INTO rates VALUES (1, '2', 0.5), (2, '2', 9)")
    job = {
        "source": {"conn": "mysql", "table": "order_lines"},
        "lookups": {"r": {"conn": "sqlite", "table": "rates", "match": {"order_id": "o", "line": "l"}}},
        "target": {"conn": "sqlite2", "table": "t", "select": "order_id, line, r.rate AS rate"},
    }
    assert haulage.run(job).code == 0
    assert sqlite2.rows("SELECT * FROM t ORDER BY 1, 2") == [(1, 1, None), (1, 2, 0.5), (2, 1, None)]


def test_two_matches_reject_the_row_and_no_index_refuses_the_job(haulage, shop, mysql, mongo):
    mysql.run("INSERT INTO customers VALUES (2, 'nobody', 'x', NULL), (3, 'nobody', 'y', NULL)")
    outcome = haulage.run(JOB)
    assert (outcome.code, outcome.report["inserted"]) == (1, 3)
    assert [(r["field"], r["keys"]) for r in outcome.report["tables"][0]["rejects"]] == [("buyer", ["3"])]
    mysql.run("ALTER TABLE customers DROP KEY code")
    assert refused(haulage.run(JOB), "CREATE INDEX `customers_code` ON `customers` (`code`)")


def test_many_children_shrink_the_batch_and_too_many_reject_their_parent(
    haulage, shop, mysql, mongo, monkeypatch
):
    monkeypatch.setattr(source, "FETCH_BYTES", 200_000)
    sizes = {1: 3000, 2: 3000, 3: 20_000}
    mysql.many(
        "INSERT INTO order_lines VALUES (%s, %s, 1, NULL)",
        [(o, n + 3) for o, size in sizes.items() for n in range(size)],
    )
    outcome = haulage.run(JOB)
    assert (outcome.code, outcome.report["rejected"]) == (1, 1)
    assert {order["_id"]: len(order["lines"]) for order in mongo.db.orders.find()} == {1: 3002, 2: 3001, 4: 0}


def test_changed_at_is_refused_unless_staleness_is_ruled_out_or_bounded(haulage, shop, mysql, mongo):
    mysql.run("ALTER TABLE orders ADD at DATETIME")
    job = JOB | {"source": JOB["source"] | {"changed_at": "at"}}
    assert refused(haulage.check(job), "touches_parent")
    assert haulage.check(job | {"full_every": "1d"}).code == 0
    assert (
        haulage.check(job | {"lookups": {n: s | {"touches_parent": True} for n, s in LOOKUPS.items()}}).code
        == 0
    )


def test_a_join_as_the_source(haulage, shop, mysql2):
    query = """SELECT l.order_id, l.line, l.price * 2 AS twice, l.day, c.name, c.tags, o.customer -- a comment
        FROM order_lines l JOIN orders o ON o.id = l.order_id LEFT JOIN customers c ON c.code = o.customer;"""
    job = {
        "source": {"conn": "mysql", "query": query, "key": ["order_id", "line"]},
        "target": {"conn": "mysql2", "table": "t"},
    }
    assert counts(haulage.run(job | {"partitions": 2, "batch_rows": 1, "mode": "mirror"}), "inserted") == (3,)
    assert mysql2.rows("SELECT twice, name FROM t LIMIT 1") == [(Decimal("39.98"), 'Ann "A"')]
    assert refused(haulage.run(job | {"source": job["source"] | {"key": "order_id"}}), "not unique")


def test_a_sqlite_query_as_the_source(haulage, sqlite, mongo):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, k TEXT, n INTEGER)")
    sqlite.run("INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 5)")
    grouped = {"conn": "sqlite", "query": "SELECT k, sum(n) AS total FROM t GROUP BY k", "key": "k"}
    assert haulage.run({"source": grouped, "target": JOB["target"]}).code == 0
    assert list(mongo.db.orders.find()) == [{"_id": "a", "total": 3}, {"_id": "b", "total": 5}]


def test_stale_statistics_do_not_make_each_batch_scan_the_looked_up_table(haulage, shop, mysql, mongo):
    mysql.run(
        "CREATE TABLE notes (id INT PRIMARY KEY, about INT, text TEXT, KEY (about)) STATS_AUTO_RECALC=0"
    )
    mysql.many("INSERT INTO notes VALUES (%s, %s, 'x')", [(n, n // 2) for n in range(20_000)])
    mysql.many("INSERT INTO orders VALUES (%s, NULL)", [(n,) for n in range(5, 3000)])
    lookups = {"notes": {"table": "notes", "match": {"id": "about"}, "many": True}}
    before = rows_read(mysql)
    assert haulage.run(JOB | {"lookups": lookups, "batch_rows": 300}).code == 0
    assert rows_read(mysql) - before < 50_000
