"""Finding, counting and listing keys among documents that are not ours."""

import polars as pl
import pytest
from bson import Decimal128, Int64, ObjectId

from haulage.data.keys import Span
from tests.support.outcomes import counts
from tests.support.tables import fill


def examined(mongo, action):
    mongo.db.command("profile", 2)
    action()
    mongo.db.command("profile", 0)
    return sum(
        max(op.get("keysExamined", 0), op.get("docsExamined", 0)) for op in mongo.db.system.profile.find()
    )


@pytest.mark.parametrize("spell", [int, "{:06}".format])
def test_the_cost_of_a_batch_follows_its_rows_and_not_the_range(mongo, open_target, spell):
    mongo.db.c.insert_many({"_id": spell(n), "v": 0} for n in range(20_000))
    target, rows = open_target(mongo.settings, [{"id": spell(n), "v": n % 2} for n in range(0, 21_000, 525)])

    assert examined(mongo, lambda: (target.compare(rows), target.absent(rows), target.count())) < 500
    difference = target.compare(rows)
    assert (difference.missing["id"].to_list(), difference.changed.height) == ([spell(20_475)], 19)
    assert target.absent(rows).equals(difference.missing)


def test_only_keys_of_our_type_are_listed(mongo, open_target):
    strays = [ObjectId(), "4", 4.5, True, None, {"id": 4}, Decimal128("1E30"), float("nan"), float("inf")]
    mongo.db.c.insert_many({"_id": key} for key in [1, Int64(2), 3.0, Decimal128("5.0"), *strays])
    target, rows = open_target(mongo.settings, {"id": range(1, 7)})

    assert sorted(pl.concat(target.keys())["id"]) == [1, 2, 3, 5]
    assert pl.concat(target.keys(Span(after=("1",), upto=("3",))))["id"].to_list() == [2, 3]
    assert target.absent(rows)["id"].to_list() == [4, 6]
    target.delete(rows)
    assert mongo.db.c.count_documents({}) == len(strays)


def test_a_composite_id_is_counted_and_listed_by_range(mongo, open_target):
    target, rows = open_target(
        mongo.settings, [{"a": a, "b": b} for a in (-1, 0, 2**40) for b in (-5, 7)], "ab"
    )
    target.write(target.pending(rows))
    mongo.db.c.insert_one({"_id": {"b": 7, "a": 0}})
    span = Span(after=("-1", "-5"), upto=(str(2**40), "-5"))

    assert target.count(span) == 4
    assert pl.concat(target.keys(span)).rows() == [(-1, 7), (0, -5), (0, 7), (2**40, -5)]
    assert target.count(Span(upto=("0",))) == 4
    assert pl.concat(target.keys()).height == 6


def test_a_composite_key_is_found_among_every_other_pair_of_its_values(mongo, open_target):
    mongo.db.c.create_index(["b", "a"], unique=True)
    mongo.db.c.insert_many({"b": str(b), "a": a} for a in range(30) for b in range(30))
    rows = [{"a": n, "b": str(n)} for n in range(31)]
    target, rows = open_target(mongo.settings, rows, "ab", spec={"key": ["a", "b"]})

    assert target.absent(rows)["a"].to_list() == target.compare(rows).missing["a"].to_list() == [30]
    target.delete(rows)
    assert mongo.db.c.count_documents({}) == 870


def test_a_reply_of_many_pages_is_read_to_its_end(mongo, open_target):
    target, rows = open_target(mongo.settings, [{"id": n, "v": "x" * 1_000_000} for n in range(40)])
    target.write(target.pending(rows))
    mongo.db.c.update_one({"_id": 39}, {"$set": {"v": ""}})

    difference = target.compare(rows)

    assert (difference.missing.height, difference.changed["id"].to_list()) == (0, [39])


def test_documents_in_another_field_order_are_compared_in_that_order_from_then_on(haulage, sqlite, mongo):
    fill(sqlite, "id INTEGER PRIMARY KEY, z TEXT, a INTEGER", [(n, f"z{n}", n) for n in range(6000)])
    mongo.db.c.insert_many({"_id": n, "own": n} for n in range(5000))
    job = {"source": {"conn": "sqlite", "table": "t"}, "target": {"conn": "mongo", "collection": "c"}}
    job["batch_rows"] = 1500

    assert counts(haulage.run(job)) == {"inserted": 1000, "updated": 5000}
    sqlite.run("UPDATE t SET a = -1 WHERE id % 1000 = 7")
    assert counts(haulage.run(job)) == {"updated": 6, "unchanged": 5994}
    assert mongo.db.c.find_one(4007) == {"_id": 4007, "own": 4007, "z": "z4007", "a": -1}


def test_a_key_of_another_number_type_is_found_although_its_neighbour_is_read_twice(mongo, open_target):
    mongo.db.c.insert_many({"_id": key, "v": 0} for key in [*range(20), Int64(20)])
    target, rows = open_target(mongo.settings, {"id": [0, 20], "v": [1, 1]})
    target.compare(rows[:1])  # After one tight range, the next is read without counting it first.

    difference = target.compare(rows)

    assert (difference.missing.height, difference.changed["id"].to_list()) == (0, [0, 20])
