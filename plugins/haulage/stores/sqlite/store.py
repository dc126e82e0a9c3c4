"""SQLite's dialect, on one file."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from haulage.data.checked import Checked
from haulage.data.schema import Column, Kind, Schema
from haulage.errors import BadRowsError, JobError, TransientError
from haulage.job import SourceSpec
from haulage.stores.connection import Connection
from haulage.stores.protocol import Shape
from haulage.stores.sql.source import SqlTable
from haulage.stores.sql.store import Fetched, SqlStore, row_groups
from haulage.stores.sqlite import values
from haulage.stores.sqlite.catalog import Catalog
from haulage.stores.sqlite.target import SQLiteTarget

_LOCK_SECONDS = 60
_ROWS_AT_ONCE = 16
_TRANSIENT = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_SCHEMA)
_EPOCH = datetime(1970, 1, 1)


class SQLiteStore(SqlStore):
    # A write transaction holds the whole file, so no row needs a lock.
    QUOTE, BEGIN, LOCK, JOIN_IN_ORDER = "`", "BEGIN IMMEDIATE", "", "CROSS JOIN"
    TIMESTAMP_KINDS = (*SqlStore.TIMESTAMP_KINDS, Kind.TEXT)
    in_process = True

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        if not (location := connection.host or connection.schema):
            raise JobError(
                f"The connection `{connection.id}` names no file. Put the database's path in its host."
            )
        self.path = Path(location.removeprefix("file:").partition("?")[0]).expanduser().resolve()
        self._driver: sqlite3.Connection | None = None

    @contextmanager
    def open(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if self._driver is None:
                self._driver = sqlite3.connect(
                    f"{self.path.as_uri()}?mode={'rwc' if create else 'rw'}",
                    timeout=_LOCK_SECONDS,
                    isolation_level=None,
                    check_same_thread=False,
                    uri=True,
                    cached_statements=0,  # One that lists a batch's keys takes megabytes, and never recurs.
                )
                self._driver.execute("PRAGMA cache_size = -16384")
            yield self._driver
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            message = f"SQLite at `{self.connection.id}` ({self.path}) said: {error}."
            if code in _TRANSIENT:
                raise TransientError(message) from None
            if code == sqlite3.SQLITE_CONSTRAINT:
                raise BadRowsError(f"was refused by the target: {error}") from None
            raise JobError(message) from None

    def close(self) -> None:
        if self._driver:
            self._driver.close()
        self._driver = None

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.open() as driver:
            return driver.execute(sql, parameters).fetchall()

    def select(
        self,
        columns: Sequence[Column],
        names: Sequence[str],
        rest: str,
        limit: int | None,
        max_bytes: int | None,
    ) -> Fetched:
        sql = f"SELECT {', '.join(names)} {rest}"
        with self.open() as driver:
            try:
                return _read(driver, sql, columns, max_bytes)
            except sqlite3.OperationalError as error:
                if hasattr(error, "sqlite_errorcode"):
                    raise
            # The error was Python's own: some text is not UTF-8, and its row must be found.
            driver.text_factory = _text_or_not
            return _read(driver, sql, columns, max_bytes)

    def source(self, spec: SourceSpec) -> SqlTable:
        self._require_file()
        return SqlTable(self, spec)

    def _require_file(self) -> None:
        if not self.path.is_file():
            raise JobError(
                f"The connection `{self.connection.id}` names {self.path}, and there is no such file."
            )

    def target(self, shape: Shape) -> SQLiteTarget:
        return SQLiteTarget(self, shape)

    def table_sql(self, name: str) -> str:
        return self.quote(name)

    def tables(self) -> list[str]:
        self._require_file()
        listed = self.query("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
        return [name for (name,) in listed if not name.startswith("sqlite_")]

    def left_behind(self) -> list[str]:
        others = "SELECT type, name FROM sqlite_master WHERE type IN ('view', 'trigger') ORDER BY 1 DESC, 2"
        return [f"{kind} {name}" for kind, name in self.query(others)]

    def identity(self, name: str) -> str:
        return f"{self.path} {name.lower()}"

    def describe(self, name: str) -> Schema | None:
        return Catalog(self).table(name) if self.path.exists() else None

    def describe_query(self, relation: str) -> Schema:
        return Catalog(self).result_of(relation)

    def literals(self, given: pl.Series, column: Column) -> pl.Series:
        return values.literals(given, column)

    def tuples_test(self, names: Sequence[str], tuples: pl.Series) -> str:
        return f"({', '.join(names)}) IN (SELECT * FROM {self.values_table(tuples, len(names))})"

    def key_test(
        self, columns: Sequence[Column], names: Sequence[str], bound: pl.DataFrame, after: bool
    ) -> str:
        return f"({', '.join(names)}) {'>' if after else '<='} ({self.tuples(bound, columns).item()})"

    def narrows(self, rest: str) -> bool:
        steps = [step[3] for step in self.query(f"EXPLAIN QUERY PLAN SELECT 1 {rest}")]
        return not any(step.startswith("SCAN") or "PRIMARY KEY" in step for step in steps)

    def sorted_afterwards(self, table: str, names: Sequence[str]) -> tuple[str, list[str]]:
        return table, [f"+{name}" for name in names]

    def odd_keys(self, column: Column, name: str, indexed: bool) -> dict[str, str]:
        if values.definition_of(column).is_rowid:
            return {}
        stored = {Kind.INT: "integer", Kind.FLOAT: "real", Kind.BYTES: "blob"}.get(column.kind, "text")
        test = "IN ('null', 'blob')" if column.loose or column.unsigned else f"<> '{stored}'"
        return {f"typeof({name}) {test}": "holds nulls or values of several types"}

    def changed_test(self, column: Column, moment: datetime) -> str:
        """A value that is no moment counts as changed. The comparisons with text are there for the index."""
        name = self.quote(column.name)
        if column.kind is Kind.INT:
            return f"{name} >= {(moment - _EPOCH) // timedelta(seconds=1)} OR {name} IS NULL"
        day_before = (max(moment, _EPOCH) - timedelta(days=1)).date()
        later = f"coalesce(julianday({name}) >= julianday('{moment}'), 1)"
        return f"({name} >= '{day_before}' AND {later}) OR {name} < '1000-' OR {name} IS NULL"

    def settled_until(self, relation: str, column: Column, spec: SourceSpec) -> datetime | None:
        """SQLite has one writer at a time, so rows are committed in the order of their stamps."""
        name = self.quote(column.name)
        if column.kind is Kind.INT:
            now = "CAST(strftime('%s') AS INTEGER)"
            newest = f"SELECT datetime(max({name}), 'unixepoch') FROM {relation} WHERE {name} <= {now}"
        else:
            past = (
                f"{name} >= '1000-' AND julianday({name}) <= min(julianday(), julianday('now', 'localtime'))"
            )
            newest = f"SELECT strftime('%Y-%m-%d %H:%M:%f', {name}) FROM {relation} WHERE {past}"
            newest += f" ORDER BY {name} DESC LIMIT 1"
        found = self.query(newest)
        return datetime.fromisoformat(found[0][0]) if found and found[0][0] else None


def _text_or_not(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return values.NotText(raw)


def _read(driver: sqlite3.Connection, sql: str, columns: Sequence[Column], max_bytes: int | None) -> Fetched:
    chunks, size = [], 0
    with closing(driver.execute(sql)) as cursor:
        groups = row_groups(cursor.fetchmany, len(columns), _ROWS_AT_ONCE)
        while (max_bytes is None or size <= max_bytes) and (rows := next(groups, None)):
            chunks.append(list(map(values.typed, zip(*rows, strict=True), columns)))
            size += sum(int(checked.values.estimated_size()) for checked in chunks[-1])
        complete = next(groups, None) is None
    by_column = zip(*chunks or [[values.typed((), column) for column in columns]], strict=True)
    return Fetched.of(columns, [_joined(parts) for parts in by_column], complete)


def _joined(parts: Sequence[Checked]) -> Checked:
    joined = pl.concat([part.values for part in parts], rechunk=True)
    if all(part.reasons is None for part in parts):
        return Checked(joined)
    none = pl.Series(dtype=pl.String)
    return Checked(
        joined, pl.concat([none.clear(len(p.values)) if p.reasons is None else p.reasons for p in parts])
    )
