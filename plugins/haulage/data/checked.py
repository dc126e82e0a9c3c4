"""Values on their way through a conversion, with the reason why some of them cannot arrive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

NEEDS_LOSSY = "; list the field under `lossy` to allow the nearest value"


@dataclass(frozen=True)
class Checked:
    values: pl.Series
    reasons: pl.Series | None = None
    """Null for each good value. None when all are good, which costs nothing."""

    def unless(self, wrong: pl.Series, reason: str) -> "Checked":
        if not wrong.any():
            return self
        return self._with(pl.select(pl.when(wrong).then(pl.lit(reason))).to_series())

    def then(self, step: Callable[[pl.Series], "Checked"]) -> "Checked":
        after = step(self.values)
        return Checked(after.values, self.reasons)._with(after.reasons)

    def map(self, change: Callable[[pl.Series], pl.Series]) -> "Checked":
        return Checked(change(self.values), self.reasons)

    @property
    def good_or_null(self) -> pl.Series:
        return self.values if self.reasons is None else self.values.set(self.reasons.is_not_null(), None)

    def _with(self, later: pl.Series | None) -> "Checked":
        if self.reasons is None or later is None:
            return Checked(self.values, later if self.reasons is None else self.reasons)
        return Checked(self.values, self.reasons.fill_null(later))


def parsed(given: pl.Series, values: pl.Series, reason: str) -> Checked:
    """`values`, of which those that became null have failed."""
    if values.null_count() == given.null_count():
        return Checked(values)
    return Checked(values).unless(values.is_null() & given.is_not_null(), reason)


def patched(values: pl.Series, where: pl.Series, change: Callable[[str], str | None]) -> pl.Series:
    """Text with the few values that Polars cannot handle changed one by one."""
    if not where.any():
        return values
    at = where.arg_true()
    return values.clone().scatter(
        at, pl.Series([change(text) for text in values.gather(at)], dtype=pl.String)
    )


def within_lists(lists: pl.Series, step: Callable[[pl.Series], Checked]) -> Checked:
    """Applies `step` to the elements. A list fails with its first failing element."""
    array = lists.rechunk().to_arrow()
    ends = pc.cumulative_sum(pc.list_value_length(array).fill_null(0).cast(pa.int64()))
    offsets = pa.concat_arrays([pa.array([0], pa.int64()), ends])

    def regrouped(elements: pl.Series) -> pl.Series:
        flat = elements.rechunk().to_arrow()
        return pl.Series(lists.name, pa.LargeListArray.from_arrays(offsets, flat, mask=array.is_null()))

    done = step(pl.Series(array.flatten()))
    reasons = None if done.reasons is None else regrouped(done.reasons).list.drop_nulls().list.first()
    return Checked(regrouped(done.values), reasons)


def as_structs(structs: pl.Series, fields: Sequence[Checked]) -> Checked:
    """Structs of `fields`, null where `structs` is. A struct fails with its first failing field."""
    named = (part.values.alias(name) for name, part in zip(structs.struct.fields, fields, strict=True))
    values = pl.select(pl.when(structs.is_not_null()).then(pl.struct(named))).to_series()
    reasons = [part.reasons for part in fields if part.reasons is not None]
    return Checked(values, pl.select(pl.coalesce(reasons)).to_series() if reasons else None)
