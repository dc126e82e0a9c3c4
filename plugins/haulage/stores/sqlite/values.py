"""SQLite's declared types as ours, and its values, of which a column may hold any kind."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

import polars as pl

from haulage.data.checked import Checked
from haulage.data.convert import convert
from haulage.data.schema import Column, Definition, Kind

EXACT_DECIMAL = "DECIMAL_TEXT"
"""SQLite turns a DECIMAL into a float, and leaves alone a type with TEXT in its name."""
UNSIGNED = "UNSIGNED_BLOB"
"""Holds integers as they are, and those from 2^63 up as text."""

_LOOSE = {
    "DATETIME": Kind.DATETIME,
    "TIMESTAMP": Kind.DATETIME,
    "DATE": Kind.DATE,
    "TIME": Kind.TIME,
    "JSON": Kind.JSON,
}
_NUMBERS = {"integer", "real"}
_STORED_AS = {Kind.INT: int, Kind.FLOAT: float, Kind.BYTES: bytes}
_TYPED_TEXT = Column("", Kind.TEXT, loose=True)


class NotText(bytes):
    """Stored as text, but not in UTF-8."""


@dataclass(frozen=True)
class SQLiteColumn(Definition):
    """`text` is the declared type."""

    default: str | None = None
    is_rowid: bool = False
    collation: str = ""
    mixed: bool = False
    """Holds text and numbers. They travel as text, so text that reads as a number is rejected."""


def column(name: str, declared: str, sample: Sequence[str] = ()) -> Column:
    """`sample` holds the storage classes of some values, which decide where no type is declared."""
    upper = declared.upper()
    common = Column(name, Kind.TEXT, definition=SQLiteColumn(declared))
    word, digits, places = re.findall(r"(\w*)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+))?)?", upper)[0]
    if upper == UNSIGNED:
        return replace(common, kind=Kind.INT, unsigned=True)
    if word in (EXACT_DECIMAL, "DECIMAL", "NUMERIC", "NUMBER"):
        precision, scale = (int(digits), int(places or 0)) if digits else (None, None)
        return replace(common, kind=Kind.DECIMAL, loose=True, precision=precision, scale=scale)
    if word in _LOOSE:
        return replace(common, kind=_LOOSE[word], loose=True)
    classes = set(sample)
    if "INT" in upper or word.startswith("BOOL") or classes == {"integer"}:
        return replace(common, kind=Kind.INT, ordering="number")
    if re.search("CHAR|CLOB|TEXT", upper):
        return common
    if classes == {"blob"} or ("BLOB" in upper and ("blob" in classes or not classes)):
        return replace(common, kind=Kind.BYTES)
    if re.search("REAL|FLOA|DOUB", upper) or (classes and classes <= _NUMBERS):
        return replace(common, kind=Kind.FLOAT)
    return replace(common, definition=SQLiteColumn(declared, mixed=not classes or bool(classes & _NUMBERS)))


def definition_of(column: Column) -> SQLiteColumn:
    return column.definition if isinstance(column.definition, SQLiteColumn) else SQLiteColumn("")


def is_declared(declared: str) -> bool:
    """Whether the declared type says what a column holds. A BLOB column takes anything as it is."""
    words = f"INT|CHAR|CLOB|TEXT|REAL|FLOA|DOUB|BOOL|DEC|NUM|DATE|TIME|JSON|{UNSIGNED}"
    return bool(re.search(words, declared.upper()))


def typed(values: Sequence[Any], to: Column) -> Checked:
    """Each value in the column's type, exactly, or the reason why not."""
    mixed = definition_of(to).mixed
    if not mixed and set(map(type, values)) <= {_STORED_AS.get(to.kind, str), NoneType}:
        given = pl.Series(values, dtype=pl.Int64 if to.kind is Kind.INT else to.dtype)
        if given.dtype != pl.String:
            return convert(given, Column("", Kind.INT), to) if to.unsigned else Checked(given)
        return convert(given, _TYPED_TEXT, to)
    stored = pl.Series([type(value).__name__ for value in values], dtype=pl.String)
    if to.kind is Kind.BYTES:
        given = pl.Series([value if type(value) is bytes else None for value in values], dtype=pl.Binary)
        return Checked(given).unless(~stored.is_in(["bytes", "NoneType"]), "is no blob, unlike its column")
    text = pl.Series(
        [None if value is None or isinstance(value, bytes) else str(value) for value in values],
        dtype=pl.String,
    )
    done = Checked(text).unless(stored == "NotText", "is not UTF-8 text")
    done = done.unless(stored == "bytes", f"holds a blob in a column of type {to.kind}")
    if mixed:
        numeric = pl.Series(
            [type(value) is str and _unmixed(value) != value for value in values], dtype=pl.Boolean
        )
        done = done.unless(numeric, "is text that reads as a number, in a column that holds numbers too")
    elif to.kind is Kind.TEXT:
        done = done.unless(stored.is_in(["int", "float"]), "holds a number in a column of type text")
    if to.dtype != pl.String and not to.unsigned:
        done = done.unless(stored == "str", f"holds text in a column of type {to.kind}")
    if to.kind is Kind.INT:
        # SQLite keeps a whole number as a float only if no integer can hold it.
        done = done.unless(stored == "float", "holds a float in a column of type integer")
    done = done.then(lambda values: convert(values, _TYPED_TEXT, to))
    return Checked(done.good_or_null, done.reasons)


def _unmixed(text: str) -> str | int | float:
    """The number that prints as this text, if SQLite has one."""
    with suppress(ValueError):
        if str(whole := int(text)) == text and -(2**63) <= whole < 2**63:
            return whole
    with suppress(ValueError):
        if str(real := float(text)) == text != "nan":
            return real
    return text


def parameters(values: pl.Series, column: Column) -> list[Any]:
    if definition_of(column).mixed:
        return [value and _unmixed(value) for value in values]
    if values.dtype == pl.UInt64:
        return [str(value) if value and value >= 2**63 else value for value in values]
    return values.to_list()


def literals(values: pl.Series, column: Column) -> pl.Series:
    if values.dtype == pl.Binary:
        return "x'" + values.bin.encode("hex") + "'"
    if values.dtype == pl.String:
        return "('" + values.str.replace_many(["'", "\0"], ["''", "'||char(0)||'"]) + "')"
    text = values.cast(pl.String)
    if values.dtype == pl.UInt64:
        return text.zip_with((values < 2**63).fill_null(True), "'" + text + "'")
    return text.str.replace("inf", "9e999", literal=True)
