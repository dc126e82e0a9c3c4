"""BSON's framing, for a whole column of values at a time: https://bsonspec.org/spec.html"""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_BINARY = pa.large_binary()
_NOTHING, _END = pa.scalar(b"", _BINARY), pa.scalar(b"\0", _BINARY)


class Type(IntEnum):
    DOUBLE = 1
    STRING = 2
    DOCUMENT = 3
    ARRAY = 4
    BINARY = 5
    BOOLEAN = 8
    DATE = 9
    NULL = 10
    INT32 = 16
    INT64 = 18
    DECIMAL128 = 19


@dataclass(frozen=True)
class Values:
    """A BSON value for each row: its type, and the bytes that follow its name."""

    types: NDArray[np.uint8]
    payloads: pa.LargeBinaryArray

    @classmethod
    def of(cls, kind: Type, payloads: pa.LargeBinaryArray) -> "Values":
        return cls(np.full(len(payloads), kind, np.uint8), payloads)

    def null_where(self, given: pl.Series) -> "Values":
        if not given.has_nulls():
            return self
        nulls = given.is_null().to_numpy()
        types = np.where(nulls, Type.NULL, self.types).astype(np.uint8)
        return Values(types, pc.if_else(nulls, _NOTHING, self.payloads))


def packed(numbers: NDArray[Any], widths: NDArray[Any] | None = None) -> pa.LargeBinaryArray:
    """Each row's bytes as they lie in memory, or the first `widths` of them."""
    width = numbers.itemsize * (numbers.shape[1] if numbers.ndim > 1 else 1)
    raw = np.ascontiguousarray(numbers).view(np.uint8).reshape(-1, width)
    if widths is None:
        return _sliced(raw, np.arange(len(raw) + 1) * width)
    return _sliced(raw[np.arange(width) < widths[:, None]], _offsets(widths))


def strings(text: pl.Series) -> Values:
    raw = as_arrow(text.fill_null(""))
    return Values.of(Type.STRING, _joined(_int32(_sizes(raw) + 1), raw, _END))


def binaries(blobs: pl.Series) -> Values:
    raw = as_arrow(blobs.fill_null(b""))
    generic_subtype = _END
    return Values.of(Type.BINARY, _joined(_int32(_sizes(raw)), generic_subtype, raw))


def documents(fields: Mapping[str, Values]) -> Values:
    pieces = []
    for name, values in fields.items():
        heads = np.tile(np.frombuffer(f"?{name}\0".encode(), np.uint8), (len(values.types), 1))
        heads[:, 0] = values.types
        pieces += [packed(heads), values.payloads]
    return Values.of(Type.DOCUMENT, _framed(*pieces))


def arrays(elements: Values, lengths: NDArray[Any]) -> Values:
    """Arrays that take `lengths` of the elements each, in turn."""
    offsets = _offsets(lengths)
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    names = pa.array(places).cast(pa.large_string()).cast(_BINARY)
    members = _joined(packed(elements.types), names, _END, elements.payloads)
    data, starts = _contents(members)
    return Values.of(Type.ARRAY, _framed(_sliced(data, starts[offsets])))


def split(array: bytes) -> pl.Series:
    """The documents in an array. Only each one's size tells where the next begins."""
    size_at, at, end = struct.Struct("<i").unpack_from, 4, len(array) - 1
    bounds: list[int] = []
    while at < end:
        start = array.index(0, at) + 1
        at = start + size_at(array, start)[0]
        bounds += (start, at)
    return pl.Series(_sliced(array, np.array(bounds or [0], np.int64))).gather_every(2)


def streams(parts: pl.Series, most_bytes: int, most_parts: int) -> Iterator[tuple[int, bytes]]:
    """Documents one after another, in pieces, each with the place of its first document."""
    data, starts = _contents(as_arrow(parts))
    first = 0
    while first < len(parts):
        fitting = int(np.searchsorted(starts, starts[first] + most_bytes, "right")) - 1
        after = min(max(fitting, first + 1), first + most_parts)
        yield first, data[starts[first] : starts[after]].to_pybytes()
        first = after


def as_arrow(values: pl.Series) -> pa.LargeBinaryArray:
    return values.rechunk().to_arrow().cast(_BINARY)


def _framed(*pieces: pa.LargeBinaryArray) -> pa.LargeBinaryArray:
    return _joined(_int32(sum(map(_sizes, pieces), start=np.int64(5))), *pieces, _END)


def _joined(*pieces: pa.LargeBinaryArray | pa.Scalar) -> pa.LargeBinaryArray:
    return pc.binary_join_element_wise(*pieces, _NOTHING)


def _int32(numbers: NDArray[Any] | np.int64) -> pa.LargeBinaryArray:
    return packed(np.asarray(numbers, "<i4"))


def _sizes(array: pa.LargeBinaryArray) -> NDArray[np.int64]:
    return np.diff(_contents(array)[1])


def _offsets(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _sliced(data: object, offsets: NDArray[np.int64]) -> pa.LargeBinaryArray:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(_BINARY, len(offsets) - 1, buffers)


def _contents(array: pa.LargeBinaryArray) -> tuple[pa.Buffer, NDArray[np.int64]]:
    _, offsets, data = array.buffers()
    return data, np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
