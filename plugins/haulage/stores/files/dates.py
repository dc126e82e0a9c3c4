"""Dates as people write them: 31.01.2024, 1/31/2024 or 31 Jan 2024."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from haulage.data.checked import Checked
from haulage.errors import JobError

_ISO = r"^\s*[0-9]{4}-[0-9]{2}-[0-9]{2}"
_PLAIN_FORMATS = ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_DAY_FIRST, _MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"


@dataclass
class Dates:
    """The dates of one file. Day and month are in the job's order, or in the one that a column proves."""

    file: str
    format: str | None
    orders: dict[str, str] = field(default_factory=dict)

    def plain(self, cells: pl.Series) -> Checked:
        iso = cells.str.contains(_ISO)
        if iso.all() and not self.format:
            return Checked(cells)
        odd = cells.str.strip_chars()
        if self.format:
            found = _parsed(odd, [self.format])
            reason = f"is not a date in the `date_format` {self.format}"
        else:
            odd = odd.set(iso.fill_null(False), None)
            found = self._in_order(odd).fill_null(_parsed(odd, _PLAIN_FORMATS))
            reason = "is not a date such as 2024-01-31; set `date_format` for another spelling"
        return Checked(found.fill_null(cells)).unless(found.is_null() & ~iso, reason)

    def _in_order(self, cells: pl.Series) -> pl.Series:
        slashed = cells.str.replace(r"^([0-9]{1,2})[-.]([0-9]{1,2})[-.]", "${1}/${2}/")
        by_day, by_month = _parsed(slashed, [_DAY_FIRST]), _parsed(slashed, [_MONTH_FIRST])
        proven = {self.orders[cells.name]} if cells.name in self.orders else set()
        proven |= {_DAY_FIRST} if (by_day.is_not_null() & by_month.is_null()).any() else set()
        proven |= {_MONTH_FIRST} if (by_month.is_not_null() & by_day.is_null()).any() else set()
        if len(proven) == 1:
            self.orders[cells.name] = order = proven.pop()
            return by_day if order == _DAY_FIRST else by_month
        doubtful = cells.filter(by_day.ne_missing(by_month))
        if len(doubtful):
            mark = doubtful[0].lstrip("0123456789")[0]
            choices = f'{_DAY_FIRST}" or "{_MONTH_FIRST}'.replace("/", mark)
            raise JobError(
                f"In {self.file}, `{cells.name}` holds {doubtful[0]}, and its dates do not show whether "
                f'the day or the month comes first. Set `date_format` to "{choices}".'
            )
        return by_day


def _parsed(cells: pl.Series, formats: Sequence[str]) -> pl.Series:
    """In ISO form, or null. Each format may be followed by a time of day."""
    found = cells.clear(len(cells))
    for date in formats:
        for clock in ("",) if "%H" in date or "%I" in date else _CLOCKS:
            left = cells.set(found.is_not_null(), None)
            if left.null_count() == len(left):
                return found
            try:
                moments = left.str.to_datetime(date + clock, time_unit="us", strict=False)
            except pl.exceptions.PolarsError as error:
                raise JobError(f"`date_format` {date} cannot be used: {error}") from None
            # %Y would take the 24 of 1/2/24 for the year 24.
            moments = moments.set((moments.dt.year() < 1000).fill_null(False), None)
            found = found.fill_null(moments.dt.to_string("%Y-%m-%d %H:%M:%S%.f"))
    return found
