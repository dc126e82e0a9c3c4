"""SQLite's dialect, on one file."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from haulage.data.checked import Checked
from haulage.data.schema import Column, ForeignKey, Index, Kind, Schema
from haulage.errors import BadRowsError, JobError, TransientError
from haulage.job import SourceSpec
from haulage.stores.connection import Connection
from haulage.stores.protocol import Shape
from haulage.stores.sql.source import SqlTable
from haulage.stores.sql.store import Fetched, SqlStore, row_groups
from haulage.stores.sqlite import statements, values
from haulage.stores.sqlite.target import SQLiteTarget
from haulage.stores.sqlite.values import SQLiteColumn

_LOCK_SECONDS = 60
_ROWS_AT_ONCE = 16
_SAMPLE_VALUES, _SAMPLE_ROWS = 1000, 100_000
_TRANSIENT = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_SCHEMA)
_EPOCH = datetime(1970, 1, 1)


class SQLiteStore(SqlStore):
    # A write transaction holds the whole file, so no row needs a lock.
    BEGIN, LOCK, JOIN_IN_ORDER = "BEGIN IMMEDIATE", "", "CROSS JOIN"
    TIMESTAMP_KINDS = (*SqlStore.TIMESTAMP_KINDS, Kind.TEXT)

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
        listed = (
            "SELECT type, sql FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')"
        )
        if not self.path.exists() or not (found := self.query(listed, name)):
            return None
        (kind, create_sql), table = found[0], self.quote(name)
        described = self._described(name, table, statements.collations(create_sql))
        primary = self.query("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", name)
        schema = replace(
            described, key=tuple(row[0] for row in primary), owner=f"{self.connection.id}/{name}"
        )
        if kind == "view":
            return schema
        schema = replace(
            schema,
            indexes=self._indexes(name),
            foreign_keys=self._foreign_keys(name),
            definition=statements.table_definition(name, create_sql),
        )
        return self._with_rowid(schema, table)

    def _with_rowid(self, schema: Schema, table: str) -> Schema:
        """An INTEGER PRIMARY KEY is the rowid. Most other tables have one too, hidden."""
        has_own_index = any(index.name == "PRIMARY" for index in schema.indexes)
        if schema.key and not has_own_index:
            rowid, index_name = schema.key_columns[0], "PRIMARY"
        elif "rowid" not in map(str.lower, schema.names) and self._has_rowid(table):
            rowid, index_name = values.column("rowid", "INTEGER"), "rowid" if schema.key else "PRIMARY"
            schema = replace(schema, key=schema.key or ("rowid",), hidden=frozenset(["rowid"]))
        else:
            return schema
        rowid = replace(
            rowid, nullable=False, required=False, definition=SQLiteColumn("INTEGER", is_rowid=True)
        )
        return replace(schema.plus(rowid), indexes=(Index(index_name, (rowid.name,), True), *schema.indexes))

    def _has_rowid(self, table: str) -> bool:
        try:
            self.query(f"SELECT rowid FROM {table} LIMIT 0")
        except JobError:
            return False
        return True

    def _described(self, name: str, relation: str, collations: Mapping[int, str] = {}) -> Schema:
        columns = []
        listed = 'SELECT cid, name, type, "notnull", dflt_value, hidden FROM pragma_table_xinfo(?)'
        for at, named, declared, not_null, default, generated in self.query(
            f"{listed} WHERE hidden <> 1", name
        ):
            classes = [] if values.is_declared(declared) else self._storage_classes(named, relation)
            found = values.column(named, declared, classes)
            definition = replace(
                values.definition_of(found), default=default, collation=collations.get(at, "")
            )
            columns.append(
                replace(
                    found,
                    nullable=not not_null,
                    generated=bool(generated),
                    required=bool(not_null) and default is None and not generated,
                    definition=definition,
                )
            )
        return Schema(tuple(columns))

    def _storage_classes(self, column: str, relation: str) -> list[str]:
        rows = f"SELECT {self.quote(column)} AS v FROM {relation} LIMIT {_SAMPLE_ROWS}"
        sample = f"SELECT v FROM ({rows}) WHERE v IS NOT NULL LIMIT {_SAMPLE_VALUES}"
        return [stored for (stored,) in self.query(f"SELECT DISTINCT typeof(v) FROM ({sample})")]

    def _indexes(self, table: str) -> tuple[Index, ...]:
        listed = """SELECT list.name, list."unique" AND NOT list.partial, list.origin,
                (SELECT sql FROM sqlite_master WHERE type = 'index' AND name = list.name), info.name
            FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS info
            ORDER BY list.seq DESC, info.seqno"""
        indexes = []
        for (name, unique, origin, sql), parts in groupby(self.query(listed, table), lambda row: row[:4]):
            columns = tuple(part[4] or "" for part in parts)
            own_name = {"pk": "PRIMARY", "u": "_".join([table, *columns])}.get(origin, name)
            indexes.append(Index(own_name, columns, bool(unique), sql and statements.index_definition(sql)))
        return tuple(indexes)

    def _foreign_keys(self, table: str) -> tuple[ForeignKey, ...]:
        listed = """SELECT id,
                coalesce((SELECT name FROM sqlite_master WHERE name = "table" COLLATE NOCASE), "table"),
                on_delete, on_update, "from", coalesce(
                "to", (SELECT name FROM pragma_table_info(list."table") WHERE pk = list.seq + 1))
            FROM pragma_foreign_key_list(?) AS list ORDER BY id DESC, seq"""
        keys = []
        for (_, parent, on_delete, on_update), parts in groupby(
            self.query(listed, table), lambda row: row[:4]
        ):
            ours, theirs = zip(*(part[4:] for part in parts), strict=True)
            if None not in theirs:
                keys.append(
                    ForeignKey("", ours, parent, theirs, f"ON DELETE {on_delete} ON UPDATE {on_update}")
                )
        return tuple(keys)

    def describe_query(self, relation: str) -> Schema:
        # Only a view tells the declared types, and a temporary one needs no right to write.
        self.query(f"CREATE TEMP VIEW haulage_described AS SELECT * FROM {relation}")
        try:
            return replace(self._described("haulage_described", relation), owner="The source's query")
        finally:
            self.query("DROP VIEW temp.haulage_described")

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
