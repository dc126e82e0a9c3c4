"""Excel workbooks. A sheet is held in memory whole, one at a time."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import fastexcel
import polars as pl

from haulage.errors import JobError
from haulage.stores.files.header import HEAD_ROWS, Cells, Header, filled, find_header
from haulage.stores.files.reader import Heading, Reader, Rows
from haulage.stores.files.sheet import Sheet
from haulage.stores.loose import folded
from haulage.stores.protocol import BATCH_BYTES

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 100_000_000
"""Room is taken for every cell up to the furthest one, used or not."""

_XML_BYTES_A_ROW = 300


@dataclass(frozen=True)
class _Table:
    sheet: Sheet
    grid: pl.DataFrame
    header: Header


class WorkbookReader(Reader):
    def heading(self) -> Heading:
        with self._understood():
            return self._first.header.heading

    def notes(self) -> list[str]:
        with self._understood():
            first = self._first
        others = [name for name in self._book.sheet_names if name != first.sheet.name and not self.spec.sheet]
        unread = (
            f"Only the sheet {first.sheet.name} of {self.name} is read. Set `sheet` for {', '.join(others)}."
        )
        return [*first.header.notes(), *([unread] if others else [])]

    def estimate(self) -> int:
        with self._understood(), self.path.open("rb") as stored, zipfile.ZipFile(stored) as archive:
            return self._measured(archive)

    def read(self, rows: int) -> Iterator[Rows]:
        with self._understood():
            for table in self._tables():
                header = table.header
                grid = table.sheet.exact(table.grid, list(header.names), self.spec.decimal or ".")
                grid = grid.slice(header.row)
                fitting = int(BATCH_BYTES * grid.height / max(grid.estimated_size(), 1))
                for part in grid.iter_slices(max(min(rows, fitting), 1)):
                    yield header.over(part)
                del table, grid

    def _tables(self) -> Iterator[_Table]:
        first = self._first
        later = self._sheets[self._sheets.index(first.sheet) + 1 :]
        for sheet in [] if self.spec.sheet else self._sheets:
            if sheet != first.sheet:
                self._refuse_sequel(sheet, first.header)
        del self._first  # So that its cells go once they have been read.
        yield first
        del first
        for sheet in later if self.spec.sheet else []:
            if (grid := sheet.text()).height and any(map(filled, self._head(grid))):
                yield self._table(sheet, grid)

    @cached_property
    def _first(self) -> _Table:
        """Without `sheet`, a cover sheet with a single column of notes is passed over."""
        for least in (1,) if self.spec.sheet else (2, 1):
            for sheet in self._sheets:
                grid = sheet.text()
                if any(filled(cells) >= least for cells in self._head(grid)):
                    return self._table(sheet, grid)
        raise JobError(
            f"{self.name} is empty: it has not even a header. Export it again, or correct `sheet`."
        )

    def _table(self, sheet: Sheet, grid: pl.DataFrame) -> _Table:
        place = f"the sheet {sheet.name} in {self.name}"
        return _Table(sheet, grid, find_header(self._head(grid), self.spec, place, sheet.name))

    def _head(self, grid: pl.DataFrame) -> list[Cells]:
        return list(grid.head(HEAD_ROWS + (self.spec.header_row or 0)).select(pl.col(r"^\d+$")).rows())

    def _refuse_sequel(self, sheet: Sheet, header: Header) -> None:
        """A table that goes on in a second sheet must not arrive by half."""
        names = {folded(cell) for cell in header.cells if cell}
        if any({folded(cell) for cell in cells if cell} == names for cells in self._head(sheet.text())):
            raise JobError(
                f"The sheets {header.heading.sheet} and {sheet.name} of {self.name} have the same columns. "
                'Set `sheet` to the one to read, or to "*" for all.'
            )

    @cached_property
    def _sheets(self) -> list[Sheet]:
        names, chosen = self._book.sheet_names, set()
        for pattern in self.spec.sheet or ["*"]:
            found = {name for name in names if name == pattern or fnmatchcase(name.lower(), pattern.lower())}
            if not found:
                raise JobError(
                    f"{self.name} has no sheet {pattern}. Set `sheet` to one of: {', '.join(names)}."
                )
            chosen |= found
        return [Sheet(self._book, name) for name in names if name in chosen]

    @cached_property
    def _book(self) -> fastexcel.ExcelReader:
        content = self.path.read_bytes()
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            self._measured(archive)
            # Also holds each part to the size that the directory claims for it.
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} is damaged")
        return fastexcel.read_excel(content)

    def _measured(self, archive: zipfile.ZipFile) -> int:
        """About how many rows it has, from the directory and the first bytes of each sheet."""
        unpacked = sum(part.file_size for part in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise JobError(
                f"{self.name} unpacks to {unpacked >> 20:,} MB, past the limit of "
                f"{MAX_UNPACKED_BYTES >> 20:,} MB. Split it into several workbooks, or save it as CSV."
            )
        rows = 0
        for part in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+", part.filename):
                with archive.open(part) as xml:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', xml.read(4096))
                rows += int(corner[2]) if corner else part.file_size // _XML_BYTES_A_ROW
                if corner and _column_number(corner[1]) * int(corner[2]) > MAX_CELLS:
                    raise JobError(
                        f"A sheet of {self.name} reaches to {(corner[1] + corner[2]).decode()}, past the "
                        f"limit of {MAX_CELLS:,} cells. Delete its unused rows and columns."
                    )
        return rows

    @contextmanager
    def _understood(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, fastexcel.FastExcelError) as error:
            cause = str(error).partition("\n")[0]
            raise JobError(
                f"{self.name} is not a readable workbook ({cause}). "
                "Save it again as .xlsx, without a password."
            ) from None


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
