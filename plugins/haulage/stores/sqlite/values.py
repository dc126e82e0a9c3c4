"""SQLite's declared types as ours, and its values, of which a column may hold any kind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
_TYPED_TEXT = Column("", Kind.TEXT, loose=True)


class NotText(bytes):
    """Stored as text, but not in UTF-8."""


@dataclass(frozen=True)
class SQLiteColumn(Definition):
    """`text` is the declared type."""

    default: str | None = None
    is_rowid: bool = False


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
    classes = set(sample) - {"null"}
    if "INT" in upper or word.startswith("BOOL") or classes == {"integer"}:
        return replace(common, kind=Kind.INT, ordering="number")
    if re.search("CHAR|CLOB|TEXT", upper):
        return common
    if "BLOB" in upper or classes == {"blob"}:
        return replace(common, kind=Kind.BYTES)
    if re.search("REAL|FLOA|DOUB", upper) or (classes and classes <= {"integer", "real"}):
        return replace(common, kind=Kind.FLOAT)
    return common


def is_declared(declared: str) -> bool:
    return bool(
        re.search("INT|CHAR|CLOB|TEXT|BLOB|REAL|FLOA|DOUB|BOOL|DEC|NUM|DATE|TIME|JSON", declared.upper())
    )


def typed(values: Sequence[Any], to: Column) -> Checked:
    """Each value in the column's type, exactly, or the reason why not."""
    carried_as_text = to.dtype == pl.String
    try:
        # Polars would round a large integer to a float.
        if to.kind is not Kind.FLOAT or int not in set(map(type, values)):
            given = pl.Series(values, dtype=to.dtype, strict=True)
            return convert(given, _TYPED_TEXT, to) if carried_as_text else Checked(given)
    except (TypeError, OverflowError):
        pass
    stored = pl.Series([type(value).__name__ for value in values])
    if to.kind is Kind.BYTES:
        raw = [value.encode() if isinstance(value, str) else value for value in values]
        given = pl.Series(
            [bytes(value) if isinstance(value, bytes) else None for value in raw], dtype=pl.Binary
        )
        return Checked(given).unless(stored.is_in(["int", "float"]), "holds a number in a BLOB column")
    text = pl.Series(
        [None if value is None or isinstance(value, bytes) else str(value) for value in values],
        dtype=pl.String,
    )
    done = Checked(text).unless(stored == "NotText", "is not UTF-8 text")
    done = done.unless(stored == "bytes", f"holds a blob in a column of type {to.kind}")
    if not carried_as_text and not to.unsigned:
        done = done.unless(stored == "str", f"holds text in a column of type {to.kind}")
    if to.kind is Kind.INT:
        # SQLite keeps a whole number as a float only if no integer can hold it.
        done = done.unless(stored == "float", "holds a float in a column of type integer")
    done = done.then(lambda values: convert(values, _TYPED_TEXT, to))
    return (
        done
        if done.reasons is None
        else done.map(lambda values: values.set(done.reasons.is_not_null(), None))
    )  # type: ignore[union-attr]


def parameters(values: pl.Series) -> list[Any]:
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
