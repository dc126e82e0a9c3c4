"""Between the form in which rows travel and Polars' own types, which `select` and transforms compute with."""

from dataclasses import replace

import polars as pl

from haulage.data import times
from haulage.data.checked import Checked, as_structs, parsed, within_lists
from haulage.data.convert import convert, settled
from haulage.data.schema import Column, Kind
from haulage.errors import JobError

_POLARS_DIGITS = 38
_UNDECLARED_SCALE = 12
_SECONDS = "%Y-%m-%d %H:%M:%S"


def to_native(values: pl.Series, column: Column, lossy: bool = False) -> Checked:
    """A decimal of more than 38 digits stays text, as JSON does."""
    if column.kind is Kind.LIST:
        return within_lists(values, lambda flat: to_native(flat, column.children[0], lossy))
    if column.kind is Kind.STRUCT:
        return as_structs(values, [to_native(values.struct.field(c.name), c, lossy) for c in column.children])
    exact = replace(settled(column), zero_dates=False)
    match column.kind:
        case Kind.DECIMAL if (column.precision or 0) <= _POLARS_DIGITS:
            scale = _UNDECLARED_SCALE if column.scale is None else column.scale
            exact = replace(exact, precision=column.precision or _POLARS_DIGITS, scale=scale)
            dtype = pl.Decimal(exact.precision, scale)
            return convert(values, column, exact, lossy).map(lambda text: text.cast(dtype, strict=False))
        case Kind.DATE:
            dates = convert(values, column, exact, lossy)
            return dates.map(lambda text: text.str.to_date("%Y-%m-%d", strict=False))
        case Kind.DATETIME:
            moments = convert(values, column, replace(exact, scale=6), lossy)
            return moments.map(
                lambda text: text.str.to_datetime(f"{_SECONDS}.%6f", time_unit="us", strict=False)
            )
        case Kind.TIME:
            durations = convert(values, column, replace(exact, scale=6), lossy)
            return durations.map(lambda text: times.duration_microseconds(text).cast(pl.Duration("us")))
    return convert(values, column, exact, lossy)


def column_of(name: str, dtype: pl.DataType) -> Column:
    """The logical type of a computed column."""
    match dtype:
        case pl.Boolean():
            return Column(name, Kind.BOOL)
        case pl.Int128() | pl.UInt128():
            return Column(name, Kind.DECIMAL, precision=39, scale=0)
        case _ if dtype.is_integer():
            return Column(name, Kind.INT, unsigned=dtype == pl.UInt64, ordering="number")
        case _ if dtype.is_float():
            return Column(name, Kind.FLOAT, bits=64 if dtype == pl.Float64 else 32)
        case pl.Decimal():
            return Column(name, Kind.DECIMAL, precision=dtype.precision, scale=dtype.scale)
        case pl.String() | pl.Categorical() | pl.Enum() | pl.Null():
            return Column(name, Kind.TEXT)
        case pl.Binary():
            return Column(name, Kind.BYTES)
        case pl.Date():
            return Column(name, Kind.DATE)
        case pl.Datetime():
            return Column(name, Kind.DATETIME, scale={"ms": 3, "us": 6, "ns": 9}[dtype.time_unit])
        case pl.Duration() | pl.Time():
            return Column(name, Kind.TIME, scale=6)
        case pl.Struct():
            fields = dtype.to_schema().items()
            return Column(name, Kind.STRUCT, children=tuple(column_of(n, _instance(t)) for n, t in fields))
        case pl.List() | pl.Array():
            return Column(name, Kind.LIST, children=(column_of(name, _instance(dtype.inner)),))
    raise JobError(f"`{name}` is of type {dtype}, which no target holds. Cast it to text or a number.")


def from_native(values: pl.Series) -> Checked:
    """The values as `column_of` describes them."""
    dtype, column = values.dtype, column_of(values.name, values.dtype)
    match dtype:
        case pl.List() | pl.Array():
            return within_lists(values.cast(pl.List(dtype.inner)), from_native)
        case pl.Struct():
            return as_structs(values, [from_native(field) for field in values.struct.unnest()])
        case pl.Date() | pl.Datetime():
            if isinstance(dtype, pl.Datetime) and dtype.time_zone:
                values = values.dt.convert_time_zone("UTC")
            text = values.dt.to_string("%Y-%m-%d" if dtype == pl.Date else f"{_SECONDS}%.{column.scale}f")
            return Checked(text).unless(
                ~values.dt.year().is_between(1, 9999), "is outside the years 1 to 9999"
            )
        case pl.Duration() | pl.Time():
            spans = values.cast(pl.Duration("ns")) if dtype == pl.Time else values
            done = Checked(times.duration_text(spans.dt.total_microseconds()))
            finer = spans.cast(pl.Duration("us")).cast(spans.dtype) != spans
            return done.unless(finer, "is finer than a microsecond")
    return parsed(values, values.cast(column.dtype, strict=False), "is out of range")


def _instance(dtype: pl.DataType | type[pl.DataType] | object) -> pl.DataType:
    return pl.Series(dtype=dtype).dtype  # type: ignore[arg-type]
