"""Keys and key ranges as text, which is how plans, receipts and reports store them."""

from collections.abc import Sequence

import polars as pl
from pydantic import BaseModel, ConfigDict

from haulage.data.schema import Column, Kind

Key = tuple[str, ...]
"""A text for each key column; bytes are in hexadecimal."""


class Span(BaseModel):
    """The keys in (after, upto]. None is no bound."""

    model_config = ConfigDict(frozen=True)

    after: Key | None = None
    upto: Key | None = None
    part: str = ""
    """Which shard, file or queue partition, for a source that has several."""
    label: str = ""
    rows: int = 0
    """An estimate, for progress."""
    stamp: str = ""
    """What a file was like when the run was planned."""
    columns: tuple[tuple[str, str], ...] = ()
    """In the first range of a source with no schema of its own: the names and types that the plan found."""

    def between(self, after: Key | None, upto: Key | None) -> "Span":
        return Span(after=after, upto=upto, part=self.part)


def key_texts(rows: pl.DataFrame, names: Sequence[str]) -> list[pl.Series]:
    return [
        values.bin.encode("hex") if values.dtype == pl.Binary else values.cast(pl.String)
        for values in (rows[name] for name in names)
    ]


def keys_of(rows: pl.DataFrame, names: Sequence[str]) -> list[Key]:
    return pl.DataFrame(key_texts(rows, names)).rows()


def key_frame(keys: Sequence[Key], columns: Sequence[Column]) -> pl.DataFrame:
    """The reverse of `keys_of`."""

    def restored(texts: pl.Series, column: Column) -> pl.Series:
        if column.kind is Kind.BYTES:
            return texts.str.decode("hex")
        return texts == "true" if column.dtype == pl.Boolean else texts.cast(column.dtype)

    texts = pl.DataFrame(keys, {column.name: pl.String for column in columns}, orient="row")
    return pl.DataFrame([restored(texts[column.name], column) for column in columns])


def shown(key: Sequence[str | None]) -> str:
    """A key as people read it."""
    parts = ["NULL" if part is None else part for part in key]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def shown_keys(rows: pl.DataFrame, names: Sequence[str]) -> list[str]:
    return [shown(key) for key in keys_of(rows, names)]


def matching(rows: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """The rows that equal one of `keys` in its columns."""
    return rows.join(keys, on=keys.columns, how="semi", maintain_order="left")


def not_matching(rows: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    return rows.join(keys, on=keys.columns, how="anti", maintain_order="left")
