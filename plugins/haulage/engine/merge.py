"""Makes one row of the rows that share a target key. Merging merged rows again gives the same result."""

from collections.abc import Sequence

import polars as pl

from haulage.data.batch import Batch, rejects_for
from haulage.data.keys import shown_keys
from haulage.data.schema import Schema
from haulage.job import TargetSpec
from haulage.stores.compare import rank

WEIGHT = "__haulage_rows"
"""How many rows a row stands for."""

UNION_ELEMENTS = 1_000_000
_VARIANTS = 100
_AT, _RANK, _VARIANT = "__haulage_at", "__haulage_rank_", "__haulage_variant"


def merge(rows: pl.DataFrame, schema: Schema, spec: TargetSpec, duplicates: str) -> pl.DataFrame:
    """`rows` have WEIGHT, and those of one key are in the order that decides. The result keeps their order.

    Under `error`, rows that disagree stay apart, for `finished` to reject.
    """
    key = list(schema.key)
    if rows[key].n_unique() == rows.height:
        return rows
    if duplicates != "error":
        return _collapse(rows, key, schema, spec, last=duplicates == "last")
    compared = [name for name in schema.names if spec.merge.get(name) not in ("union", "min", "max", "touch")]
    rows = _collapse(rows, compared, schema, spec, last=False)
    # Memory stays bounded if only the first ways of disagreeing are kept apart.
    variant = rows.select(pl.int_range(pl.len()).over(key).alias(_VARIANT)).to_series()
    if (variant > _VARIANTS).any():
        rows = _collapse(
            rows.with_columns(variant.clip(upper_bound=_VARIANTS)), [*key, _VARIANT], schema, spec, False
        )
    return rows.drop(_VARIANT, strict=False)


def _collapse(
    rows: pl.DataFrame, by: Sequence[str], schema: Schema, spec: TargetSpec, last: bool
) -> pl.DataFrame:
    extremes = spec.fields_with("min", "max")
    ranked = rows.with_row_index(_AT).with_columns(
        rank(rows[n], schema[n]).alias(_RANK + n) for n in extremes
    )
    groups = ranked.group_by(by, maintain_order=True).agg(
        pl.col(_AT).last() if last else pl.col(_AT).first(),
        pl.col(WEIGHT).sum(),
        *(pl.col(name).explode(empty_as_null=False, keep_nulls=False) for name in spec.fields_with("union")),
        *(
            pl.col(name).sort_by(_RANK + name, descending=spec.merge[name] == "max", nulls_last=True).first()
            for name in extremes
        ),
    )
    unions = (_as_sets(groups[name]) for name in spec.fields_with("union"))
    return rows[groups[_AT]].with_columns(groups[WEIGHT], *(groups[name] for name in extremes), *unions)


def _as_sets(lists: pl.Series) -> pl.Series:
    # Polars sorts each list on its own, and skips nulls: most lists have one element and need no sorting.
    several = pl.when(lists.list.len() > 1).then(lists).list.unique().list.sort()
    return pl.select(pl.coalesce(several.list.head(UNION_ELEMENTS + 1), lists)).to_series().alias(lists.name)


def finished(batch: Batch, spec: TargetSpec, conflict: str) -> Batch:
    """Merged rows, less those that could not be merged."""
    rows, key = batch.frame, list(batch.schema.key)
    if rows[key].n_unique() < rows.height:
        clashing = rows.filter(rows[key].is_duplicated())
        detail = pl.Series([f"the target key is {shown}" for shown in shown_keys(clashing, key)])
        batch = batch.rejecting(rejects_for(clashing, ", ".join(key), conflict, detail))
    for name in spec.fields_with("union"):
        too_many = batch.frame[name].list.len() > UNION_ELEMENTS
        batch = batch.rejecting_where(too_many, name, f"has more than {UNION_ELEMENTS:,} distinct elements")
    return batch
