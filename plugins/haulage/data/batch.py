"""A frame of rows, with their types, their origin, and the rows that were set aside so far."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import polars as pl

from haulage.data.checked import Checked
from haulage.data.schema import Schema

ROW = "__haulage_row"
"""Which row of the page that was read each row came from."""

REJECTS = pl.Schema({ROW: pl.UInt32(), "field": pl.String(), "reason": pl.String(), "detail": pl.String()})
"""A report groups by `reason`, so it holds no values. `detail` is about one row, and may be null."""


@cache
def no_rejects() -> pl.DataFrame:
    return pl.DataFrame(schema=REJECTS)


def rejects_for(
    rows: pl.DataFrame, name: str | pl.Series, reason: str | pl.Series, detail: str | pl.Series | None = None
) -> pl.DataFrame:
    """A reject for each of `rows`, except where `reason` is a series and null."""
    about = {"field": name, "reason": reason, "detail": detail}
    described = rows.select(ROW).with_columns(
        pl.lit(text).cast(pl.String).alias(n) for n, text in about.items()
    )
    return described.drop_nulls("reason")


def all_rejects(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One reject for each source row: the first."""
    if not (found := [part for part in parts if part.height]):
        return no_rejects()
    return pl.concat(found).unique(ROW, keep="first", maintain_order=True)


def failures_in(rows: pl.DataFrame, columns: Mapping[str, Checked]) -> pl.DataFrame:
    return all_rejects(
        rejects_for(rows, name, c.reasons) for name, c in columns.items() if c.reasons is not None
    )


def without(rows: pl.DataFrame, unwanted: pl.DataFrame) -> pl.DataFrame:
    """The rows that do not come from the same source row as one of `unwanted`."""
    return rows.filter(~rows[ROW].is_in(unwanted[ROW].implode())) if unwanted.height else rows


@dataclass(frozen=True)
class Batch:
    frame: pl.DataFrame
    """The schema's columns and ROW."""
    schema: Schema
    rejects: pl.DataFrame = field(default_factory=no_rejects)

    @classmethod
    def numbered(cls, frame: pl.DataFrame, schema: Schema) -> "Batch":
        return cls(frame.with_row_index(ROW), schema)

    def rejecting(self, *rejects: pl.DataFrame) -> "Batch":
        """Without everything that came from these source rows."""
        if not any(part.height for part in rejects):
            return self
        known = all_rejects([self.rejects, *rejects])
        return replace(self, frame=without(self.frame, known), rejects=known)

    def with_checked(self, columns: Mapping[str, Checked]) -> "Batch":
        """With these columns added or replaced, less the rows in which one has failed."""
        named = {name: checked.values.alias(name) for name, checked in columns.items()}
        frame = pl.DataFrame(list((self.frame.to_dict() | named).values()))
        return replace(self, frame=frame).rejecting(failures_in(self.frame, columns))

    def rejecting_where(self, wrong: pl.Series, name: str, reason: str) -> "Batch":
        return self.rejecting(rejects_for(self.frame.filter(wrong), name, reason)) if wrong.any() else self
