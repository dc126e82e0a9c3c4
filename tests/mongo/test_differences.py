"""Comparing documents column by column agrees with decoding them."""

from datetime import datetime

import bson
import polars as pl
from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from hypothesis import given, settings
from hypothesis import strategies as st

from haulage.stores.mongo import packing, unpacking
from haulage.stores.mongo.decoding import decoded, meaning
from haulage.stores.mongo.updates import STATEMENT, Updates
from haulage.stores.protocol import Difference

OTHER_NAN = bson.decode(b"\x10\0\0\0\x01v\0\x01\0\0\0\0\0\xf8\xff\0")["v"]
# Few values, so that equal ones in other spellings meet.
OURS = [
    *(None, True, False, 0, 1, 2**40, 0.0, -0.0, 1.0, 1.5, float("nan"), float("inf"), "", "1", "a\0b", b"1"),
    *map(Decimal128, ["0", "1", "1.0", "1.5", "1.50", "2.50", "-1.50"]),
    *(
        datetime(2024, 1, 1),
        datetime(2024, 1, 2),
        [],
        [1],
        [1.0],
        [1, 2],
        {},
        {"a": 1, "b": 2},
        {"b": 2, "a": 1},
    ),
]
THEIRS = [
    *OURS,
    *(Int64(1), OTHER_NAN, Decimal128("NaN"), Binary(b"1", 2), Binary(b"1", 128), ObjectId(b"x" * 12)),
    *(Regex("a.", "im"), Regex(""), Code("f"), Code("f", {"a": 1}), Timestamp(1, 1), MinKey(), MaxKey()),
]
NAMES = ["a", "ab", "é"]
HELD = st.dictionaries(st.sampled_from([*NAMES, "other", ""]), st.sampled_from(THEIRS))
SEEDED = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def fields(documents, names):
    return unpacking.fields(pl.Series([bson.encode(each) for each in [{}, *documents]])[1:], names)


@SEEDED
@given(st.lists(HELD, min_size=1, max_size=8))
def test_fields_of_any_type_and_order_are_found_as_pymongo_wrote_them(documents):
    again = packing.documents(fields(documents, NAMES)).payloads.to_pylist()

    assert again == [bson.encode({name: each[name] for name in NAMES if name in each}) for each in documents]


def test_a_field_is_set_exactly_if_it_means_something_else():
    pairs = [({"v": new}, old) for new in OURS for old in [{}, *({"v": value} for value in THEIRS)]]
    ours = fields([new for new, _ in pairs], ["v"])
    held = fields([{"_id": at, **old} for at, (_, old) in enumerate(pairs)], ["_id", "v"])

    needed = Updates({"v": "replace"}, ["_id"], {}).needed(ours, held)

    for at, (field, statement) in enumerate(needed[Difference.FIELD, STATEMENT].rows()):
        new, old = (decoded(bson.encode(side)) for side in pairs[at])
        assert field == (None if meaning(new) == meaning(old) else "v"), pairs[at]
        if field:
            assert statement == bson.encode({"q": {"_id": at}, "collation": {}, "u": {"$set": new}})


def test_only_the_fields_that_differ_in_a_document_are_set():
    ours = fields([{"a": 1, "b": 1}] * 4, ["a", "b"])
    held = [{"_id": 0, "a": 1, "b": 1.0}, {"_id": 1, "b": 1}, {"b": 2, "a": 1, "_id": 2}, {"_id": {"$gt": 0}}]

    needed = Updates({"a": "replace", "b": "replace"}, ["_id"], {}).needed(
        ours, fields(held, ["_id", "a", "b"])
    )

    assert needed[Difference.FIELD].to_list() == [None, "a", "b", "a"]
    assert [(each["q"]["_id"], each["u"]) for each in map(decoded, needed[STATEMENT][1:])] == [
        (1, {"$set": {"a": 1}}),
        (2, {"$set": {"b": 1}}),
        ({"$eq": {"$gt": 0}}, {"$set": {"a": 1, "b": 1}}),
    ]
