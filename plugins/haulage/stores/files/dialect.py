"""Cuts CSV text into rows and cells.

Arrow parses the cells. Like Polars, it reads past a stray quote, swallowing rows or dropping the quote, so
each row is first matched against the grammar, and only those that fit reach it.
"""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from haulage.stores.files.reader import faulting, no_faults

SWALLOWS_LINES = "runs over several lines and has the wrong number of cells"

_OPENED = r'"(?:[^"]|"")*'
_END = r"(?:\r\n|\n|\r)"


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int
    padded: bool
    """Spaces follow each separator, and are not part of the cell."""
    all_quoted: bool
    """Every cell is in quotes, so "" is no more than an empty cell. Otherwise it is the empty text."""

    @classmethod
    def of_header(cls, header: str, separator: str, width: int) -> "Dialect":
        bare = re.sub(f'{_OPENED}"', '"', header).strip("\ufeff\r\n")
        cells = bare.removesuffix(separator).split(separator)
        padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
        return cls(separator, width, padded, all_quoted=all(cell.strip() == '"' for cell in cells))

    def records(self, text: str, ended: bool) -> tuple[pl.Series, str]:
        """The rows, and the end of the text, which may go on. A row that breaks the grammar is one line."""
        if ended:
            text += "\n" if text and text[-1] not in "\r\n" else ""
            return _matches(text, f"{self._row}|[^\r\n]*{_END}"), ""
        unfinished = rf"(?:{self._cell}{self._mark})*(?:{self._cell}|{self._pad}{_OPENED})\z"
        found = _matches(text, rf"{self._row}|{unfinished}|[^\r\n]*(?:{_END}|\z)")
        found = found.filter(found != "")
        return found.head(-1), found[-1]

    def cells(self, records: pl.Series) -> pl.DataFrame:
        """A column for each position, named by its number, and the faults."""
        sound = records.str.contains(rf"\A{self._row}\z")
        if sound.all():
            with suppress(pa.ArrowInvalid):  # Some row has another number of cells.
                return no_faults(self._parsed(records))
        found = records.str.count_matches(f"{self._cell}(?:{self._mark}|{_END})")
        blank = records.str.contains(rf'\A(?:\s|""|{self._mark})*\z')
        fits = sound & (found == self.width)
        grid = no_faults(self._parsed(records.set(~fits, self.separator * (self.width - 1) + "\n")))
        return faulting(
            grid,
            pl.when(fits | blank)
            .then(None)
            .when(~sound)
            .then(pl.lit("has a stray quote"))
            .when(records.str.contains(f"{_END}[^\n]"))
            .then(pl.lit(SWALLOWS_LINES))
            .when(found < self.width)
            .then(pl.lit(f"has fewer cells than the header's {self.width}"))
            .otherwise(pl.lit(f"has more cells than the header's {self.width}")),
        )

    def _parsed(self, records: pl.Series) -> pl.DataFrame:
        if self.padded:
            records = records.str.replace_all(f" *({self._cell})({self._mark}|{_END})", "${1}${2}")
        # Arrow would take a lone CR and the LF of an empty row after it for one line end.
        records = records.str.replace(r"\r\z", "\n") if records.str.ends_with("\r").any() else records
        text = records.str.join("").cast(pl.Binary).item()
        names = [str(at) for at in range(self.width)]
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=self.all_quoted,
            ),
        )
        return pl.DataFrame(table)

    @property
    def _mark(self) -> str:
        return rf"\x{ord(self.separator):02x}"

    @property
    def _pad(self) -> str:
        return " *" if self.padded else ""

    @property
    def _cell(self) -> str:
        # A quote within a cell that does not start with one is just a character, as in 5" disk.
        plain = rf'[^"{self._mark}\r\n{self._pad[:1]}][^{self._mark}\r\n]*'
        return f'{self._pad}(?:{_OPENED}"|{plain}|)'

    @property
    def _row(self) -> str:
        # Counting the cells here too would take minutes for a wide file.
        return f"{self._cell}(?:{self._mark}{self._cell})*{_END}"


def rows_of(start: str, separator: str, most: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, read leniently, and where each ends."""
    lines = io.StringIO(start, newline="").readlines()
    ends = list(accumulate(map(len, lines)))
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    csv.field_size_limit(max(csv.field_size_limit(), len(start)))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    found = [(cells, ends[reader.line_num - 1]) for cells in islice(reader, most)]
    return [cells for cells, _ in found], [end for _, end in found]


def _matches(text: str, pattern: str) -> pl.Series:
    found: pl.Series = pl.Series([text]).str.extract_all(pattern)[0]
    return found
