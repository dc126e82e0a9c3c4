"""Finds the header in the first rows of a CSV file or a sheet, and puts its names on the cells below."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import polars as pl

from haulage.errors import JobError
from haulage.job import SourceSpec
from haulage.stores.files.reader import FAULT, FAULT_FIELD, LINE, Heading, Rows, faulting
from haulage.stores.loose import folded, loose_column

HEAD_ROWS = 100
"""How many rows, besides `header_row`, show what a file is like."""

Cells = Sequence[str | None]


@dataclass(frozen=True)
class Header:
    row: int
    """Counted from 1."""
    cells: Cells
    names: dict[int, str]
    """By position. A column with neither a name nor values is left out."""
    heading: Heading

    def notes(self) -> list[str]:
        return [f"The column names are taken from {self.heading.place}."] if self.row > 1 else []

    def over(self, grid: pl.DataFrame) -> Rows:
        """`grid` has a column for each position, named by its number, and LINE, FAULT and FAULT_FIELD."""
        cells = [pl.col(name) for name in grid.columns if name.isdecimal()]
        if grid.select(_blank(cells[0]).any()).item():
            grid = grid.filter(~pl.all_horizontal(map(_blank, cells)) | pl.col(FAULT).is_not_null())
        for at in set(range(len(cells))) - set(self.names):
            if not _text(self.cells, at):
                reason = pl.lit(f"has a value in column {at + 1}, which has no name")
                grid = faulting(grid, pl.when(~_blank(cells[at])).then(reason))
        echoes = [cells[at].str.strip_prefix("\ufeff") == self.cells[at] for at in self.names]
        if len(echoes) > 1 and grid.select(echoes[-1].any()).item():
            grid = faulting(grid, pl.when(*echoes).then(pl.lit("repeats the header")))
        named = (cells[at].alias(name) for at, name in self.names.items())
        field = pl.col(FAULT_FIELD).replace({str(at): name for at, name in self.names.items()})
        return Rows(self.heading, grid.select(*named, LINE, FAULT, field))


def find_header(head: Sequence[Cells], spec: SourceSpec, place: str, sheet: str = "") -> Header:
    """`head` is the first rows, blank ones included."""
    if not any(map(filled, head)):
        raise JobError(f"{place} is empty: it has not even a header. Export it again.")
    row = spec.header_row or _likely_row(head, place)
    if row > len(head) or not filled(head[row - 1]):
        raise JobError(f"Row {row} of {place} is empty. Set `header_row` to the row with the column names.")
    cells, below = head[row - 1], head[row:]
    place = f"row {row} of {place}"
    names = {
        at: _text(cells, at) or f"column_{at + 1}"
        for at in range(len(cells))
        if _text(cells, at) or any(_text(other, at) for other in below if at < extent(cells))
    }
    if spec.columns:
        chosen = set(map(folded, spec.columns))
        names = {at: name for at, name in names.items() if folded(name) in chosen} or names
    for name, count in Counter(map(folded, names.values())).items():
        if count > 1:
            twins = [at for at in names if folded(names[at]) == name]
            raise JobError(
                f"The name `{names[twins[0]]}` is repeated in {place}, in columns {twins[0] + 1} and "
                f"{twins[1] + 1}. Rename one, or set `header_row` if that row is not the header."
            )
    return Header(row, cells, names, Heading([loose_column(name) for name in names.values()], place, sheet))


def filled(cells: Cells) -> int:
    return sum(bool(cell and cell.strip()) for cell in cells)


def extent(cells: Cells) -> int:
    """How far the last cell with a value is from the left."""
    return max((at + 1 for at, cell in enumerate(cells) if cell and cell.strip()), default=0)


def _likely_row(head: Sequence[Cells], place: str) -> int:
    """The first row as wide as the data. Only what is plainly a title may stand above it."""
    used = [at for at, cells in enumerate(head) if filled(cells)]
    data = [head[at] for at in used[len(used) // 2 :]]
    width, values = median_low(map(extent, data)), median_low(map(filled, data))
    found = next(at for at in used if extent(head[at]) >= width and filled(head[at]) * 2 >= values)
    above = [at for at in used if at < found]
    set_apart = all(filled(head[at]) == 1 for at in above) or not filled(head[found - 1])
    has_values = any(re.fullmatch(r"[-+]?[0-9][-0-9.,:/ ]*", cell or "") for cell in head[found])
    if above and (has_values or not set_apart):
        raise JobError(
            f"It is unclear which row of {place} holds the column names: row {above[-1] + 1} has fewer cells "
            f"than row {found + 1}. Set `header_row`."
        )
    return found + 1


def _text(cells: Cells, at: int) -> str:
    return " ".join((cells[at] or "").split()) if at < len(cells) else ""


def _blank(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().fill_null("") == ""
