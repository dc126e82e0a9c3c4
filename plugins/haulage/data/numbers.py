"""Exact conversions between integers, floats and decimals. Decimals are text, of any length."""

from decimal import ROUND_HALF_UP, Context, Decimal

import polars as pl

from haulage.data.checked import NEEDS_LOSSY, Checked, parsed, patched
from haulage.data.schema import Column

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?$"
_SHORTEST = r"^(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)\.[0-9]*[1-9])$"
_EXACT = Context(prec=4000, rounding=ROUND_HALF_UP)


def shortest(text: pl.Series) -> Checked:
    """Each number in its one shortest spelling: no exponent, and no zeros or signs that say nothing."""
    if text.str.contains(_SHORTEST).all():
        return Checked(text)
    numbers = text.str.strip_chars()
    numbers = numbers.set(~numbers.str.contains(_NUMBER).fill_null(False), None)
    numbers = patched(numbers, numbers.str.contains("[eE]"), lambda number: f"{Decimal(number):f}")
    numbers = (
        numbers.str.replace(r"^(?:\+|(-))?0*([0-9]|\.)", "${1}${2}")
        .str.replace(r"^(-?)\.", "${1}0.")
        .str.replace(r"(\.[0-9]*?[1-9])0+$|\.0*$", "${1}")
        .replace("-0", "0")
    )
    return parsed(text, numbers, "is not a number")


def all_spelt_as(text: pl.Series, to: Column) -> bool:
    """Whether `to_decimal` would give these very texts, as it does for most that a program wrote."""
    if not to.scale or to.precision is None or to.precision <= to.scale:
        return False
    sign, more_digits = "" if to.unsigned else "-?", to.precision - to.scale - 1
    spelling = rf"^{sign}(0|[1-9][0-9]{{0,{more_digits}}})\.[0-9]{{{to.scale}}}$"
    return text.str.contains(spelling).all() and not (text == "-0." + "0" * to.scale).any()


def to_decimal(numbers: pl.Series, to: Column, lossy: bool) -> Checked:
    """From numbers without an exponent to exactly `to.scale` places."""
    if to.scale is None:
        return shortest(numbers)
    whole, fraction = _parts(numbers)
    too_fine = fraction.str.len_bytes() > to.scale
    if lossy and too_fine.any():
        step = Decimal(1).scaleb(-to.scale)
        rounded = patched(numbers, too_fine, lambda text: f"{_EXACT.quantize(Decimal(text), step):f}")
        return shortest(rounded).then(lambda values: to_decimal(values, to, lossy=False))
    done = Checked(whole + "." + fraction.str.pad_end(to.scale, "0") if to.scale else whole)
    if to.precision is not None:
        digits = whole.str.strip_chars_start("-0").str.len_bytes()
        done = done.unless(
            digits > to.precision - to.scale, f"is out of range for DECIMAL({to.precision},{to.scale})"
        )
    if to.unsigned:
        done = done.unless(whole.str.starts_with("-"), "is negative, and the target is unsigned")
    return done.unless(too_fine, f"has more than {to.scale} decimal places{NEEDS_LOSSY}")


def to_integer(whole: pl.Series, to: Column) -> Checked:
    """From integers of any width, or their digits."""
    least, greatest = to.limits
    reason = f"is out of range ({least} to {greatest})"
    done = parsed(whole, whole.cast(to.dtype, strict=False), reason)
    return done if to.bits == 64 else done.unless(~done.values.is_between(least, greatest), reason)


def to_float(numbers: pl.Series, to: Column, lossy: bool, typed_by_hand: bool) -> Checked:
    """From shortest spellings. A float is exact if it prints as the same number."""
    values = numbers.cast(to.dtype, strict=False)
    done = Checked(values).unless(values.is_infinite(), f"is out of range for a {to.bits}-bit float")
    if lossy:
        return done
    changed = shortest(values.cast(pl.String)).values != numbers
    if changed.any():
        changed &= values.cast(pl.Int128, strict=False).cast(pl.String).ne_missing(numbers)
    if typed_by_hand and to.bits == 64:
        # Programs print doubles with 17 digits, which name the same double as its shortest spelling.
        digits = numbers.str.replace(".", "", literal=True).str.strip_chars_start("-0").str.len_bytes()
        changed &= (digits != 17) | ~numbers.str.contains(".", literal=True)
    return done.unless(changed, f"has more digits than a {to.bits}-bit float holds{NEEDS_LOSSY}")


def resize_float(floats: pl.Series, to: Column, lossy: bool) -> Checked:
    values = floats.cast(to.dtype)
    done = Checked(values).unless(
        values.is_infinite() & floats.is_finite(), "is out of range for a 32-bit float"
    )
    changed = values.cast(floats.dtype) != floats
    return done if lossy else done.unless(changed, f"has more digits than a 32-bit float holds{NEEDS_LOSSY}")


def _parts(numbers: pl.Series) -> tuple[pl.Series, pl.Series]:
    whole, fraction = numbers.str.split_exact(".", 1).struct.unnest()
    return whole, fraction.fill_null("").str.strip_chars_end("0")
