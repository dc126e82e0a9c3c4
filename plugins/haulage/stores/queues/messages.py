"""Turns a page of messages into cells. Numbers keep their spelling, so no digit is lost on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import msgspec
import polars as pl

from haulage.data.batch import ROW, all_rejects, rejects_for
from haulage.data.checked import patched
from haulage.data.convert import utf8_text
from haulage.data.json_text import to_json
from haulage.data.schema import Column, Kind

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_STRING = msgspec.json.Decoder(str)
_TEXT = Column("", Kind.TEXT)
_NOT_AN_OBJECT = "is not a JSON object"


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame
    """A row for each field of each message: ROW, `name`, `value` as text, and the `type` that it has."""
    rejects: pl.DataFrame

    def plus(self, other: "Cells") -> "Cells":
        return Cells(pl.concat([self.frame, other.frame]), all_rejects([self.rejects, other.rejects]))


def json_cells(bodies: Sequence[bytes | None], rows: pl.Series) -> Cells:
    """Of messages that are JSON objects. `rows` numbers them."""
    objects: Sequence[dict[str, msgspec.Raw] | None]
    try:
        objects = list(map(_OBJECT.decode, bodies))  # type: ignore[arg-type]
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


def field_cells(entries: Sequence[Sequence[bytes]], rows: pl.Series) -> Cells:
    """Of messages that are a list of names and values, in turn."""
    frame = _pairs(entries, rows)
    frame = frame.with_columns(
        name=utf8_text(frame["name"]).values, value=utf8_text(frame["value"]).values, type=pl.lit("text")
    )
    garbled = frame.filter(pl.col("name").is_null() | pl.col("value").is_null())
    repeated = frame.filter(~pl.col(ROW).is_first_distinct().over("name"))
    rejects = [
        rejects_for(garbled, garbled["name"].fill_null(""), "is not UTF-8 text"),
        rejects_for(repeated, repeated["name"], "occurs twice in the message"),
    ]
    return Cells(frame, all_rejects(rejects))


def fields_as_text(entries: Sequence[Sequence[bytes]]) -> pl.Series:
    """Each list of names and values as a JSON object, for a reject to keep."""
    frame = _pairs(entries, pl.int_range(len(entries), dtype=pl.UInt32, eager=True))
    name, value = (to_json(as_text(frame[side]), _TEXT).values for side in ("name", "value"))
    members = frame.select(ROW, member=name + ": " + value).group_by(ROW, maintain_order=True)
    return "{" + members.agg(pl.col("member").str.join(", "))["member"] + "}"


def as_text(raw: pl.Series) -> pl.Series:
    """With each byte that is not UTF-8 spelt out, as \\xff."""
    try:
        return raw.cast(pl.String)
    except pl.exceptions.ComputeError:
        return pl.Series(
            [None if value is None else value.decode(errors="backslashreplace") for value in raw]
        )


def _pairs(entries: Sequence[Sequence[bytes]], rows: pl.Series) -> pl.DataFrame:
    flat = pl.Series(list(chain.from_iterable(entries)), dtype=pl.Binary)
    owners = _repeated(rows, list(map(len, entries))).gather_every(2)
    return pl.DataFrame({ROW: owners, "name": flat.gather_every(2), "value": flat.gather_every(2, 1)})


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
