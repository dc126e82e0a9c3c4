"""MySQL's dialect, on one connection."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

import MySQLdb
import polars as pl
import pyarrow as pa
from MySQLdb.connections import Connection as Driver
from MySQLdb.constants import FLAG

from haulage.data.schema import PRIMARY, Column, Index, Kind, Schema, TableDefinition
from haulage.errors import BadRowsError, JobError, TransientError
from haulage.job import SourceSpec
from haulage.stores.connection import Connection
from haulage.stores.mysql import catalog, clock, session, values
from haulage.stores.mysql.target import MySQLTarget
from haulage.stores.protocol import BATCH_BYTES, Shape
from haulage.stores.scratch import ScratchFolder
from haulage.stores.sql.source import SqlTable
from haulage.stores.sql.store import Fetched, SqlStore, row_groups

_BUFFER_BYTES = 128 << 20
"""A result that cannot be larger is taken whole, which is quicker than row by row."""
_NO_SUCH_TABLE = 1146
_SORTS_BY_NUMBER = "sorts by number"
_SORTED_LENGTH = 768


class MySQLStore(SqlStore):
    QUOTE, BEGIN, LOCK, JOIN_IN_ORDER = "`", "BEGIN", " FOR UPDATE", "STRAIGHT_JOIN"

    def __init__(self, connection: Connection, patient: bool = False) -> None:
        super().__init__(connection)
        self._patient = patient
        self._driver: Driver | None = None
        self._used_at = 0.0
        self._folder: ScratchFolder | None = None
        self._patient_store: MySQLStore | None = None
        self._may_hold_a_dot: set[str] = set()
        """The names of new tables whose source has a dot in its own."""

    @contextmanager
    def _open(self, writing: bool = False) -> Iterator[Driver]:
        try:
            with session.translated(self.connection, writing):
                idle = monotonic() - self._used_at > session.timeout_of(self.connection) / 2
                if self._driver and idle and not (self.depth or self._patient):
                    # The server is about to end this session, or has.
                    self._driver.close()
                    self._driver = None
                self._used_at = monotonic()
                if self._driver is None:
                    if self.depth:
                        raise TransientError(
                            f"The connection to `{self.connection.id}` was lost in a transaction."
                        )
                    self._driver = self._connect()
                yield self._driver
        except TransientError:
            self.close()
            raise

    def _connect(self) -> Driver:
        self._folder = self._folder or ScratchFolder()
        try:
            driver = session.connect(self.connection, self._folder.name, self._patient)
        except MySQLdb.NotSupportedError:
            # Built on MariaDB's library, the driver cannot keep LOAD DATA to one folder, so it stays off.
            self._folder = None
            driver = session.connect(self.connection, None, self._patient)
        self.row_keyword = "" if session.is_mariadb(driver) else "ROW"
        return driver

    def close(self) -> None:
        if self._driver:
            with suppress(MySQLdb.Error):
                self._driver.close()
        if self._folder:
            self._folder.cleanup()
        if self._patient_store:
            self._patient_store.close()
        self._driver = self._folder = None

    @contextmanager
    def patient(self) -> Iterator["MySQLStore"]:
        self._patient_store = self._patient_store or MySQLStore(self.connection, patient=True)
        yield self._patient_store

    @property
    def is_mariadb(self) -> bool:
        with self._open() as driver:
            return session.is_mariadb(driver)

    @property
    def batch_file(self) -> Path | None:
        """The one file that the server can ask for, if the driver can hold it to that."""
        with self._open():
            return Path(self._folder.name, "batch") if self._folder else None

    @cached_property
    def variables(self) -> dict[str, str]:
        names = "'local_infile', 'max_allowed_packet', 'server_uuid', 'hostname', 'datadir', 'port'"
        names += ", 'lower_case_table_names', 'innodb_buffer_pool_size'"
        return dict(self.query(f"SHOW VARIABLES WHERE variable_name IN ({names})"))

    @property
    def packet_bytes(self) -> int:
        return int(self.variables["max_allowed_packet"])

    @cached_property
    def collations(self) -> set[str]:
        listed = "SELECT * FROM information_schema.collation_character_set_applicability"
        return {name for row in self.query(listed) for name in row}

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for row in self.records(sql)]

    def records(self, sql: str) -> list[dict[str, str | None]]:
        with self._open(writing=self.depth > 0) as driver:
            driver.query(sql.encode())
            if (result := driver.store_result()) is None:
                return []
            names = [
                f"{at}" if sql.startswith("SELECT") else field[0]
                for at, field in enumerate(result.describe())
            ]
            rows = result.fetch_row(0)
        texts = ([None if value is None else value.decode(errors="replace") for value in row] for row in rows)
        return [dict(zip(names, row, strict=True)) for row in texts]

    def write(self, sql: str) -> list[tuple[int, str]]:
        """Runs a statement, and returns the code and the text of each warning."""
        with self._open(writing=True) as driver:
            driver.query(sql.encode())
            warned = driver.warning_count()
        warnings = [(int(code), text) for _, code, text in self.query("SHOW WARNINGS")] if warned else []
        if len(warnings) < warned:
            # The server keeps only so many, and raising that takes a privilege.
            raise BadRowsError("was refused by the target")
        return warnings

    def select(
        self,
        columns: Sequence[Column],
        names: Sequence[str],
        rest: str,
        limit: int | None,
        max_bytes: int | None,
    ) -> Fetched:
        row_type = pa.struct([(str(at), pa.large_binary()) for at in range(len(columns))])
        largest = values.largest_row(columns)
        chunks, size, complete = [pa.array([], row_type)], 0, True
        with self._open() as driver:
            driver.query(f"SELECT {', '.join(map(values.selected, columns, names))} {rest}".encode())
            whole = limit is not None and largest < values.ANY_SIZE and limit * largest <= _BUFFER_BYTES
            result = driver.store_result() if whole else driver.use_result()
            for rows in row_groups(result.fetch_row, len(columns), max(1, BATCH_BYTES // largest)):
                # The rest of a result must be read, even if it is not wanted.
                if complete := max_bytes is None or size <= max_bytes:
                    chunks.append(pa.array(rows, row_type))
                    size += chunks[-1].nbytes
                rows.clear()
        return Fetched.of(columns, values.parse(chunks, columns), complete)

    def source(self, spec: SourceSpec) -> SqlTable:
        return SqlTable(self, spec)

    def target(self, shape: Shape) -> MySQLTarget:
        source = shape.fields.definition
        if isinstance(source, TableDefinition) and "." in source.name:
            self._may_hold_a_dot.add(shape.spec.name)
        return MySQLTarget(self, shape)

    def table_sql(self, name: str) -> str:
        """A name with a dot is database.table, unless the connection's database has such a table."""
        if "." in name and not (self.connection.schema and name in self._dotted_tables):
            database, table = name.split(".", 1)
            exists = "SELECT 1 FROM information_schema.schemata WHERE schema_name = "
            exists += values.text_literal(database)
            if not self.connection.schema or self.query(exists):
                return f"{self.quote(database)}.{self.quote(table)}"
            if name not in self._may_hold_a_dot:
                raise JobError(
                    f"`{self.connection.id}` has no table `{name}` and sees no database `{database}`."
                )
        return self.quote(name)

    @cached_property
    def _dotted_tables(self) -> list[str]:
        return [name for (name,) in self.query("SHOW TABLES LIKE '%.%'")]

    def tables(self) -> list[str]:
        return [
            name for name, kind in self.query("SHOW FULL TABLES") if "VIEW" not in kind and kind != "SEQUENCE"
        ]

    def left_behind(self) -> list[str]:
        lists = (
            "SELECT 'view', table_name FROM information_schema.views WHERE table_schema",
            "SELECT 'trigger', trigger_name FROM information_schema.triggers WHERE trigger_schema",
            "SELECT LOWER(routine_type), routine_name FROM information_schema.routines WHERE routine_schema",
            "SELECT 'event', event_name FROM information_schema.events WHERE event_schema",
        )
        return [
            f"{kind} {name}" for sql in lists for kind, name in self.query(f"{sql} = DATABASE() ORDER BY 2")
        ]

    def identity(self, name: str) -> str:
        server = [self.variables.get(part, "") for part in ("server_uuid", "hostname", "datadir", "port")]
        table = self.table_sql(name)
        table = f"{self.quote(self.connection.schema or '')}.{table}" if table == self.quote(name) else table
        return " ".join(
            [*server, table if self.variables["lower_case_table_names"] == "0" else table.lower()]
        )

    def describe(self, name: str) -> Schema | None:
        table = self.table_sql(name)
        with self._open() as driver:
            try:
                driver.query(f"DO (SELECT 1 FROM {table} LIMIT 0)".encode())
            except MySQLdb.ProgrammingError as error:
                if error.args[0] == _NO_SUCH_TABLE:
                    return None
                raise
        columns, indexes = (self.query(f"SHOW {what} FROM {table}") for what in ("FULL COLUMNS", "INDEX"))
        create_sql = self._create_sql(table, bool(indexes))
        return catalog.table(columns, indexes, create_sql, f"{self.connection.id}/{name}", self.is_mariadb)

    def _create_sql(self, table: str, has_index: bool) -> str | None:
        show = f"SHOW CREATE TABLE {table}"
        try:
            sql = self.records(show)[0].get("Create Table")
        except JobError:
            # Showing a view takes a privilege that reading it does not.
            if has_index:
                raise
            return None
        if not sql or sql.startswith("CREATE TABLE `"):
            return sql
        # ANSI_QUOTES has changed how names are quoted.
        self.query("SET @haulage_mode = @@sql_mode, sql_mode = ''")
        try:
            return self.records(show)[0]["Create Table"]
        finally:
            if self._driver:  # A lost session took the setting with it.
                self.query("SET sql_mode = @haulage_mode")

    def describe_query(self, relation: str) -> Schema:
        with self._open() as driver:
            driver.query(f"SELECT * FROM {relation} LIMIT 0".encode())
            result = driver.store_result()
            fields = list(zip(result.describe(), result.field_flags(), strict=True))
        asked = ", ".join(f"COLLATION(nothing.{self.quote(field[0])})" for field, _ in fields)
        one_row = f"(SELECT 1) AS one LEFT JOIN (SELECT * FROM {relation} LIMIT 0) AS nothing ON TRUE"
        collations = self.query(f"SELECT {asked} FROM {one_row}")[0]
        columns = []
        for (field, flags), collation in zip(fields, collations, strict=True):
            type_sql = catalog.result_type(field, flags, collation != "binary")
            is_text = type_sql.startswith(("varchar", "longtext"))
            extra = _SORTS_BY_NUMBER * bool(flags & (FLAG.ENUM | FLAG.SET))
            columns.append(catalog.column(field[0], type_sql, collation if is_text else None, True, extra))
        return Schema(tuple(columns), owner="The source's query")

    def literals(self, given: pl.Series, column: Column) -> pl.Series:
        literals = values.literals(given, column)
        charset = values.definition_of(column).charset
        if (
            charset in (None, "utf8mb4")
            or column.kind is not Kind.TEXT
            or not given.str.contains(r"[^\x00-\x7f]").any()
        ):
            return literals
        before, after = self.comparable("\0", column).split("\0")
        return before + literals + after

    def through(self, table: str, indexes: Sequence[Index]) -> str:
        # For a long list MySQL goes by statistics, and stale ones make it scan the table for every batch.
        lines = ((index.name, index.definition.text) for index in indexes if index.definition)
        usable = [name for name, line in lines if not re.search("^FULLTEXT|^SPATIAL|INVISIBLE|IGNORED", line)]
        return f"{table} FORCE INDEX ({self.quoted(usable)})" if usable else table

    def comparable(self, sql: str, column: Column) -> str:
        definition = values.definition_of(column)
        if column.kind in (Kind.DATE, Kind.DATETIME) and self.is_mariadb:
            return f"CAST({sql} AS DATETIME(6))"  # As text, 2021-02-30 would match nothing.
        return (
            f"CONVERT({sql} USING {definition.charset}) COLLATE {definition.collation}"
            if definition.charset
            else sql
        )

    def key_test(
        self, columns: Sequence[Column], names: Sequence[str], bound: pl.DataFrame, after: bool
    ) -> str:
        # MySQL scans for (a, b) > (1, 2), so the comparison is spelt out.
        test = ""
        for column, name in reversed(list(zip(columns, names, strict=True))):
            value = self._sort_value(bound[column.name], column)
            beyond = f"{name} {'>' if after else '<' if test else '<='} {value}"
            test = f"({beyond} OR ({name} = {value} AND {test}))" if test else beyond
        return test

    def _sort_value(self, given: pl.Series, column: Column) -> str:
        """An ENUM or a SET sorts by number, but compares with text as text."""
        definition, value = values.definition_of(column), given.item()
        chosen = value.split(",") if definition.base == "set" else [value]
        if definition.base in ("enum", "set") and not set(chosen) <= {"", *definition.members}:
            raise JobError(
                f"MySQL does not show every member of `{column.name}`, as with an emoji, so it cannot be "
                "paged by. Choose another key, or CAST it to CHAR in a `query`."
            )
        if definition.base == "enum":
            return str(definition.members.index(value) + 1 if value in definition.members else 0)
        if definition.base == "set":
            return str(sum(1 << definition.members.index(member) for member in chosen if member))
        return str(self.literals(given, column).item())

    def odd_keys(self, column: Column, name: str, indexed: bool) -> dict[str, str]:
        tests = super().odd_keys(column, name, indexed)
        if values.definition_of(column).extra == _SORTS_BY_NUMBER:
            tests["TRUE"] = "is an ENUM or a SET, which a query must CAST to CHAR to page by it"
        may_be_long = (column.length or column.max_bytes or _SORTED_LENGTH + 1) > _SORTED_LENGTH
        if column.kind in (Kind.TEXT, Kind.BYTES) and may_be_long and not indexed:
            flaw = f"holds values longer than {_SORTED_LENGTH} characters, which MySQL sorts by their start"
            tests[f"CHAR_LENGTH({name}) > {_SORTED_LENGTH}"] = flaw
        return tests

    def narrows(self, rest: str) -> bool:
        step = self.records(f"EXPLAIN {'' if self.is_mariadb else 'FORMAT=TRADITIONAL'} SELECT 1 {rest}")[0]
        return step["type"] not in ("ALL", "index") and step["key"] != PRIMARY

    def sorted_afterwards(self, table: str, names: Sequence[str]) -> tuple[str, list[str]]:
        return f"{table} IGNORE INDEX FOR ORDER BY (PRIMARY)", list(names)

    def changed_test(self, column: Column, moment: datetime) -> str:
        name = self.quote(column.name)
        return f"{name} >= {clock.moment_sql(column, moment)}" + f" OR {name} IS NULL" * column.nullable

    def settled_until(self, relation: str, column: Column, spec: SourceSpec) -> datetime | None:
        with self.patient() as store:
            return clock.settled_until(store, relation, column, spec)

    def replica_lag(self) -> timedelta | None:
        if not (channels := self.records("SHOW REPLICA STATUS")):
            raise JobError(f"`{self.connection.id}` is not a replica. Remove it from `throttle.replicas`.")
        lags = [
            channel.get("Seconds_Behind_Source") or channel.get("Seconds_Behind_Master")
            for channel in channels
        ]
        return None if None in lags else timedelta(seconds=max(int(lag or 0) for lag in lags))
