"""The reverse of `packing`: a column of documents as a column for each field, with nothing decoded."""

import struct
from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from haulage.stores.mongo.packing import Places, Type, Values, as_arrow, contents, sliced

# A payload's size, by type: a fixed part, and for some the number in its first four bytes.
_SIZES = {1: 8, 2: 4, 5: 5, 7: 12, 8: 1, 9: 8, 12: 16, 13: 4, 14: 4, 16: 4, 17: 8, 18: 8, 19: 16}
_FIXED = np.array([_SIZES.get(kind, 0) for kind in range(256)])
_STATED = np.isin(np.arange(256), [2, 3, 4, 5, 12, 13, 14, 15])


def split(array: bytes | memoryview) -> pl.Series:
    """The documents in an array. Only each one's size tells where the next begins."""
    size_at, at, end = struct.Struct("<i").unpack_from, 4, len(array) - 1
    starts: list[int] = []
    head = 2  # A type, then the element's number, then a zero.
    while at < end:
        head += 1
        for _ in range(len(starts), 10 ** (head - 2)):
            at += head
            starts.append(at)
            at += size_at(array, at)[0]
            if at == end:
                break
    first = np.array(starts, np.int64)
    return pl.Series(_with_gaps(array, first, first + _int32_at(array, first))).gather_every(2)


def fields(documents: pl.Series, names: Sequence[str]) -> dict[str, Values]:
    """Takes the first element of every document, then the second, and so on."""
    buffer, bounds = contents(as_arrow(documents))
    data, wanted = (
        np.frombuffer(buffer, np.uint8),
        pa.array([name.encode() for name in names], pa.large_binary()),
    )
    # One more row takes the fields that nobody asked for.
    types = np.zeros((len(names) + 1, len(documents)), np.uint8)
    starts, ends = np.tile(bounds[:-1], (2, len(names) + 1, 1))
    which, at = np.arange(len(documents)), bounds[:-1] + 4
    while (more := data[at] != 0).any():
        which, at = which[more], at[more]
        kinds, start = data[at], _past_zero(buffer, at)
        end = start + _FIXED[kinds] + _STATED[kinds] * _int32_at(buffer, start)
        if (patterns := kinds == Type.REGEX).any():
            end[patterns] = _past_zero(buffer, _past_zero(buffer, start[patterns]))
        named = pc.index_in(_cut(buffer, at + 1, start - 1), wanted).fill_null(len(names)).to_numpy()
        types[named, which], starts[named, which], ends[named, which], at = kinds, start, end, end
    return {name: Values(types[n], _cut(buffer, starts[n], ends[n])) for n, name in enumerate(names)}


def _cut(data: pa.Buffer, starts: Places, ends: Places) -> pa.LargeBinaryArray:
    return _with_gaps(data, starts, ends).take(2 * np.arange(len(starts)))


def _with_gaps(data: bytes | pa.Buffer, starts: Places, ends: Places) -> pa.LargeBinaryArray:
    """These pieces, which must be in order, and what lies between each two."""
    return sliced(data, np.column_stack([starts, ends]).ravel() if len(starts) else np.zeros(1, np.int64))


def _past_zero(data: pa.Buffer, starts: Places) -> Places:
    found: Places = pc.find_substring(sliced(data, np.append(starts, len(data))), b"\0").to_numpy()
    return starts + found + 1


def _int32_at(data: bytes | pa.Buffer, places: Places) -> Places:
    at_every_byte = np.ndarray(len(data) - 3, "<i4", data, strides=1)
    return at_every_byte[np.minimum(places, len(data) - 4)]
