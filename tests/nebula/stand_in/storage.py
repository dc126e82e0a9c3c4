"""Spaces, tags and edge types, and what the storage service does to a value, silent damage included."""

import math
import struct
import zlib
from dataclasses import dataclass, field

from tests.nebula.stand_in.syntax import EMPTY, EXECUTION, RefusedError, Typed

_GREATEST_FLOAT = 3.4028234663852886e38
_RANGES = {f"int{bits}": range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 32, 64)}
_RANGES["timestamp"] = range(9_223_372_037)
TYPES = {*_RANGES, "bool", "float", "double", "string", "date", "time", "datetime", "duration", "geography"}


def storage_error(text):
    return RefusedError(EXECUTION, f"Storage Error: {text}")


@dataclass
class Property:
    type: str
    nullable: bool = True
    default: object = EMPTY

    def stored(self, value):
        if value is None:
            if not self.nullable:
                raise storage_error("The not null field cannot be null.")
            return None
        if isinstance(value, Typed):
            if value.type == self.type:
                return value
        elif isinstance(value, str):
            if self.type == "string":
                return value
            if self.type.startswith("fixed_string"):
                cut = value.partition("\0")[0][: int(self.type[13:-1])]
                return cut.encode("latin-1").decode(errors="ignore").encode().decode("latin-1")
        elif self.type == "bool":
            return bool(value)
        elif self.type == "double":
            return float(value)
        elif self.type == "float":
            if abs(value) > _GREATEST_FLOAT:
                raise storage_error("Out of range value.")
            return struct.unpack("f", struct.pack("f", value))[0]
        elif self.type in _RANGES:
            whole = int(value + math.copysign(0.5, value)) if isinstance(value, float) else int(value)
            if whole not in _RANGES[self.type]:
                raise storage_error("Out of range value.")
            return whole
        raise storage_error("The data type does not meet the requirements. Use the correct type of data.")

    def unset(self):
        if self.default == EMPTY and not self.nullable:
            raise storage_error("The not null field doesn't have a default value.")
        return None if self.default == EMPTY else self.default


@dataclass
class Kind:
    """A tag or an edge type. A cached copy shares its rows."""

    word: str
    properties: dict
    indexes: tuple = ()
    rows: dict = field(default_factory=dict)
    far_ends: dict = field(default_factory=dict)
    """An edge is stored again with its destination."""


@dataclass
class Space:
    vid_type: str
    partitions: int
    kinds: dict = field(default_factory=dict)
    roles: dict = field(default_factory=dict)
    stats: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    elections: list = field(default_factory=lambda: [1])
    """The partitions that have no leader until the next read."""

    def need_leaders(self):
        if self.elections:
            raise storage_error(f"Not the leader of {self.elections.pop()}. Please retry later.")

    def takes(self, vid):
        return isinstance(vid, int if self.vid_type == "INT64" else str)

    def check_length(self, *vids):
        if any(isinstance(vid, str) and len(vid) > int(self.vid_type[13:-1]) for vid in vids):
            raise storage_error(
                "The VID must be a 64-bit integer or a string fitting space vertex id length limit."
            )

    def insert(self, kind, names, entries, overwrite):
        """A bad row takes all rows of its partition with it, and no others."""
        partitions, failure = {}, None
        for key, values in entries:
            ends = (
                [(key[0], kind.rows), (key[1], kind.far_ends)]
                if kind.word == "EDGE"
                else [(key[0], kind.rows)]
            )
            for vid, rows in ends:
                number = vid if isinstance(vid, int) else zlib.crc32(vid.encode("latin-1"))
                partitions.setdefault(number % self.partitions, []).append((rows, key, values))
        for writes in partitions.values():
            try:
                encoded = [self._encoded(kind, key, dict(zip(names, v, strict=True))) for _, key, v in writes]
            except RefusedError as error:
                failure = error
                continue
            for (rows, key, _), row in zip(writes, encoded, strict=True):
                if overwrite or key not in rows:
                    rows[key] = row
        if failure:
            raise failure

    def _encoded(self, kind, key, given):
        self.check_length(*key)
        return {
            name: held.stored(given[name]) if name in given else held.unset()
            for name, held in kind.properties.items()
        }
