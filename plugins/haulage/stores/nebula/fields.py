"""NebulaGraph's types: which to create, which values each holds exactly, and how to write and read them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from haulage.data.convert import settled
from haulage.data.schema import Column, Kind
from haulage.stores.nebula.ngql import quoted

VID, SRC, DST, RANK = "_vid", "_src", "_dst", "_rank"

_LEAST = -(2**63)
_LAST_TIMESTAMP = 9_223_372_036
_SECONDS = "%Y-%m-%d %H:%M:%S"
_NUMBERS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.DECIMAL)
_MOMENTS = (Kind.DATE, Kind.DATETIME)
_TEXTS = (Kind.TEXT, Kind.BYTES, Kind.JSON)
_NOT_FINITE = {"inf": "1e999", "-inf": "-1e999", "NaN": 'toFloat("NaN")'}

# For each type: the form that its values take, and what other than text converts to it.
_TYPES: dict[str, tuple[Column, tuple[Kind, ...]]] = {
    "bool": (Column("", Kind.BOOL), _NUMBERS),
    **{f"int{bits}": (Column("", Kind.INT, bits=bits), _NUMBERS) for bits in (8, 16, 32, 64)},
    "float": (Column("", Kind.FLOAT, bits=32), _NUMBERS),
    "double": (Column("", Kind.FLOAT), _NUMBERS),
    "string": (Column("", Kind.BYTES), tuple(Kind)),
    "fixed_string": (Column("", Kind.BYTES), tuple(Kind)),
    "date": (Column("", Kind.DATE), _MOMENTS),
    "datetime": (Column("", Kind.DATETIME, scale=6), _MOMENTS),
    "time": (Column("", Kind.TIME, scale=6), (Kind.TIME,)),
    "timestamp": (Column("", Kind.DATETIME, scale=0), (*_MOMENTS, Kind.INT)),
    # A job cannot write these two. They are read only to be kept.
    "duration": (Column("", Kind.TEXT), ()),
    "geography": (Column("", Kind.TEXT), ()),
}


def type_for(given: Column) -> str:
    """The type to create. Decimals, durations and JSON are strings, which alone hold them exactly."""
    match given.kind:
        case Kind.INT:
            return f"int{next((bits for bits in (8, 16, 32) if given.bits + given.unsigned <= bits), 64)}"
        case Kind.FLOAT:
            return "float" if given.bits == 32 else "double"
    return {Kind.BOOL: "bool", Kind.DATE: "date", Kind.DATETIME: "datetime"}.get(given.kind, "string")


@dataclass(frozen=True)
class Field:
    """A property, a vertex id or a rank."""

    name: str
    type: str
    """As DESCRIBE spells it, in lower case."""
    nullable: bool = True
    has_default: bool = False
    given: Column | None = None
    """What the job yields for it, if anything."""

    @property
    def base(self) -> str:
        return self.type.partition("(")[0]

    @property
    def max_bytes(self) -> int | None:
        found = re.fullmatch(r"fixed_string\((\d+)\)", self.type)
        return int(found[1]) if found else None

    @property
    def is_id(self) -> bool:
        return self.name in (VID, SRC, DST) and self.given is not None

    @property
    def suits(self) -> bool:
        """Whether any value of the job's could arrive, or for a field that it lacks, could be kept."""
        if self.base not in _TYPES:
            return False
        kinds = _TYPES[self.base][1]
        return self.given is None or (bool(kinds) and (self.given.loose or self.given.kind in kinds + _TEXTS))

    @property
    def column(self) -> Column:
        column, given = _TYPES[self.base][0], self.given and settled(self.given)
        if column.kind is Kind.BYTES and given:
            if self.is_id:
                column = Column("", Kind.TEXT)
            elif given.kind in (Kind.JSON, Kind.STRUCT, Kind.LIST):
                column = Column("", Kind.JSON)
            elif given.kind in (Kind.DECIMAL, Kind.TIME):
                # Still text, and `min` and `max` go by value.
                column = replace(given, ordering=None)
        elif self.base == "timestamp" and (given is None or given.kind is Kind.INT):
            column = Column("", Kind.INT)
        return replace(column, name=self.name, nullable=self.nullable)

    def faults(self, values: pl.Series) -> Iterator[tuple[pl.Series, str]]:
        """Which values of the column's type the server would cut or refuse, and why."""
        if self.max_bytes is not None:
            raw = values.cast(pl.Binary)
            holder = "a vertex id in this space" if self.is_id else self.type
            yield raw.bin.size() > self.max_bytes, f"is longer than the {self.max_bytes} bytes of {holder}"
            yield raw.bin.contains(b"\0"), f"holds a NUL character, at which {holder} ends"
        elif self.base == "float":
            yield values.is_infinite(), "is infinite, which only a double holds"
        elif self.base == "time":
            yield ~values.str.contains("^([01][0-9]|2[0-3]):"), "is not a time of day"
        elif self.base == "timestamp":
            outside = ~_seconds(values).is_between(0, _LAST_TIMESTAMP)
            yield outside, "is out of range for a timestamp (1970 to 2262)"
        elif self.name == RANK:
            yield values == _LEAST, f"is below the least rank, {_LEAST + 1}"

    def literals(self, values: pl.Series) -> pl.Series:
        text = self._spelt(values)
        return text.fill_null(b"NULL" if text.dtype == pl.Binary else "NULL")

    def _spelt(self, values: pl.Series) -> pl.Series:
        match self.base:
            case "string" | "fixed_string":
                return quoted(values)
            case "float" | "double":
                # The shortest spelling of the greatest 32-bit float is out of its range.
                return values.cast(pl.Float64).cast(pl.String).replace(_NOT_FINITE)
            case "date":
                return "date(" + quoted(values) + ")"
            case "datetime" | "time":
                # Without an offset the server would read it in its own zone.
                return f"{self.base}(" + quoted(values + "+00:00") + ")"
            case "timestamp":
                return _seconds(values).cast(pl.String)
            case "geography":
                return "ST_GeogFromText(" + quoted(values) + ")"
            case "duration":
                return "duration({" + values + "})"
        digits = values.cast(pl.String)
        if self.is_id and values.min() == _LEAST:
            return digits.replace(str(_LEAST), f'toInteger("{_LEAST}")')
        return digits

    def reading(self, reference: str) -> str:
        """An expression whose JSON loses nothing. As a number, NaN fails the reply and -0.0 has no sign."""
        function = {"float": "toString", "double": "toString", "geography": "ST_ASText"}.get(self.base)
        return f"{function}({reference})" if function else reference

    def read(self, answers: Sequence[Any]) -> pl.Series:
        """The column from the values that `reading` gave."""
        column = self.column
        if self.base == "timestamp" and column.kind is Kind.DATETIME:
            seconds = pl.Series(self.name, answers, pl.Int64)
            return (seconds * 1000).cast(pl.Datetime("ms")).dt.to_string(_SECONDS)
        if column.kind in (Kind.BOOL, Kind.INT):
            return pl.Series(self.name, answers, column.dtype)
        text = _strings(answers, column.dtype == pl.Binary).alias(self.name)
        match self.base:
            case "float" | "double":
                return text.str.strip_suffix(".0").cast(pl.Float64).cast(column.dtype)
            case "date":
                return text.str.pad_start(10, "0")
            case "datetime":
                return text.str.head(-4).str.replace("T", " ", literal=True).str.pad_start(26, "0")
            case "time":
                return text.str.head(-4)
            case "duration":
                return _duration_entries(text)
        return text


def _seconds(values: pl.Series) -> pl.Series:
    if values.dtype != pl.String:
        return values
    return values.str.to_datetime(_SECONDS, time_unit="ms").dt.epoch("s")


def _strings(answers: Sequence[str | None], binary: bool) -> pl.Series:
    try:
        text = pl.Series(values=answers, dtype=pl.String)
    except UnicodeEncodeError:
        errors = "surrogateescape" if binary else "replace"
        text = pl.Series(values=[None if a is None else a.encode(errors=errors) for a in answers])
    return text.cast(pl.Binary if binary else pl.String)


def _duration_entries(text: pl.Series) -> pl.Series:
    """P14MT3.000005000S as the entries of the map that makes it. Negative microseconds print as 0000-5."""
    return text.str.replace(
        r"^P(-?\d+)MT(-?\d+)\.0*(-?\d+)000S$", "months: ${1}, seconds: ${2}, microseconds: ${3}"
    )
