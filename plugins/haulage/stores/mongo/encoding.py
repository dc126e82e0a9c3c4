"""How each logical type arrives in MongoDB, and which values cannot."""

import json
from dataclasses import replace
from decimal import Context, Decimal

import bson
import numpy as np
import polars as pl
from bson import Decimal128
from bson.errors import InvalidDocument

from haulage.data.checked import NEEDS_LOSSY, Checked, as_structs, parsed, patched, within_lists
from haulage.data.schema import Column, Kind
from haulage.stores.mongo import packing
from haulage.stores.mongo.packing import Type, Values

_DIGITS = 34
_DECIMAL128 = Context(prec=_DIGITS, Emin=-6143, Emax=6144, clamp=1, traps=[])
_TOO_PRECISE = f"has more than the {_DIGITS} digits of a Decimal128{NEEDS_LOSSY}"
# In a Decimal128's high word.
_EXPONENT_BIAS, _EXPONENT_SHIFT, _SIGN_SHIFT = 6176, 49, 63


def stored(column: Column) -> Column:
    """The type that holds this column's values in a document. It has no lengths, and allows null."""
    plain = Column(column.name, column.kind, children=tuple(map(stored, column.children)))
    match column.kind:
        case Kind.INT:
            return replace(plain, unsigned=column.unsigned and column.bits == 64)
        case Kind.DECIMAL | Kind.TIME:
            return replace(plain, scale=column.scale)
        case Kind.DATETIME:
            return replace(plain, scale=3)
    return plain


def prepared(values: pl.Series, column: Column, lossy: bool = False) -> Checked:
    """From values of a stored type to what `encoded` takes, with the reason why BSON cannot hold some."""
    match column.kind:
        case Kind.LIST:
            return within_lists(values, lambda flat: prepared(flat, column.children[0], lossy))
        case Kind.STRUCT:
            fields = [prepared(values.struct.field(child.name), child, lossy) for child in column.children]
            return as_structs(values, fields)
        case Kind.DATE | Kind.DATETIME:
            pattern = "%Y-%m-%d" if column.kind is Kind.DATE else "%Y-%m-%d %H:%M:%S.%3f"
            moments = values.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
            return parsed(values, moments.to_physical(), "is a zero or impossible date")
        case Kind.DECIMAL:
            return _within_34_digits(values, lossy)
        case Kind.JSON:
            return _json_elements(values, lossy)
    return Checked(values)


def encoded(values: pl.Series, column: Column) -> Values:
    done = _ignoring_nulls(values, column)
    return done.blanked(values.is_null().to_numpy(), Type.NULL) if values.has_nulls() else done


def _ignoring_nulls(values: pl.Series, column: Column) -> Values:
    match column.kind:
        case Kind.BOOL:
            return Values.of(Type.BOOLEAN, packing.packed(values.fill_null(False).to_numpy()))
        case Kind.INT:
            return _integers(values.fill_null(0))
        case Kind.FLOAT:
            return Values.of(Type.DOUBLE, packing.packed(values.fill_null(0).to_numpy()))
        case Kind.DECIMAL:
            return _decimals(values.fill_null("0"))
        case Kind.DATE | Kind.DATETIME:
            return Values.of(Type.DATE, packing.packed(values.fill_null(0).to_numpy()))
        case Kind.TEXT | Kind.TIME:
            return packing.strings(values)
        case Kind.BYTES:
            return packing.binaries(values)
        case Kind.JSON:
            elements = values.fill_null(bytes([Type.NULL, 0]))
            types = elements.bin.head(1).bin.reinterpret(dtype=pl.UInt8).to_numpy()
            return Values(types, packing.as_arrow(elements.bin.slice(2)))
        case Kind.STRUCT:
            return packing.documents(
                {c.name: encoded(values.struct.field(c.name), c) for c in column.children}
            )
        case Kind.LIST:
            flat = pl.Series(values.rechunk().to_arrow().flatten())
            return packing.arrays(
                encoded(flat, column.children[0]), values.list.len().fill_null(0).to_numpy()
            )


def _integers(values: pl.Series) -> Values:
    """Each in the narrowest type that holds it, as MongoDB's drivers write them."""
    numbers = values.to_numpy()
    wide = (numbers < -(2**31)) | (numbers >= 2**31)
    if not wide.any():
        return Values.of(Type.INT32, packing.packed(numbers.astype("<i4")))
    size = wide.astype(np.intp) + (numbers >= 2**63)
    words = np.column_stack(
        [numbers.view(np.uint64), np.full(len(numbers), _EXPONENT_BIAS << _EXPONENT_SHIFT, np.uint64)]
    )
    types = np.array([Type.INT32, Type.INT64, Type.DECIMAL128], np.uint8)
    return Values(types[size], packing.packed(words, 4 << size))


def _within_34_digits(numbers: pl.Series, lossy: bool) -> Checked:
    """A longer number loses digits at its end, which changes nothing if they are zeros."""
    long = numbers.str.len_bytes() > _DIGITS
    if not long.any():
        return Checked(numbers)
    done = Checked(patched(numbers, long, _shortened))
    significant = numbers.str.replace(".", "", literal=True).str.strip_chars("-0").str.len_bytes()
    done = done.unless(done.values.is_null() & long, "is out of range for a Decimal128")
    return done if lossy else done.unless(significant > _DIGITS, _TOO_PRECISE)


def _shortened(text: str) -> str | None:
    number = _DECIMAL128.create_decimal(text)
    if not number.is_finite() or number.is_subnormal(_DECIMAL128) or (number.is_zero() and Decimal(text)):
        return None
    sign, digits, exponent = number.as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}E{exponent}"


def _decimals(numbers: pl.Series) -> Values:
    """From text such as -12.50, or -1250E-2."""
    point = numbers.str.find(".", literal=True).cast(pl.Int64)
    exponents = (point + 1 - numbers.str.len_bytes()).fill_null(0)
    digits = numbers.str.replace(".", "", literal=True)
    if numbers.str.contains("E", literal=True).any():
        digits, stated = digits.str.split_exact("E", 1).struct.unnest()
        exponents = stated.cast(pl.Int64).fill_null(exponents)
    coefficients = digits.cast(pl.Int128).abs()
    words = np.empty((len(numbers), 2), np.uint64)
    words[:, 0] = coefficients.cast(pl.UInt64, wrap_numerical=True).to_numpy()
    words[:, 1] = (coefficients // pl.Series([2**64], dtype=pl.Int128)).cast(pl.UInt64).to_numpy()
    words[:, 1] |= (exponents + _EXPONENT_BIAS).cast(pl.UInt64).to_numpy() << _EXPONENT_SHIFT
    words[:, 1] |= numbers.str.starts_with("-").cast(pl.UInt64).to_numpy() << _SIGN_SHIFT
    return Values.of(Type.DECIMAL128, packing.packed(words))


class _InexactError(Exception):
    pass


def _json_elements(texts: pl.Series, lossy: bool) -> Checked:
    """Each value as a BSON element with an empty name. JSON has no columns, so this goes row by row."""

    def decimal(text: str) -> Decimal128:
        number = _DECIMAL128.create_decimal(text)
        if not number.is_finite() or (number != Decimal(text) and not lossy):
            raise _InexactError
        return Decimal128(number)

    def whole(text: str) -> int | Decimal128:
        return number if len(text) <= 20 and -(2**63) <= (number := int(text)) < 2**63 else decimal(text)

    def fraction(text: str) -> float | Decimal128:
        shown = repr(number := float(text))
        return number if shown == text or Decimal(shown) == Decimal(text) else decimal(text)

    parse = json.JSONDecoder(parse_int=whole, parse_float=fraction).decode

    def element(text: str | None) -> tuple[bytes | None, str | None]:
        try:
            return None if text is None else bson.encode({"": parse(text)})[4:-1], None
        except _InexactError:
            return None, f"holds a number that {_TOO_PRECISE}"
        except (InvalidDocument, UnicodeEncodeError, RecursionError):
            return None, "is JSON that BSON cannot hold: too deep, NUL in a name, or half a surrogate pair"
        except (ValueError, ArithmeticError):
            return None, "is not valid JSON"

    done = [element(text) for text in texts.to_list()]
    reasons = pl.Series([reason for _, reason in done], dtype=pl.String)
    elements = pl.Series([value for value, _ in done], dtype=pl.Binary)
    return Checked(elements, None if reasons.is_null().all() else reasons)
