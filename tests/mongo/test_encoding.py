"""Our column-wise encoder writes the bytes that PyMongo's writes."""

import json
from datetime import datetime, time
from decimal import Decimal

import bson
import polars as pl
import pytest
from bson import Decimal128
from hypothesis import given, settings
from hypothesis import strategies as st

from haulage.data.schema import Column, Kind
from haulage.stores.mongo import packing, unpacking
from haulage.stores.mongo.decoding import carried
from haulage.stores.mongo.encoding import encoded, prepared

INT64 = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([2**31 - 1, 2**31, -(2**31), -(2**31) - 1])
NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0*^"), min_size=1, max_size=5)
MOMENTS = st.datetimes().map(lambda moment: moment.replace(microsecond=moment.microsecond // 1000 * 1000))
JSON = st.recursive(
    st.none() | st.booleans() | INT64 | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)


def scalar(kind, values, as_row=lambda value: value, as_document=lambda value: value, **more):
    """A type, and its values in pairs: as a frame carries them, and as PyMongo takes them."""
    return Column("v", kind, **more), values.map(lambda value: (as_row(value), as_document(value)))


def decimals(scale):
    numbers = st.integers(1 - 10**34, 10**34 - 1).map(lambda digits: Decimal(f"{digits}E-{scale}"))
    return scalar(Kind.DECIMAL, numbers, "{:f}".format, Decimal128, scale=scale)


KEY_TYPES = st.integers(0, 30).map(decimals) | st.sampled_from(
    [
        scalar(Kind.BOOL, st.booleans()),
        scalar(Kind.INT, INT64),
        scalar(
            Kind.INT,
            st.integers(0, 2**64 - 1),
            int,
            lambda n: n if n < 2**63 else Decimal128(str(n)),
            unsigned=True,
        ),
        scalar(Kind.FLOAT, st.floats(allow_nan=False)),
        scalar(Kind.TEXT, st.text()),
        scalar(Kind.BYTES, st.binary()),
        scalar(Kind.DATE, st.dates(), str, lambda day: datetime.combine(day, time())),
        scalar(Kind.DATETIME, MOMENTS, lambda moment: moment.isoformat(" ", "milliseconds"), scale=3),
    ]
)


def or_null(pairs):
    return st.just((None, None)) | pairs


def listed(element):
    column, pairs = element
    lists = st.lists(or_null(pairs), max_size=12).map(
        lambda items: ([a for a, _ in items], [b for _, b in items])
    )
    return Column("v", Kind.LIST, children=(column,)), lists


def nested(fields):
    children = tuple(column.named(name) for name, (column, _) in fields.items())
    structs = st.tuples(*(or_null(pairs) for _, pairs in fields.values())).map(
        lambda items: tuple(dict(zip(fields, side, strict=True)) for side in zip(*items, strict=True))
    )
    return Column("v", Kind.STRUCT, children=children), structs


TYPES = st.recursive(
    KEY_TYPES | st.just(scalar(Kind.JSON, JSON, json.dumps)),
    lambda inner: inner.map(listed) | st.dictionaries(NAMES, inner, min_size=1, max_size=3).map(nested),
    max_leaves=4,
)


def documents(values, column, lossy=False):
    done = prepared(values, column, lossy)
    raw = packing.documents({"v": encoded(done.values, column)}).payloads.to_pylist()
    return raw, done.reasons


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(TYPES, st.data())
def test_any_column_is_encoded_as_pymongo_would(typed, data):
    column, pairs = typed
    rows = data.draw(st.lists(or_null(pairs), max_size=6))
    start = data.draw(st.integers(0, len(rows)))
    values = pl.Series([row for row, _ in rows], dtype=column.dtype)[start:]

    assert documents(values, column) == ([bson.encode({"v": value}) for _, value in rows[start:]], None)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(KEY_TYPES, st.data())
def test_a_key_reads_back_as_it_was(typed, data):
    column, pairs = typed
    row, value = data.draw(pairs)

    assert carried(bson.decode(bson.encode({"v": value}))["v"], column) == row


@pytest.mark.parametrize(
    ("text", "lossy", "arrives"),
    [
        ("123456.500000000000000000000000000000", False, "123456.5"),
        ("-1" + "0" * 64, False, "-1E64"),
        ("0." + "0" * 40 + "7", False, "7E-41"),
        ("1" * 35, False, None),
        ("0." + "6" * 35, True, "0." + "6" * 33 + "7"),
    ],
)
def test_a_long_decimal_arrives_if_34_digits_hold_it(text, lossy, arrives):
    (raw,), reasons = documents(pl.Series([text]), Column("v", Kind.DECIMAL), lossy)

    if arrives is None:
        assert "34 digits" in reasons[0]
    else:
        assert (bson.decode(raw)["v"].to_decimal(), reasons) == (Decimal(arrives), None)


def test_documents_split_and_stream_at_their_own_edges():
    raw = [bson.encode({"n": "x" * n}) for n in range(120)]
    array = bson.encode({str(n): bson.decode(document) for n, document in enumerate(raw)})

    assert unpacking.split(array).to_list() == raw
    pieces = list(packing.streams(unpacking.split(array), most_bytes=100, most_parts=3))
    assert b"".join(piece for _, piece in pieces) == b"".join(raw)
    assert all(piece.startswith(raw[first]) for first, piece in pieces)
    assert all(len(piece) <= 100 or piece == raw[first] for first, piece in pieces)
