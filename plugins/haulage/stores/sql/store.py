"""What a SQL dialect supplies to the shared source and target."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from operator import length_hint
from typing import Any, ClassVar

import polars as pl

from haulage.data.batch import ROW, failures_in
from haulage.data.checked import Checked
from haulage.data.runs import runs
from haulage.data.schema import Column, Index, Kind, Schema
from haulage.errors import HaulageError
from haulage.job import SourceSpec, TargetSpec
from haulage.stores.connection import Connection
from haulage.stores.loose import folded
from haulage.stores.protocol import Shape, Source, Store, Target

VALUES = "haulage_values"
_GROUP_ROWS, _GROUP_CELLS, _GROUP_BYTES = 2000, 60_000, 4 << 20
_BYTES_BETWEEN_TUPLES = 8

Row = tuple[Any, ...]


@dataclass(frozen=True)
class Fetched:
    frame: pl.DataFrame
    """With ROW."""
    rejects: pl.DataFrame
    """The rows with a value that its column's type cannot hold. That value is null in `frame`."""
    complete: bool = True
    """False if reading stopped at the limit in bytes."""

    @classmethod
    def of(cls, columns: Sequence[Column], values: Sequence[Checked], complete: bool) -> "Fetched":
        named = {column.name: checked for column, checked in zip(columns, values, strict=True)}
        numbers = pl.Series(ROW, range(len(values[0].values)), pl.UInt32)
        frame = pl.DataFrame([numbers, *(checked.values.alias(name) for name, checked in named.items())])
        return cls(frame, failures_in(frame, named), complete)


class SqlStore(Store):
    transactional = True
    QUOTE: ClassVar[str]
    BEGIN: ClassVar[str]
    LOCK: ClassVar[str]
    """What makes a SELECT keep others from changing its rows."""
    JOIN_IN_ORDER: ClassVar[str]
    TIMESTAMP_KINDS: ClassVar[tuple[Kind, ...]] = (Kind.DATETIME, Kind.DATE, Kind.INT)
    row_keyword = ""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._entered = self.depth = 0
        """How many transactions have been entered, and how many of those the server has begun."""

    @abstractmethod
    def source(self, spec: SourceSpec) -> Source: ...

    @abstractmethod
    def target(self, shape: Shape) -> Target: ...

    @abstractmethod
    def tables(self) -> list[str]: ...

    @abstractmethod
    def identity(self, name: str) -> str: ...

    def quote(self, name: str) -> str:
        return self.QUOTE + name.replace(self.QUOTE, 2 * self.QUOTE) + self.QUOTE

    def quoted(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    @abstractmethod
    def table_sql(self, name: str) -> str: ...

    @abstractmethod
    def describe(self, name: str) -> Schema | None:
        """A table or view, with its primary key as the key. None if there is none of that name."""

    @abstractmethod
    def describe_query(self, relation: str) -> Schema: ...

    @abstractmethod
    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs a statement. For a small result, of which each value is text, a number or None."""

    @abstractmethod
    def select(
        self,
        columns: Sequence[Column],
        names: Sequence[str],
        rest: str,
        limit: int | None,
        max_bytes: int | None,
    ) -> Fetched:
        """SELECT `names` and then `rest`, which yields at most `limit` rows."""

    @abstractmethod
    def literals(self, values: pl.Series, column: Column) -> pl.Series:
        """Each value as SQL that cannot be read as anything else."""

    def through(self, table: str, indexes: Sequence[Index]) -> str:
        """The table, spelt so that a list of values is looked up in one of these indexes."""
        return table

    def comparable(self, sql: str, column: Column) -> str:
        """A value from a table of values, made fit to look up in an index of `column`."""
        return sql

    @abstractmethod
    def key_test(
        self, columns: Sequence[Column], names: Sequence[str], bound: pl.DataFrame, after: bool
    ) -> str:
        """Whether a row sorts after `bound`, or else not after it, in a form that an index can answer."""

    @abstractmethod
    def narrows(self, rest: str) -> bool:
        """Whether the planner answers this FROM and WHERE with an index other than the primary key."""

    @abstractmethod
    def sorted_afterwards(self, table: str, names: Sequence[str]) -> tuple[str, list[str]]:
        """The table and the columns of an ORDER BY, spelt so that the order is no reason for a scan."""

    def odd_keys(self, column: Column, name: str, indexed: bool) -> dict[str, str]:
        """Tests for values that cannot be paged by, each with what such a column does.

        `indexed` says that a unique index proves the key unique.
        """
        return {f"{name} IS NULL": "holds nulls"} if column.nullable else {}

    @abstractmethod
    def changed_test(self, column: Column, moment: datetime) -> str: ...

    @abstractmethod
    def settled_until(self, relation: str, column: Column, spec: SourceSpec) -> datetime | None: ...

    def existing_key(self, spec: TargetSpec, fields: Schema) -> list[str] | None:
        stored = self.describe(spec.name)
        field_of = {column.name: name for name, column in stored_columns(fields, stored).items()}
        return (
            [field_of[name] for name in stored.key] if stored and set(stored.key) <= set(field_of) else None
        )

    @contextmanager
    def patient(self) -> Iterator["SqlStore"]:
        """A store without a time-out, for statements that take as long as the table is large."""
        yield self

    def tuples(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.Series:
        """The literals of each row, with commas between them."""
        literals = (self.literals(rows[column.name], column).fill_null("NULL") for column in columns)
        return pl.select(pl.concat_str(literals, separator=",")).to_series()

    def tuples_test(self, names: Sequence[str], tuples: pl.Series) -> str:
        """Whether a row's values in several columns are one of `tuples`."""
        return f"({', '.join(names)}) IN (({tuples.str.join('),(').item()}))"

    def values_table(self, tuples: pl.Series, width: int) -> str:
        """A table named VALUES, whose columns are haulage_0, haulage_1 and so on."""
        names = ",".join(f"haulage_{at}" for at in range(width))
        rows = tuples.str.join(f"),{self.row_keyword}(").item()
        return f"(WITH v({names}) AS (VALUES {self.row_keyword}({rows})) SELECT * FROM v) AS {VALUES}"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Within another, it is a savepoint. It waits for `begin`: a batch that only reads locks nothing."""
        level = self._entered
        savepoint = f"SAVEPOINT haulage_{level}"
        end, undo = (f"RELEASE {savepoint}", f"ROLLBACK TO {savepoint}") if level else ("COMMIT", "ROLLBACK")
        self._entered += 1
        try:
            yield
            if self.depth > level:
                self.query(end)
        except BaseException:
            try:
                if self.depth > level:
                    self.query(undo)
            except HaulageError:
                self.close()
            raise
        finally:
            self._entered, self.depth = level, min(self.depth, level)

    def begin(self) -> None:
        """Comes before every write, and every read that locks."""
        while self.depth < self._entered:
            self.query(f"SAVEPOINT haulage_{self.depth}" if self.depth else self.BEGIN)
            self.depth += 1


def stored_columns(fields: Schema, stored: Schema | None) -> dict[str, Column]:
    """The stored column of each field that has one. A file's header may also differ in spaces."""
    columns = [column for column in stored.columns if column.name not in stored.hidden] if stored else []
    by_name = {c.name.lower(): c for c in columns} | {c.name: c for c in columns}
    found = {}
    for field in fields:
        if column := by_name.get(field.name) or by_name.get(field.name.lower()):
            found[field.name] = column
        elif field.loose and len(alike := [c for c in columns if folded(c.name) == folded(field.name)]) == 1:
            found[field.name] = alike[0]
    return found


def row_groups(fetch: Callable[[int], Sequence[Row]], width: int, most: int) -> Iterator[list[Row]]:
    """A driver's rows, a few megabytes at a time. While they are small it asks for `most` at once."""
    # More Python objects than this would not stay in the processor's cache.
    enough = max(2, min(_GROUP_ROWS, _GROUP_CELLS // width))
    group: list[Row] = []
    size, step, most = 0, 1, min(most, enough)
    while rows := fetch(step):
        group += rows
        row_bytes = 1 + sum(map(length_hint, rows[-1]))
        size += row_bytes * len(rows)
        if step < most or row_bytes * step > _GROUP_BYTES:
            step = max(1, min(4 * step, most, _GROUP_BYTES // row_bytes))
        # Polars copies the values of a lone row at every step.
        if len(group) >= enough or (size >= _GROUP_BYTES and len(group) > 1):
            yield group
            group, size = [], 0
    if group:
        yield group


def chunks(tuples: pl.Series, max_bytes: int) -> Iterator[pl.Series]:
    """Runs of about `max_bytes`, each for one statement. A longer tuple stands alone."""
    return (run for _, run in runs(tuples, max_bytes, overhead=_BYTES_BETWEEN_TUPLES))
