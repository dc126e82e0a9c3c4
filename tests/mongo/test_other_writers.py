"""Another program writes between our read and our write."""

import pytest

from haulage.stores.mongo.target import MongoTarget
from tests.mongo.jobs import documents, job
from tests.support.outcomes import counts
from tests.support.tables import fill

MERGE = {"merge": {"names": "union", "low": "min", "high": "max", "first": "keep", "seen": "touch"}}
ROW = {"id": 1, "names": ["a", "b"], "low": 5, "high": 5, "first": "ours", "seen": "ours"}


def finish(target, rows, difference):
    """As the engine does: write, read back, and write once more."""
    assert target.write(difference).is_empty()
    assert target.write(target.compare(rows)).is_empty()
    assert not target.compare(rows)


def test_a_key_that_they_insert_first_becomes_an_update(mongo, open_target):
    target, rows = open_target(mongo.settings, [ROW, ROW | {"id": 2}], spec=MERGE)
    difference = target.pending(rows)
    mongo.db.c.insert_one({"_id": 1, "names": ["b", "z"], "low": 1, "high": 1, "first": "theirs", "own": 1})

    finish(target, rows, difference)

    assert mongo.db.c.count_documents({}) == 2
    assert mongo.db.c.find_one(1) == {
        "_id": 1, "names": ["b", "z", "a"], "low": 1, "high": 5, "first": "theirs", "seen": "ours", "own": 1
    }  # fmt: skip


@pytest.mark.parametrize(
    "held", [{}, {"names": None, "low": None, "high": None}, {"names": [], "low": 9, "high": 0}]
)
def test_what_they_merge_meanwhile_survives(mongo, open_target, held):
    mongo.db.c.insert_one({"_id": 1} | held)
    target, rows = open_target(mongo.settings, [ROW], spec=MERGE)
    difference = target.pending(rows)
    mongo.db.c.update_one({"_id": 1}, {"$set": {"names": ["z"], "low": 2, "high": 8}})

    finish(target, rows, difference)

    assert mongo.db.c.find_one() == {"_id": 1, "names": ["z", "a", "b"], "low": 2, "high": 8, "seen": "ours"}


def test_the_same_row_from_another_attempt_is_no_clash_on_a_second_index(mongo, open_target):
    mongo.db.c.create_index("email", unique=True)
    mongo.db.c.create_index("id", unique=True)
    target, rows = open_target(mongo.settings, [{"id": 1, "email": "a"}], spec={"key": ["id"]})
    difference = target.pending(rows)
    mongo.db.c.insert_one({"id": 1, "email": "a"})

    finish(target, rows, difference)

    assert mongo.db.c.count_documents({}) == 1


def test_their_document_stays_even_if_they_always_win(haulage, sqlite, mongo, monkeypatch):
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT", [(1, "ours"), (2, "ours")])
    compare = MongoTarget.compare

    def overtaken(*arguments):
        if mongo.db.c.find_one(1):
            mongo.db.c.update_one({"_id": 1}, {"$set": {"v": "theirs", "own": 1}})
        return compare(*arguments)

    monkeypatch.setattr(MongoTarget, "compare", overtaken)

    assert counts(haulage.run(job(sqlite, mongo)), code=1) == {"inserted": 1, "rejected": 1}
    assert documents(mongo) == [{"_id": 1, "v": "theirs", "own": 1}, {"_id": 2, "v": "ours"}]
