"""The cells of one sheet as exact text.

fastexcel gives a column one type. As text it keeps every cell, but rounds numbers to nine places and spells a
time as a day in 1899. So the columns that hold such cells are loaded again in a type that is exact.
"""

from dataclasses import dataclass
from typing import Literal

import fastexcel
import polars as pl

from haulage.data import numbers, times
from haulage.stores.files.reader import LINE, faulting, no_faults

_Probe = Literal["float", "boolean", "duration"]
_NUMBER = r"^-?[0-9]+(\.[0-9]+)?$"
_MOMENT = r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:"
_UNSAFE_INTEGER = 2**53
_DAY = 86_400_000_000


@dataclass(frozen=True)
class Sheet:
    book: fastexcel.ExcelReader
    name: str

    def text(self) -> pl.DataFrame:
        """A column for each position, named by its number, LINE and the faults. Numbers may be rounded."""
        loaded = self.book.load_sheet(self.name, header_row=None, skip_rows=0, dtypes="string")
        cells, errors = loaded.to_arrow_with_errors()
        del loaded
        grid = pl.DataFrame({str(at): pl.Series(column) for at, column in enumerate(cells.columns)})
        grid = no_faults(grid).with_columns(pl.int_range(1, pl.len() + 1).alias(LINE))
        places = [error.offset_position for error in errors.errors] if errors else []
        for column in sorted({column for _, column in places}):
            lines = [row + 1 for row, at in places if at == column]
            reason = pl.lit("is an error cell, such as #N/A or #DIV/0!")
            marked = pl.when(pl.col(LINE).is_in(lines)).then(reason)
            grid = grid.with_columns(marked.alias(error_column(column)))
        return grid

    def exact(self, grid: pl.DataFrame, positions: list[int], decimal: str) -> pl.DataFrame:
        """`text` with these columns made exact, and their error cells as faults."""
        probes = self._probed({at: _probes_for(grid[str(at)], decimal) for at in positions})
        for at in positions:
            name, found = str(at), probes[at]
            cells = grid[name]
            if error_column(at) in grid:
                grid = faulting(grid, pl.col(error_column(at)), name)
            if "float" in found:
                cells = _with_all_digits(cells, found["float"])
            if "boolean" in found:
                # Text has no truth value, which tells a number from a text of digits.
                numeric = found["boolean"].is_not_null()
                vague = numeric & _too_long_for_a_float(found["float"])
                reason = (
                    "is a number too long for a spreadsheet to keep every digit; store the column as text"
                )
                grid = faulting(grid, pl.when(vague).then(pl.lit(reason)), name)
                cells = cells.str.replace(".", decimal, literal=True).zip_with(numeric, cells)
            if "duration" in found:
                cells = _with_dates_and_times(cells, found["duration"].dt.total_microseconds())
            grid = grid.with_columns(cells.alias(name))
        return grid

    def _probed(self, wanted: dict[int, list[_Probe]]) -> dict[int, dict[_Probe, pl.Series]]:
        """Each load parses the whole sheet, so one load serves all columns."""
        found: dict[int, dict[_Probe, pl.Series]] = {at: {} for at in wanted}
        for turn in range(max(map(len, wanted.values()), default=0)):
            dtypes = {at: probes[turn] for at, probes in wanted.items() if turn < len(probes)}
            cells = self.book.load_sheet(
                self.name,
                header_row=None,
                skip_rows=0,
                unnamed_column_prefix="c",
                use_columns=lambda column, chosen=dtypes: column.index in chosen,  # type: ignore[misc]
                dtypes={f"c{at}": probe for at, probe in dtypes.items()},
            ).to_arrow()
            for (at, probe), column in zip(dtypes.items(), cells.columns, strict=True):
                found[at][probe] = pl.Series(column)
        return found


def error_column(position: int) -> str:
    return f"error {position}"


def _probes_for(cells: pl.Series, decimal: str) -> list[_Probe]:
    probes: list[_Probe] = []
    digits = cells.filter(cells.str.contains(_NUMBER))
    if len(digits):
        probes.append("float")
        if decimal != "." or _too_long_for_a_float(digits.cast(pl.Float64)).any():
            probes.append("boolean")
    if cells.str.contains(_MOMENT).any():
        probes.append("duration")
    return probes


def _too_long_for_a_float(floats: pl.Series) -> pl.Series:
    """As long as an id. Anything longer is a measurement."""
    return floats.abs().is_between(_UNSAFE_INTEGER, 1e21).fill_null(False)


def _with_all_digits(cells: pl.Series, floats: pl.Series) -> pl.Series:
    rounded = ((cells.cast(pl.Float64, strict=False) != floats) & floats.is_finite()).fill_null(False)
    if not rounded.any():
        return cells
    return numbers.shortest(floats.cast(pl.String).set(~rounded, None)).values.zip_with(rounded, cells)


def _with_dates_and_times(cells: pl.Series, microseconds: pl.Series) -> pl.Series:
    """A date cell is a count of days. Within the first year and with a fraction, it is a length of time."""
    whole_days = (microseconds % _DAY == 0).all()
    lengths = not whole_days and (microseconds < 366 * _DAY).all()
    is_time = (microseconds.is_not_null() if lengths else microseconds < _DAY).fill_null(False)
    if whole_days:
        cells = cells.str.head(10).zip_with(microseconds.is_not_null(), cells)
    if is_time.any():
        cells = times.duration_text(microseconds).str.strip_suffix(".000000").zip_with(is_time, cells)
    return cells
