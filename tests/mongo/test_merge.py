from concurrent.futures import ThreadPoolExecutor
from threading import Event

from bson import Decimal128

from tests.mongo.jobs import documents, job
from tests.support.outcomes import counts, refusal
from tests.support.tables import fill

FILES = "id INTEGER PRIMARY KEY, hash TEXT, name TEXT"


def by_hash(source, target):
    select = ["lower(hash) AS _id", "name AS names", "run_epoch AS ct"]
    return job(source, target, select=select, duplicates="last", merge={"names": "union", "ct": "touch"})


def test_union_adds_each_value_once_and_a_second_run_writes_nothing(haulage, sqlite, mongo):
    names = ["x", "y", "x", None]
    fill(sqlite, FILES, [(None, key, name) for key in "aBcde" for name in names] + [(None, "f", None)])
    held = [["y", "own"], "lone", None, ["y", "x"]]
    mongo.db.c.insert_many(
        {"_id": key, "names": value, "ct": 0} for key, value in zip("abcd", held, strict=True)
    )

    assert counts(haulage.run(by_hash(sqlite, mongo))) == {"inserted": 2, "updated": 3, "unchanged": 1}

    found = documents(mongo)
    expected = [["own", "x", "y"], ["lone", "x", "y"], ["x", "y"], ["x", "y"], ["x", "y"], []]
    assert [sorted(document["names"]) for document in found] == expected
    assert [document["_id"] for document in found if document["ct"] == 0] == ["d"]
    mongo.db.c.update_many({}, {"$set": {"ct": 1}})
    assert counts(haulage.run(by_hash(sqlite, mongo))) == {"unchanged": 6}
    assert mongo.db.c.distinct("ct") == [1]


def test_union_loses_nothing_to_a_busy_writer(haulage, sqlite, mongo):
    keys = [f"{n:02}" for n in range(50)]
    fill(sqlite, FILES, [(None, key, name) for key in keys for name in "xy"])
    done = Event()

    def add_names():
        added = []
        while not done.is_set():
            added.append((keys[len(added) % 50], len(added)))
            mongo.db.c.update_one({"_id": added[-1][0]}, {"$addToSet": {"names": added[-1][1]}}, upsert=True)
        return added

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(add_names)
        try:
            counts(haulage.run(by_hash(sqlite, mongo) | {"batch_rows": 5}))
        finally:
            done.set()

    found = {(document["_id"], name) for document in documents(mongo) for name in document["names"]}
    assert found == {*writer.result(), *((key, name) for key in keys for name in "xy")}


def test_min_max_and_keep_meet_what_the_document_holds(haulage, sqlite, mongo):
    fill(sqlite, "id INTEGER PRIMARY KEY, v INTEGER", [(1, 5), (2, 5), (3, 5), (4, None), (5, 5), (6, 5)])
    held = {1: 2.5, 2: Decimal128("9"), 3: None, 4: 7, 5: "text"}
    mongo.db.c.insert_many({"_id": key, "low": v, "high": v, "first": v} for key, v in held.items())
    rules = {"low": "min", "high": "max", "first": "keep"}

    outcome = haulage.run(job(sqlite, mongo, select=[f"v AS {name}" for name in rules], merge=rules))

    assert counts(outcome, code=1) == {"inserted": 1, "updated": 3, "unchanged": 1, "rejected": 1}
    assert "another type" in outcome.output
    assert [tuple(document.values())[1:] for document in documents(mongo)] == [
        (2.5, 5, 2.5),
        (5, held[2], held[2]),
        (5, 5, None),
        (7, 7, 7),
        ("text", "text", "text"),
        (5, 5, 5),
    ]


def test_min_of_what_mongodb_sorts_otherwise_is_refused(haulage, sqlite, mongo):
    fill(sqlite, "id INTEGER PRIMARY KEY, v BLOB", [(1, b"a")])

    assert "cannot merge by min" in refusal(haulage.run(job(sqlite, mongo, merge={"v": "min"})))


def test_union_tells_cases_apart_in_a_collection_that_does_not(haulage, sqlite, mongo):
    fill(sqlite, "id INTEGER PRIMARY KEY, names TEXT", [(1, "a")])
    mongo.db.create_collection("c", collation={"locale": "en", "strength": 2})
    mongo.db.c.insert_one({"_id": 1, "names": ["A"]})

    assert counts(haulage.run(job(sqlite, mongo, merge={"names": "union"}))) == {"updated": 1}
    assert documents(mongo) == [{"_id": 1, "names": ["A", "a"]}]
