"""Exact conversions between dates, datetimes and durations, all carried as text."""

from datetime import UTC, datetime

import polars as pl

from haulage.data.checked import NEEDS_LOSSY, Checked, parsed, patched
from haulage.data.schema import Column, Kind

_CLOCK = r":[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?"
_MOMENT = (
    rf"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]([01][0-9]|2[0-3]){_CLOCK}(Z|[+-][0-9]{{2}}(:?[0-9]{{2}})?)?)?$"
)
_DURATION = rf"^-?[0-9]{{1,9}}{_CLOCK}$"
_MIDNIGHT = " 00:00:00"


def parse_moment(text: pl.Series) -> Checked:
    """ISO 8601 dates and datetimes as datetimes. One with an offset becomes UTC."""
    moments = text.str.strip_chars()
    moments = moments.set(~moments.str.contains(_MOMENT).fill_null(False), None)
    moments = moments.str.replace("T", " ", literal=True).str.replace(r"(Z|\+00:00)$", "")
    moments = patched(moments, moments.str.contains(r" .*[+-]"), _in_utc)
    moments = moments.str.replace(r"^(.{10})$", "${1}" + _MIDNIGHT).str.replace(r"^(.{16})$", "${1}:00")
    return parsed(text, moments, "is not a date such as 2024-01-31 or 2024-01-31 23:59:59")


def parse_duration(text: pl.Series) -> Checked:
    durations = text.str.strip_chars()
    durations = durations.set(~durations.str.contains(_DURATION).fill_null(False), None)
    durations = durations.str.replace(r"^(-?)([0-9]:)", "${1}0${2}").str.replace(r"^([^:]+:..)$", "${1}:00")
    return parsed(text, durations, "is not a time such as 23:59:59")


def to_moment(moments: pl.Series, given: Column, to: Column, lossy: bool) -> Checked:
    """From dates or datetimes to `to`, which is either."""
    done = Checked(moments)
    if given.zero_dates and not to.zero_dates:
        days = moments.str.head(10).str.to_date("%Y-%m-%d", strict=False)
        impossible = moments.is_not_null() & (days.is_null() | moments.str.starts_with("0000"))
        if impossible.any():
            done = Checked(moments.set(impossible, None))
            if not lossy:
                done = done.unless(impossible, f"is a zero or impossible date{NEEDS_LOSSY}, which is null")
    if to.kind is Kind.DATE:
        if given.kind is not Kind.DATE and not lossy:
            timed = done.values.str.slice(10).str.contains("[1-9]")
            done = done.unless(timed, f"has a time of day, and the target is a date{NEEDS_LOSSY}")
        return done.map(lambda values: values.str.head(10))
    if given.kind is Kind.DATE:
        fraction = "." + "0" * to.scale if to.scale else ""
        return done.map(lambda values: values + _MIDNIGHT + fraction)
    return done.then(lambda values: rescale_seconds(values, given.scale, to.scale, lossy))


def rescale_seconds(times: pl.Series, given: int | None, to: int | None, lossy: bool) -> Checked:
    """To `to` digits after the seconds."""
    if to is None:
        return Checked(times.str.replace(r"(\.[0-9]*?[1-9])0+$|\.0*$", "${1}"))
    if given == to:
        return Checked(times)
    if given is not None and given > to:
        kept, cut = times.str.head(to - given - (to == 0)), times.str.tail(given - to)
    else:
        whole, fraction = times.str.split_exact(".", 1).struct.unnest()
        fraction = fraction.fill_null("").str.pad_end(to, "0")
        kept, cut = whole + "." + fraction.str.head(to) if to else whole, fraction.str.slice(to)
    if lossy:
        return Checked(kept.str.replace(r"^-([0:.]+)$", "${1}"))
    unit = {0: "whole seconds", 3: "milliseconds", 6: "microseconds"}.get(
        to, f"{to} decimal places of a second"
    )
    return Checked(kept).unless(cut.str.contains("[1-9]"), f"is finer than the target's {unit}{NEEDS_LOSSY}")


def duration_microseconds(durations: pl.Series) -> pl.Series:
    hours, minutes, seconds = durations.str.strip_prefix("-").str.split_exact(":", 2).struct.unnest()
    fraction = seconds.str.slice(3).str.pad_end(6, "0").cast(pl.Int64)
    whole = hours.cast(pl.Int64) * 3600 + minutes.cast(pl.Int64) * 60 + seconds.str.head(2).cast(pl.Int64)
    return (whole * 1_000_000 + fraction) * (1 - 2 * durations.str.starts_with("-").cast(pl.Int64))


def duration_text(microseconds: pl.Series) -> pl.Series:
    size = pl.lit(microseconds).abs()
    parts = (
        (size // 3_600_000_000, 2),
        (size // 60_000_000 % 60, 2),
        (size // 1_000_000 % 60, 2),
        (size % 1_000_000, 6),
    )
    sign = pl.when(pl.lit(microseconds) < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    digits = (part.cast(pl.String).str.zfill(width) for part, width in parts)
    return pl.select(pl.format("{}{}:{}:{}.{}", sign, *digits)).to_series()


def _in_utc(text: str) -> str | None:
    try:
        moment = datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    # Python keeps six digits, so the fraction is taken from the text.
    fraction = text[19:].replace("-", "+").split("+")[0] if text[16] == ":" else ""
    return moment.replace(tzinfo=None).isoformat(" ", "seconds") + fraction
