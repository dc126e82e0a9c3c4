"""The example jobs, as they ship, on the sample data."""

from collections import defaultdict
from contextlib import closing

import polars as pl
import pytest

from devtools.sample_connections import EXAMPLE_JOBS
from include import sample_data
from include.transforms.filings import score


def with_sample_data(database, placeholder):
    with closing(database.connect()) as connection:
        sample_data.load(connection, placeholder)
    return database


@pytest.fixture
def shop(new_database, mysql_server):
    return with_sample_data(new_database("shop", mysql_server), "%s")


@pytest.fixture
def run_example(haulage):
    """Run a job, and check that running it again writes nothing and that it verifies."""

    def run(name):
        job = EXAMPLE_JOBS / f"{name}.yaml"
        first, again, verified = haulage.run(job), haulage.run(job), haulage.verify(job)
        for outcome in first, again, verified:
            assert outcome.code == 0, outcome.output
        assert [again.report[count] for count in ("inserted", "updated", "deleted")] == [0, 0, 0]
        return first.report

    return run


def test_copy_orders(run_example, new_database):
    source, copy = with_sample_data(new_database("sample_shop"), "?"), new_database("sample_copy")
    assert run_example("copy_orders")["inserted"] == sample_data.ORDERS
    assert copy.rows("SELECT * FROM orders ORDER BY id") == source.rows("SELECT * FROM orders ORDER BY id")


def test_orders_to_mysql(run_example, shop, new_database, mysql_server):
    warehouse = new_database("warehouse", mysql_server)
    assert run_example("orders_to_mysql")["inserted"] == sample_data.ORDERS
    assert warehouse.rows("SELECT * FROM orders ORDER BY id") == shop.rows("SELECT * FROM orders ORDER BY id")


def test_orders_to_mongo(run_example, shop, new_database, mongo_server):
    orders = new_database("docs", mongo_server).db.plain_orders
    run_example("orders_to_mongo")
    arrived = [(d["_id"], d["amount"].to_decimal(), d["note"]) for d in orders.find().sort("_id")]
    assert arrived == shop.rows("SELECT id, amount, note FROM orders ORDER BY id")


def test_merge_hashes(run_example, new_database, mongo_server):
    dump = with_sample_data(new_database("hash_dump"), "?")
    result = new_database("samples", mongo_server).db.result
    names = defaultdict(set)
    for sha256, name, extension in dump.rows("SELECT sha256, file_name, extension FROM metadata"):
        names[sha256.lower()].add(f"{name}.{extension}" if extension else name)
    known = next(iter(names))
    names[known].add("seen_before.exe")
    result.insert_one({"_id": known, "names": ["seen_before.exe"], "verdict": "clean"})

    run_example("merge_hashes")

    assert {document["_id"]: set(document["names"]) for document in result.find()} == names
    assert result.find_one(known)["verdict"] == "clean"


def test_orders_with_lines(run_example, shop, new_database, mongo_server):
    orders = new_database("docs", mongo_server).db.orders
    run_example("orders_with_lines")
    documents = list(orders.find().sort("_id"))
    assert [(d["_id"], d["customer"]["name"]) for d in documents] == shop.rows(
        "SELECT o.id, c.name FROM orders o JOIN customers c ON c.id = o.customer_id ORDER BY o.id"
    )
    assert [(d["_id"], line["id"]) for d in documents for line in d["lines"]] == shop.rows(
        "SELECT order_id, id FROM order_lines ORDER BY order_id, id"
    )


def test_score_filings(run_example, new_database, mysql_server):
    crm = with_sample_data(new_database("crm", mysql_server), "%s")
    flagged = "FROM filing_figures g JOIN filings f ON f.id = g.filing_id WHERE pending = 1"
    totals = crm.rows(f"SELECT f.id, SUM(amount) {flagged} GROUP BY 1 ORDER BY 1")
    metrics = crm.rows(f"SELECT DISTINCT f.id, metric {flagged} ORDER BY 1, 2")
    crm.run("INSERT INTO filing_scores VALUES (%s, 'withdrawn', 1)", [totals[0][0]])

    run_example("score_filings")

    assert crm.rows("SELECT id, total FROM filing_headers ORDER BY 1") == totals
    assert crm.rows("SELECT filing_id, metric FROM filing_scores ORDER BY 1, 2") == metrics
    assert crm.rows("SELECT id FROM filings WHERE pending = 1") == []


def test_a_transform_is_tested_on_plain_frames():
    def figures(*pairs):
        return [{"metric": metric, "amount": amount} for metric, amount in pairs]

    filings = pl.DataFrame(
        [
            {"id": 1, "figures": figures(("revenue", 50), ("assets", 25), ("revenue", 25))},
            {"id": 2, "figures": figures()},
            {"id": 3, "figures": figures(("assets", 0))},
        ]
    )
    assert score(filings).to_dicts() == [
        {"id": 1, "metric": "revenue", "score": 0.75, "total": 100},
        {"id": 1, "metric": "assets", "score": 0.25, "total": 100},
        {"id": 3, "metric": "assets", "score": None, "total": 0},
    ]
