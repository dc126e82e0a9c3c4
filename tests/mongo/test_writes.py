"""Writing into a collection that has documents, indexes and rules of its own."""

import json

import pytest
from bson import Decimal128, Int64, ObjectId

from tests.mongo.jobs import documents, job
from tests.support.outcomes import counts, refusal
from tests.support.tables import fill

PEOPLE = "id INTEGER PRIMARY KEY, email TEXT, age INTEGER"


def test_equal_values_are_unchanged_and_other_fields_stay(haulage, sqlite, mongo):
    fill(sqlite, PEOPLE, [(n, "a", 1) for n in range(1, 8)] + [(8, None, 1)])
    held = [
        {"_id": 1, "age": 1, "email": "a"},
        {"_id": Int64(2), "email": "a", "own": [1], "age": Int64(1)},
        {"_id": 3.0, "email": "a", "age": Decimal128("1.0")},
        {"_id": 4, "email": "a", "age": True, "own": 1},
        {"_id": 5, "email": "A", "age": 1},
        {"_id": 6, "email": "a", "age": "1"},
        {"_id": 7, "email": ["a"], "age": 1},
        {"_id": 8, "age": 1},
    ]
    mongo.db.c.insert_many(held)

    assert haulage.verify(job(sqlite, mongo)).code == 1
    assert counts(haulage.run(job(sqlite, mongo))) == {"unchanged": 3, "updated": 5}
    repaired = [document | {"email": "a" if document["_id"] < 8 else None, "age": 1} for document in held[3:]]
    assert documents(mongo) == held[:3] + repaired
    assert type(mongo.db.c.find_one(4)["age"]) is int
    assert haulage.verify(job(sqlite, mongo)).code == 0


def test_verify_names_a_missing_and_a_stray_document(haulage, sqlite, mongo):
    fill(sqlite, PEOPLE, [(n, "a", 1) for n in (1111, 2222, 4444)])
    counts(haulage.run(job(sqlite, mongo)))
    mongo.db.c.delete_one({"_id": 2222})
    mongo.db.c.insert_one({"_id": 3333})

    verified = haulage.verify(job(sqlite, mongo))

    assert (verified.code, "2222" in verified.output, "3333" in verified.output) == (1, True, True)
    assert counts(haulage.run(job(sqlite, mongo))) == {"inserted": 1, "unchanged": 2}


def test_another_key_needs_a_unique_index_and_no_null(haulage, sqlite, mongo):
    fill(sqlite, PEOPLE, [(1, "a", 1), (2, None, 1), (3, "c", 1)])
    by_email = job(sqlite, mongo, key=["email"], duplicates="error")
    theirs = mongo.db.c.insert_one({"email": "a", "age": 0}).inserted_id
    mongo.db.c.create_index("email", name="partial", unique=True, partialFilterExpression={"age": 1})

    assert 'createIndex({"email": 1}, {unique: true})' in refusal(haulage.run(by_email))
    mongo.db.c.create_index("email", unique=True)
    assert counts(haulage.run(by_email), code=1) == {"inserted": 1, "updated": 1, "rejected": 1}
    assert mongo.db.c.find_one(theirs) == {"_id": theirs, "email": "a", "age": 1, "id": 1}


def test_a_clash_on_another_unique_index_is_rejected(haulage, sqlite, mongo):
    fill(sqlite, PEOPLE, [(1, "taken", 1), (2, "taken", 1), (3, "free", 1)])
    mongo.db.c.create_index("email", unique=True)
    held = [{"_id": 2, "email": "old"}, {"_id": 9, "email": "taken"}]
    mongo.db.c.insert_many(held)

    outcome = haulage.run(job(sqlite, mongo))

    assert counts(outcome, code=1) == {"inserted": 1, "rejected": 2}
    assert "unique index (email)" in outcome.output
    assert documents(mongo) == [held[0], {"_id": 3, "email": "free", "age": 1}, held[1]]


@pytest.mark.parametrize(("index", "inserted"), [("email", 11), ("never_written", 1)])
def test_thousands_of_clashes_on_one_value_are_not_all_sent(haulage, sqlite, mongo, index, inserted):
    fill(sqlite, PEOPLE, [(n, None if n % 500 else str(n), 1) for n in range(5000)])
    mongo.db.c.create_index(index, unique=True)
    before = mongo.db.command("serverStatus")["opcounters"]["insert"]

    outcome = haulage.run(job(sqlite, mongo))

    assert counts(outcome, code=1) == {"inserted": inserted, "rejected": 5000 - inserted}
    assert mongo.db.command("serverStatus")["opcounters"]["insert"] - before < 500


def test_what_the_validator_refuses_is_rejected(haulage, sqlite, mongo):
    fill(sqlite, PEOPLE, [(n, "a", -1 if n in (5, 50) else 1) for n in range(100)])
    mongo.db.create_collection("c", validator={"$jsonSchema": {"properties": {"age": {"minimum": 0}}}})

    outcome = haulage.run(job(sqlite, mongo))

    assert counts(outcome, code=1) == {"inserted": 98, "rejected": 2}
    assert "validator" in outcome.output


def test_a_document_past_the_limit_is_rejected(haulage, sqlite, mongo):
    sizes = {1: 1, 2: 30_000_000, 3: 16_777_000, 4: 9_000_000}
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT", [(n, "x" * size) for n, size in sizes.items()])
    mongo.db.c.insert_one({"_id": 4, "own": "x" * 9_000_000})

    outcome = haulage.run(job(sqlite, mongo))

    assert counts(outcome, code=1) == {"inserted": 2, "rejected": 2}
    assert "16 MiB" in outcome.output
    assert mongo.db.c.distinct("_id", {"v": {"$exists": True}}) == [1, 3]


@pytest.mark.parametrize("name", ["a.b", "$set"])
def test_a_name_that_would_act_is_refused_until_it_is_renamed(haulage, sqlite, mongo, name):
    fill(sqlite, f'id INTEGER PRIMARY KEY, "{name}" TEXT', [(1, "a")])

    assert "Rename it in `select`" in refusal(haulage.run(job(sqlite, mongo)))
    counts(haulage.run(job(sqlite, mongo, select=[f'"{name}" AS "名 字"'])))
    assert documents(mongo) == [{"_id": 1, "名 字": "a"}]


def test_values_that_look_like_operators_stay_data(haulage, mysql, mongo):
    values = [{"$gt": 0}, {"a.b": {"$inc": {"c": 1}}}, {"$each": [1]}, "$other", {"$numberLong": "1"}]
    fill(
        mysql,
        "id VARCHAR(9) PRIMARY KEY, v JSON",
        [(f"${n}", json.dumps(v)) for n, v in enumerate(values * 2)],
    )
    mongo.db.c.insert_many({"_id": f"${n}", "v": 0} for n in range(5))

    assert counts(haulage.run(job(mysql, mongo))) == {"inserted": 5, "updated": 5}
    assert [document["v"] for document in documents(mongo)] == values * 2


def test_json_that_mongodb_cannot_hold_is_rejected_alone(haulage, mysql, mongo):
    fill(mysql, "id INT PRIMARY KEY, v JSON", [(1, "1"), (2, '{"a\\u0000": 1}'), (3, "3")])

    assert counts(haulage.run(job(mysql, mongo)), code=1) == {"inserted": 2, "rejected": 1}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"capped": True, "size": 4096}, "capped"),
        ({"viewOn": "other"}, "view"),
        ({"timeseries": {"timeField": "t"}}, "timeseries"),
    ],
)
def test_only_an_ordinary_collection_is_a_target(haulage, sqlite, mongo, options, says):
    fill(sqlite, PEOPLE, [(1, "a", 1)])
    mongo.db.create_collection("c", **options)

    assert says in refusal(haulage.run(job(sqlite, mongo)))


def test_keys_that_the_collation_holds_equal_fail_the_run(haulage, sqlite, mongo):
    fill(sqlite, "name TEXT PRIMARY KEY, v INTEGER", [("Acme", 1), ("acme", 2), ("other", 3)])
    mongo.db.create_collection("c", collation={"locale": "en", "strength": 2})

    outcome = haulage.run(job(sqlite, mongo, "mirror"))

    assert (outcome.code, "Acme" in outcome.output, "acme" in outcome.output) == (1, True, True)
    assert documents(mongo) == [{"_id": "Acme", "v": 1}, {"_id": "other", "v": 3}]


def test_a_respelt_key_is_updated(haulage, sqlite, mongo):
    fill(sqlite, "name TEXT PRIMARY KEY, v INTEGER", [("acme", 2)])
    mongo.db.c.create_index("name", unique=True, collation={"locale": "en", "strength": 2})
    mongo.db.c.insert_one({"_id": 1, "name": "Acme", "v": 1})

    counts(haulage.run(job(sqlite, mongo, "mirror", key=["name"])))

    assert documents(mongo) == [{"_id": 1, "name": "acme", "v": 2}]


def test_a_mirror_deletes_beyond_both_ends_but_not_other_peoples_documents(haulage, sqlite, mongo):
    fill(sqlite, PEOPLE, [(n, "a", 1) for n in range(10, 100, 2)])
    others = ["text", ObjectId()]
    mongo.db.c.insert_many({"_id": key} for key in [-5, 11, 2**40, *others])

    outcome = haulage.run(job(sqlite, mongo, "mirror") | {"partitions": 3})

    assert counts(outcome) == {"inserted": 45, "deleted": 3}
    assert [document["_id"] for document in documents(mongo)] == [*range(10, 100, 2), *others]


def with_tags(rows):
    return rows.with_columns(tag=rows["tags"].str.split(",")).explode("tag")


def test_children_that_a_row_no_longer_yields_are_deleted(haulage, sqlite, mongo):
    fill(sqlite, "id INTEGER PRIMARY KEY, tags TEXT", [(1, "a,b"), (2, "a,c")])
    children = job(sqlite, mongo, select=["id AS post", "tag"], key=["tag", "post"], children_of=["post"])
    children["transform"] = f"{__name__}:with_tags"
    counts(haulage.run(children))
    mongo.db.c.insert_one({"post": 3, "tag": "a"})
    sqlite.run("UPDATE t SET tags = 'b,d' WHERE id = 1")

    assert counts(haulage.run(children)) == {"inserted": 1, "unchanged": 3, "deleted": 1}
    pairs = sorted((document["post"], document["tag"]) for document in documents(mongo))
    assert pairs == [(1, "b"), (1, "d"), (2, "a"), (2, "c"), (3, "a")]
    assert mongo.db.c.index_information()["post_1_tag_1"]["unique"]
