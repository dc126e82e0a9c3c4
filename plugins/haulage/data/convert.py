"""Converts a column to another type. Each value arrives exactly, or comes with the reason why not."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from haulage.data import numbers, times
from haulage.data.batch import ROW, Batch
from haulage.data.checked import Checked, as_structs, parsed, within_lists
from haulage.data.json_text import to_json, valid_json
from haulage.data.schema import Column, Kind, Schema

_NUMBERS = (Kind.INT, Kind.FLOAT, Kind.DECIMAL)
_MOMENTS = (Kind.DATE, Kind.DATETIME)
_NESTED = (Kind.STRUCT, Kind.LIST)
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def fit(batch: Batch, schema: Schema, lossy: Collection[str] = ()) -> Batch:
    """The batch in the schema's types, less the rows that do not fit them."""
    fitted = {}
    for to in schema:
        done = convert(batch.frame[to.name], batch.schema[to.name], to, to.name in lossy)
        if done.values.has_nulls() and (to.name in schema.key or not to.nullable):
            rule = "it is part of the key" if to.name in schema.key else "the target does not allow that"
            done = done.unless(done.values.is_null(), f"is null, and {rule}")
        fitted[to.name] = done
    return Batch(batch.frame[[ROW]], schema, batch.rejects).with_checked(fitted)


def convert(values: pl.Series, given: Column, to: Column, lossy: bool = False) -> Checked:
    if given == to:
        return Checked(values)
    if values.null_count() == len(values):
        return Checked(pl.Series(dtype=to.dtype).extend_constant(None, len(values)))
    if to.loose and to.kind in _MOMENTS and given.zero_dates:
        return times.to_moment(values, given, replace(given, zero_dates=False), lossy)
    if to.loose or to.kind is Kind.TEXT:
        return _to_text(values, given).then(lambda text: _within_size(text, given, to))
    if to.kind is Kind.BYTES:
        raw = Checked(values) if given.kind is Kind.BYTES else _to_text(values, given)
        return raw.then(lambda values: _within_size(values.cast(pl.Binary), given, to))
    if to.kind is Kind.JSON and (given.kind is not Kind.TEXT):
        return to_json(values, given)
    if given.loose or given.kind in (Kind.TEXT, Kind.BYTES, Kind.JSON):
        return _to_text(values, given).then(lambda text: _from_text(text, given.loose, to, lossy))
    if given.kind in _NESTED and given.kind is to.kind:
        return _within_nested(values, given, to, lossy)
    if given.kind in (*_NUMBERS, Kind.BOOL) and to.kind in (*_NUMBERS, Kind.BOOL):
        return _between_numbers(values, given, to, lossy)
    if given.kind in _MOMENTS and to.kind in _MOMENTS:
        return times.to_moment(values, given, to, lossy)
    if given.kind is to.kind is Kind.TIME:
        return times.rescale_seconds(values, given.scale, to.scale, lossy)
    return _never(values, given, to)


def can_convert(given: Column, to: Column) -> bool:
    """Whether any value at all could arrive."""
    texts = (Kind.TEXT, Kind.BYTES, Kind.JSON)
    if given.loose or to.loose or given.kind in texts or to.kind in texts or given.kind is to.kind:
        return True
    return any({given.kind, to.kind} <= set(family) for family in ((*_NUMBERS, Kind.BOOL), _MOMENTS))


def utf8_text(raw: pl.Series) -> Checked:
    try:
        return Checked(raw.cast(pl.String))
    except pl.exceptions.ComputeError:
        # Polars fails the whole column for one such value.
        valid = pl.Series([value is None or value.decode(errors="ignore").encode() == value for value in raw])
        return parsed(raw, raw.set(~valid, None).cast(pl.String), "is not UTF-8 text")


def settled(column: Column) -> Column:
    """The type that a loose column's values have once they are checked."""
    return replace(column, loose=False, children=tuple(map(settled, column.children)))


def _never(values: pl.Series, given: Column, to: Column) -> Checked:
    nulls = pl.Series(dtype=to.dtype).extend_constant(None, len(values))
    return parsed(values, nulls, f"is of type {given.kind}, and the target's is {to.kind}")


def _to_text(values: pl.Series, given: Column) -> Checked:
    if given.kind in _NESTED:
        return to_json(values, given)
    return utf8_text(values) if values.dtype == pl.Binary else Checked(values.cast(pl.String))


def _within_size(values: pl.Series, given: Column, to: Column) -> Checked:
    done = Checked(values)
    if to.length is not None and to.kind is Kind.TEXT and (given.length is None or given.length > to.length):
        done = done.unless(values.str.len_chars() > to.length, f"is longer than {to.length} characters")
    if to.max_bytes is not None:
        done = done.unless(
            values.cast(pl.Binary).bin.size() > to.max_bytes, f"is longer than {to.max_bytes} bytes"
        )
    return done


def _from_text(text: pl.Series, loose: bool, to: Column, lossy: bool) -> Checked:
    if to.kind is Kind.JSON:
        return valid_json(text)
    if to.kind is Kind.BOOL:
        truths = text.str.strip_chars().str.to_lowercase().replace_strict(_TRUTHS, default=None)
        return parsed(text, truths, "is neither true nor false")
    if to.kind in _MOMENTS:
        moment = Column(to.name, Kind.DATETIME, zero_dates=True)
        checked = replace(to, zero_dates=False)
        return times.parse_moment(text).then(lambda values: times.to_moment(values, moment, checked, lossy))
    if to.kind is Kind.TIME:
        return times.parse_duration(text).then(
            lambda values: times.rescale_seconds(values, None, to.scale, lossy)
        )
    if to.kind in _NESTED:
        return _never(text, Column(to.name, Kind.TEXT), to)
    if to.kind is Kind.DECIMAL and numbers.all_spelt_as(text, to):
        return Checked(text)
    if loose and to.kind is Kind.INT:
        # MySQL's BOOLEAN is an integer.
        text = text.str.replace("^(?i)true$", "1").str.replace("^(?i)false$", "0")
    done = numbers.shortest(text)
    if not loose:
        # In a text column, 007 and 7 are different values.
        spelling = text.str.replace(r"(\.[0-9]*?[1-9])0+$|\.0+$", "${1}") if to.kind is not Kind.INT else text
        done = done.unless(done.values != spelling, "is text that would not read the same as a number")
    return done.then(lambda values: _from_digits(values, to, lossy, loose))


def _between_numbers(values: pl.Series, given: Column, to: Column, lossy: bool) -> Checked:
    if given.kind is Kind.BOOL:
        values, given = values.cast(pl.Int64), Column(given.name, Kind.INT)
    match given.kind, to.kind:
        case Kind.INT, Kind.INT:
            return numbers.to_integer(values, to)
        case Kind.FLOAT, Kind.FLOAT:
            return numbers.resize_float(values, to, lossy)
        case Kind.DECIMAL, Kind.DECIMAL if _decimal_holds(to, given):
            return Checked(values)
        case Kind.INT | Kind.DECIMAL, Kind.DECIMAL:
            return numbers.to_decimal(values.cast(pl.String), to, lossy)
        case _, Kind.BOOL:
            return numbers.shortest(values.cast(pl.String)).then(
                lambda text: _from_text(text, False, to, lossy)
            )
        case Kind.FLOAT, Kind.INT:
            # Past 2^53 a float's shortest spelling is not its value.
            exact = (values == values.floor()) & (values.abs() < 1e30)
            text = (
                values.cast(pl.Int128, strict=False).cast(pl.String).zip_with(exact, values.cast(pl.String))
            )
            return numbers.shortest(text).then(lambda digits: _from_digits(digits, to, lossy))
    return numbers.shortest(values.cast(pl.String)).then(lambda digits: _from_digits(digits, to, lossy))


def _decimal_holds(to: Column, given: Column) -> bool:
    room = to.precision is None or (given.precision is not None and given.precision <= to.precision)
    return room and given.scale == to.scale and given.unsigned >= to.unsigned


def _from_digits(digits: pl.Series, to: Column, lossy: bool, loose: bool = False) -> Checked:
    if to.kind is Kind.FLOAT:
        return numbers.to_float(digits, to, lossy, loose)
    if to.kind is Kind.DECIMAL:
        return numbers.to_decimal(digits, to, lossy)
    whole = numbers.to_decimal(digits, Column(to.name, Kind.DECIMAL, scale=0), lossy)
    return whole.then(lambda values: numbers.to_integer(values, to))


def _within_nested(values: pl.Series, given: Column, to: Column, lossy: bool) -> Checked:
    if given.kind is Kind.LIST:
        return within_lists(values, lambda flat: convert(flat, given.children[0], to.children[0], lossy))
    if [child.name for child in given.children] != [child.name for child in to.children]:
        return _never(values, given, to)
    pairs = zip(given.children, to.children, strict=True)
    return as_structs(values, [convert(values.struct.field(old.name), old, new, lossy) for old, new in pairs])
