"""BSON's framing, for a whole column of values at a time: https://bsonspec.org/spec.html"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from haulage.data.runs import runs

_BINARY = pa.large_binary()
_NOTHING, _END = pa.scalar(b"", _BINARY), pa.scalar(b"\0", _BINARY)

Mask = NDArray[np.bool_]
Places = NDArray[np.integer[Any]]


class Type(IntEnum):
    ABSENT = 0
    """Not BSON's: the document lacks this field."""
    DOUBLE = 1
    STRING = 2
    DOCUMENT = 3
    ARRAY = 4
    BINARY = 5
    BOOLEAN = 8
    DATE = 9
    NULL = 10
    REGEX = 11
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

    def __getitem__(self, places: Places) -> "Values":
        return Values(self.types[places], self.payloads.take(places))

    def blanked(self, where: Mask, kind: Type = Type.ABSENT) -> "Values":
        """With some values absent, or null."""
        if not where.any():
            return self
        return Values(np.where(where, np.uint8(kind), self.types), pc.if_else(where, _NOTHING, self.payloads))

    def or_else(self, other: "Values") -> "Values":
        return Values(
            np.where(self.present, self.types, other.types),
            pc.if_else(self.present, self.payloads, other.payloads),
        )

    @property
    def present(self) -> Mask:
        return self.types.astype(bool)

    def unlike(self, other: "Values") -> Mask:
        """Where the bytes differ, whatever they mean."""
        unequal: Mask = pc.not_equal(self.payloads, other.payloads).to_numpy(zero_copy_only=False)
        return unequal | np.not_equal(self.types, other.types)


def packed(numbers: NDArray[Any], widths: NDArray[Any] | None = None) -> pa.LargeBinaryArray:
    """Each row's bytes as they lie in memory, or the first `widths` of them."""
    width = numbers.itemsize * (numbers.shape[1] if numbers.ndim > 1 else 1)
    raw = np.ascontiguousarray(numbers).view(np.uint8).reshape(-1, width)
    if widths is None:
        return sliced(raw, np.arange(len(raw) + 1) * width)
    return sliced(raw[np.arange(width) < widths[:, None]], _offsets(widths))


def strings(text: pl.Series) -> Values:
    raw = as_arrow(text.fill_null(""))
    return Values.of(Type.STRING, _joined(_int32(_sizes(raw) + 1), raw, _END))


def binaries(blobs: pl.Series) -> Values:
    raw = as_arrow(blobs.fill_null(b""))
    generic_subtype = _END
    return Values.of(Type.BINARY, _joined(_int32(_sizes(raw)), generic_subtype, raw))


def documents(fields: Mapping[str, Values]) -> Values:
    pieces = (piece for name, values in fields.items() for piece in (_heads(name, values), values.payloads))
    return Values.of(Type.DOCUMENT, _framed(*pieces))


def _heads(name: str, values: Values) -> pa.LargeBinaryArray | pa.Scalar:
    """What comes before each payload: its type and its name."""
    types = values.types
    if len(types) and types[0] and (types == types[0]).all():
        return pa.scalar(bytes(types[:1]) + f"{name}\0".encode(), _BINARY)
    heads = np.tile(np.frombuffer(f"?{name}\0".encode(), np.uint8), (len(types), 1))
    heads[:, 0] = types
    return packed(heads, None if types.all() else values.present * heads.shape[1])


def arrays(elements: Values, lengths: NDArray[Any]) -> Values:
    """Arrays that take `lengths` of the elements each, in turn."""
    offsets = _offsets(lengths)
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    names = pa.array(places).cast(pa.large_string()).cast(_BINARY)
    members = _joined(packed(elements.types), names, _END, elements.payloads)
    data, starts = contents(members)
    return Values.of(Type.ARRAY, _framed(sliced(data, starts[offsets])))


def streams(parts: pl.Series, most_bytes: int, most_parts: int) -> Iterator[tuple[int, bytes]]:
    """Documents one after another, in pieces, each with the place of its first document."""
    for first, some in runs(parts, most_bytes, most_parts):
        data, bounds = contents(as_arrow(some))
        yield first, data[bounds[0] : bounds[-1]].to_pybytes()


def as_arrow(values: pl.Series) -> pa.LargeBinaryArray:
    return values.rechunk().to_arrow().cast(_BINARY)


def _framed(*pieces: pa.LargeBinaryArray | pa.Scalar) -> pa.LargeBinaryArray:
    sizes = (np.int64(len(p.as_py())) if isinstance(p, pa.Scalar) else _sizes(p) for p in pieces)
    return _joined(_int32(sum(sizes, start=np.int64(5))), *pieces, _END)


def _joined(*pieces: pa.LargeBinaryArray | pa.Scalar) -> pa.LargeBinaryArray:
    return pc.binary_join_element_wise(*pieces, _NOTHING)


def _int32(numbers: NDArray[Any] | np.int64) -> pa.LargeBinaryArray:
    return packed(np.asarray(numbers, "<i4"))


def _sizes(array: pa.LargeBinaryArray) -> NDArray[np.int64]:
    return np.diff(contents(array)[1])


def _offsets(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def sliced(data: object, offsets: Places) -> pa.LargeBinaryArray:
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(_BINARY, len(offsets) - 1, buffers)


def contents(array: pa.LargeBinaryArray) -> tuple[pa.Buffer, NDArray[np.int64]]:
    _, offsets, data = array.buffers()
    return data, np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
