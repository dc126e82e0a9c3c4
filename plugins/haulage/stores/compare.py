"""The comparison that stores share: encoded rows against the target's rows, as two frames."""

import polars as pl

from haulage.data.json_text import joined_arrays, same_json
from haulage.data.native import to_native
from haulage.data.schema import Column, Kind, Schema
from haulage.stores.protocol import Difference, Shape

_AT = "__haulage_at"


def compare_frames(ours: pl.DataFrame, theirs: pl.DataFrame, schema: Schema, shape: Shape) -> Difference:
    """`theirs` has the schema's columns, and maybe other keys too.

    Changed rows hold what to write: our values, merged with the target's by each field's rule.
    """
    nothing = ours.clear().with_columns(pl.lit(None, pl.String).alias(Difference.FIELD))
    if theirs.is_empty():
        return Difference(ours, nothing)
    key, fields = list(schema.key), [column for column in schema if column.name not in schema.key]
    if ours.height == theirs.height and all(ours[name].equals(theirs[name]) for name in key):
        both, missing = ours, ours.clear()
    else:
        positions = ours[key].join(theirs[key].with_row_index(_AT), key, "left", maintain_order="left")[_AT]
        both, missing = ours.filter(positions.is_not_null()), ours.filter(positions.is_null())
        theirs = theirs[positions.drop_nulls()]

    differing = {}
    for column in fields:
        rule, old = shape.rule(column.name), theirs[column.name]
        if rule not in ("replace", "touch"):
            both = both.with_columns(_merged(both[column.name], old, column, rule).alias(column.name))
        if rule not in ("keep", "touch") and (differs := _differs(both[column.name], old, column)).any():
            differing[column.name] = pl.when(differs).then(pl.lit(column.name))
    if not differing:
        return Difference(missing, nothing)
    field = pl.select(pl.coalesce(differing.values()).alias(Difference.FIELD)).to_series()
    equal = frozenset(column.name for column in fields if shape.rule(column.name) != "touch") - set(differing)
    return Difference(missing, both.hstack([field]).filter(field.is_not_null()), equal)


def _differs(new: pl.Series, old: pl.Series, column: Column) -> pl.Series:
    differs = new != old
    if differs.has_nulls():
        differs = new.ne_missing(old)  # Not at once, since it copies a lone long value several times.
    if column.kind is Kind.FLOAT and (zero := ~differs & (new == 0)).any():
        differs |= (zero & (1 / new != 1 / old)).fill_null(False)
    if column.kind is Kind.JSON and len(at := (differs & new.is_not_null() & old.is_not_null()).arg_true()):
        pairs = zip(new.gather(at), old.gather(at), strict=True)
        differs = differs.scatter(at, [not same_json(one, other) for one, other in pairs])
    return differs


def _merged(new: pl.Series, old: pl.Series, column: Column, rule: str) -> pl.Series:
    if rule == "keep":
        return old
    if rule == "union":
        return _union(new, old)
    new_rank, old_rank = rank(new, column), rank(old, column)
    better = (new_rank < old_rank) if rule == "min" else (new_rank > old_rank)
    return new.zip_with(better.fill_null(old.is_null()), old)


def rank(values: pl.Series, column: Column) -> pl.Series:
    """Values that sort as the column's do."""
    if column.kind is Kind.TIME:
        return to_native(values, column, lossy=True).values
    if column.kind is not Kind.DECIMAL:
        return values
    # Digits padded to one width sort as numbers; a negative number's are complemented.
    whole, fraction = values.str.strip_prefix("-").str.split_exact(".", 1).struct.unnest()
    digits = whole.str.zfill(80) + fraction.fill_null("").str.pad_end(80, "0")
    complemented = digits.str.replace_many(list("0123456789"), list("9876543210"))
    return ("-" + complemented).zip_with(values.str.starts_with("-").fill_null(False), digits)


def _union(new: pl.Series, old: pl.Series) -> pl.Series:
    """JSON arrays with the target's elements first, then those of ours that it lacks."""
    at = (new.ne_missing(old) & old.is_not_null()).arg_true()
    pairs = zip(new.gather(at), old.gather(at), strict=True)
    return new.clone().scatter(
        at, pl.Series([joined_arrays(theirs, ours) for ours, theirs in pairs], dtype=pl.String)
    )
