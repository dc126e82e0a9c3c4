"""What the source asks of the reader of one file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from upath import UPath

from haulage.data.schema import Column
from haulage.job import SourceSpec

FILE, SHEET, LINE = "source_file", "source_sheet", "source_row"
FAULT, FAULT_FIELD = "__haulage_fault", "__haulage_fault_field"


@dataclass(frozen=True)
class Heading:
    """The columns of one file or sheet."""

    columns: list[Column]
    place: str
    """Where their names stand, for a message."""
    sheet: str = ""


@dataclass(frozen=True)
class Rows:
    heading: Heading
    frame: pl.DataFrame
    """The heading's columns, LINE, and for a row that cannot be read, FAULT and perhaps FAULT_FIELD."""


class Reader(ABC):
    def __init__(self, path: UPath, name: str, spec: SourceSpec) -> None:
        self.path, self.name, self.spec = path, name, spec

    @abstractmethod
    def heading(self) -> Heading:
        """That of the first sheet, if there are several."""

    @abstractmethod
    def estimate(self) -> int:
        """About how many rows there are. It is cheap, and raises for a file that is plainly wrong."""

    @abstractmethod
    def read(self, rows: int) -> Iterator[Rows]: ...

    def notes(self) -> list[str]:
        return []

    @property
    def decimal_marks(self) -> str:
        """Those that the file's numbers may have if the job does not say. See `Numerals.possible`."""
        return "."


def no_faults(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.lit(None, pl.String).alias(name) for name in (FAULT, FAULT_FIELD))


def faulting(frame: pl.DataFrame, reason: pl.Expr | pl.Series, field: str | None = None) -> pl.DataFrame:
    """With this fault in the rows where it is not null and that have none yet."""
    first = pl.col(FAULT).is_null()
    return frame.with_columns(
        pl.col(FAULT).fill_null(reason),
        pl.when(first).then(pl.lit(field, pl.String)).otherwise(FAULT_FIELD).alias(FAULT_FIELD),
    )
