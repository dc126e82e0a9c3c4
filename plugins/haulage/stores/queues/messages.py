"""Turns a page of messages into cells. Numbers keep their spelling, so no digit is lost on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import msgspec
import polars as pl

from haulage.data.batch import ROW, all_rejects, rejects_for
from haulage.data.checked import Checked, patched, within_lists
from haulage.data.convert import utf8_text

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_STRING = msgspec.json.Decoder(str)
_NOT_AN_OBJECT = "is not a JSON object"


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame
    """A row for each field of each message: ROW, `name`, `value` as text, and the `type` that it has."""
    rejects: pl.DataFrame

    def plus(self, other: "Cells") -> "Cells":
        return Cells(pl.concat([self.frame, other.frame]), all_rejects([self.rejects, other.rejects]))


def json_cells(messages: pl.Series, rows: pl.Series) -> Cells:
    """Of messages that are JSON objects. `rows` numbers them."""
    bodies = messages.to_list()
    objects: Sequence[dict[str, msgspec.Raw] | None]
    try:
        objects = list(map(_OBJECT.decode, bodies))
    except (TypeError, ValueError, RecursionError):
        objects = list(map(_object_or_none, bodies))
    broken = pl.Series([found is None for found in objects], dtype=pl.Boolean)
    good = [found for found in objects if found is not None]
    values = pl.Series(list(map(bytes, chain.from_iterable(map(dict.values, good)))), dtype=pl.Binary)
    raw = utf8_text(values).values
    quoted = raw.str.starts_with('"').fill_null(False)
    escaped = quoted & raw.str.contains("\\", literal=True)
    text = patched(raw.str.slice(1).str.head(-1).zip_with(quoted & ~escaped, raw), escaped, _unescaped)
    frame = pl.DataFrame(
        {
            ROW: _repeated(rows.filter(~broken), list(map(len, good))),
            "name": pl.Series(list(chain.from_iterable(good)), dtype=pl.String),
            "value": text.set((raw == "null").fill_null(False), None),
            "type": _types(raw),
        }
    )
    garbled = frame.filter(text.is_null())
    rejects = [
        rejects_for(rows.filter(broken).to_frame(ROW), "", _NOT_AN_OBJECT),
        rejects_for(garbled, garbled["name"], "is not UTF-8 text"),
    ]
    return Cells(frame, all_rejects(rejects))


def field_cells(entries: pl.Series, rows: pl.Series) -> Cells:
    """Of messages that are lists of names and values, in turn."""
    text = utf8_text(pl.Series(entries.rechunk().to_arrow().flatten())).values
    frame = pl.DataFrame(
        {
            ROW: _repeated(rows, (entries.list.len() // 2).to_list()),
            "name": text.gather_every(2),
            "value": text.gather_every(2, 1),
        }
    ).with_columns(type=pl.lit("text"))
    garbled = frame.filter(pl.col("name").is_null() | pl.col("value").is_null())
    return Cells(frame, rejects_for(garbled, garbled["name"].fill_null(""), "is not UTF-8 text"))


def fields_as_text(entries: pl.Series) -> pl.Series:
    """Each list of names and values as JSON, for a reject to keep."""
    texts = within_lists(entries, lambda flat: Checked(as_text(flat))).values
    return texts.alias("fields").to_frame().to_struct().struct.json_encode()


def as_text(raw: pl.Series) -> pl.Series:
    """With each byte that is not UTF-8 spelt out, as \\xff."""
    try:
        return raw.cast(pl.String)
    except pl.exceptions.ComputeError:
        return pl.Series(
            raw.name, [None if value is None else value.decode(errors="backslashreplace") for value in raw]
        )


def _repeated(rows: pl.Series, times: list[int]) -> pl.Series:
    return pl.Series(rows.to_numpy().repeat(times), dtype=pl.UInt32)


def _types(raw: pl.Series) -> pl.Series:
    """As `types` would name them. Null for a null."""
    value, first = pl.lit(raw), pl.lit(raw).str.head(1)
    by_first = {'"': "text", "{": "json", "[": "json", "t": "boolean", "f": "boolean", "n": None}
    number = (
        pl.when(value.str.contains("[.eE]"))
        .then(pl.lit("float"))
        .when(value.cast(pl.Int64, strict=False).is_null())
        .then(pl.lit("decimal"))
        .otherwise(pl.lit("integer"))
    )
    return pl.select(first.replace_strict(by_first, default=number, return_dtype=pl.String)).to_series()


def _object_or_none(body: bytes | None) -> dict[str, msgspec.Raw] | None:
    try:
        return _OBJECT.decode(body or b"")
    except (ValueError, RecursionError):
        return None


def _unescaped(quoted: str) -> str | None:
    try:
        return _STRING.decode(quoted)
    except ValueError:
        return None
