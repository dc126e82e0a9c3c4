"""CSV and TSV files, plain or gzipped."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import IO

import polars as pl

from haulage.errors import JobError
from haulage.stores.files.dialect import SWALLOWS_LINES, Dialect, rows_of
from haulage.stores.files.header import HEAD_ROWS, Header, extent, filled, find_header
from haulage.stores.files.listing import size_of
from haulage.stores.files.reader import FAULT, LINE, Heading, Reader, Rows

_HEAD_CHARACTERS = 1 << 18
_CHUNK_CHARACTERS = 2 << 20
_ROW_CHARACTERS = 64 << 20
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class _Layout:
    dialect: Dialect
    header: Header
    skip: int
    """The characters up to the end of the header."""
    rows: int


class DelimitedReader(Reader):
    def heading(self) -> Heading:
        return self._layout.header.heading

    def estimate(self) -> int:
        return self._layout.rows

    def notes(self) -> list[str]:
        return self._layout.header.notes()

    @property
    def decimal_marks(self) -> str:
        # Spreadsheets separate by semicolons where the decimal mark is a comma.
        return ",." if self._layout.dialect.separator == ";" else ".,"

    def read(self, rows: int) -> Iterator[Rows]:
        layout = self._layout
        line, rest, ended = layout.header.row + 1, "", False
        with self._opened() as (text, _):
            text.read(layout.skip)
            while not ended:
                chunk = text.read(max(_CHUNK_CHARACTERS, len(rest)))
                ended = not chunk
                records, rest = layout.dialect.records(rest + chunk, ended)
                for start in range(0, len(records), rows):
                    grid = layout.dialect.cells(records.slice(start, rows))
                    if (at := grid[FAULT].index_of(SWALLOWS_LINES)) is not None:
                        # As one reject, it could hide any number of rows.
                        raise JobError(
                            f"Row {line + at} of {self.name} {SWALLOWS_LINES}. Look for a stray quote."
                        )
                    yield layout.header.over(grid.with_columns(pl.int_range(pl.len()).alias(LINE) + line))
                    line += grid.height
                if len(rest) > _ROW_CHARACTERS:
                    raise JobError(
                        f"Row {line} of {self.name} is longer than {_ROW_CHARACTERS >> 20} MB. "
                        "Look for a quote that is never closed."
                    )

    @cached_property
    def _layout(self) -> _Layout:
        with self._opened() as (text, stored):
            start = text.read(_HEAD_CHARACTERS)
            while _lines(start) <= (self.spec.header_row or 1) and len(start) < _ROW_CHARACTERS:
                if not (more := text.read(len(start))):
                    break
                start += more
            share = stored.tell() / max(size_of(self.path), 1)
        separator = self._separator(start)
        head, ends = rows_of(start, separator, self._head_rows)
        # Excel's hint is not a row of the table, but counts as one, so that numbers match an editor's.
        head = [[] if _hint(start) and at == 0 else cells for at, cells in enumerate(head)]
        header = find_header(head, self.spec, self.name)
        below = [cells for cells in head[header.row :] if filled(cells)]
        width = mode(map(len, below)) if below else len(header.cells)
        spare = [cells for cells in (header.cells, *below) if len(cells) in (width, len(header.cells))]
        # Some programs end each row with a separator, or only the header, or all but the header.
        if width < extent(header.cells) or any(extent(cells) > len(header.cells) for cells in spare):
            width = len(header.cells)
        spelling = start[ends[header.row - 2] if header.row > 1 else 0 : ends[header.row - 1]]
        dialect = Dialect.of_header(spelling, separator, width)
        rows = int(_lines(start) / max(share, 1e-9))
        return _Layout(dialect, header, ends[header.row - 1], max(rows - header.row, 0))

    @property
    def _head_rows(self) -> int:
        return HEAD_ROWS + (self.spec.header_row or 0)

    def _separator(self, start: str) -> str:
        if given := self.spec.separator or _hint(start):
            given = "\t" if given.lower() in ("tab", r"\t") else given
            if len(given.encode()) != 1 or given in '"\r\n':
                raise JobError('`separator` must be one ASCII character, such as ";" or "\\t".')
            return given
        agreeing = {}
        for separator in _SEPARATORS:
            head = rows_of(start, separator, self._head_rows)[0][(self.spec.header_row or 1) - 1 :]
            widths = [len(cells) for cells in head if filled(cells) and len(cells) > 1]
            agreeing[separator] = (len(widths), max(Counter(widths).values(), default=0))
        best = [separator for separator in _SEPARATORS if agreeing[separator] == max(agreeing.values())]
        if len(best) > 1 and any(agreeing[best[0]]):
            raise JobError(
                f"The cells of {self.name} may be separated by {best[0]!r} or {best[1]!r}. Set `separator`."
            )
        return best[0]

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[str], IO[bytes]]]:
        encoding = self.spec.encoding or "utf-8-sig"
        try:
            "".encode(encoding)
        except LookupError:
            raise JobError(f"`encoding` is {encoding}, which is unknown. Try cp1252 or utf-16.") from None
        try:
            with self.path.open("rb") as stored:
                plain = gzip.GzipFile(fileobj=stored) if self.name.lower().endswith(".gz") else stored
                yield io.TextIOWrapper(plain, encoding, newline=""), stored
        except UnicodeError:
            raise JobError(
                f"{self.name} is not {self.spec.encoding or 'UTF-8'} text. Set `encoding` to the one that it "
                "was saved in, such as cp1252 (Excel's CSV in Western Europe and America), gbk or utf-16."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise JobError(f"{self.name} is not a whole gzip file ({error}). Export it again.") from None


def _lines(text: str) -> int:
    return max(text.count("\n"), text.count("\r"))


def _hint(start: str) -> str | None:
    """The separator that a first line such as `sep=;` declares."""
    found = re.match(r'"?sep=(.)"?[\r\n]', start, re.IGNORECASE)
    return found[1] if found else None
