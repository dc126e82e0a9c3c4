"""Writes to SQLite."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter, length_hint
from typing import TYPE_CHECKING, Any

import polars as pl

from haulage.data.batch import Batch, rejects_for
from haulage.data.checked import NEEDS_LOSSY
from haulage.data.schema import Column, Kind
from haulage.errors import JobError
from haulage.stores.sql.target import SqlTarget
from haulage.stores.sqlite import values
from haulage.stores.sqlite.statements import SQLiteIndex, SQLiteTable
from haulage.stores.sqlite.values import EXACT_DECIMAL, UNSIGNED, SQLiteColumn

if TYPE_CHECKING:
    from haulage.stores.sqlite.store import SQLiteStore

_TYPES = {
    Kind.BOOL: "BOOLEAN",
    Kind.INT: "INTEGER",
    Kind.FLOAT: "REAL",
    Kind.TEXT: "TEXT",
    Kind.BYTES: "BLOB",
    Kind.DATE: "DATE",
    Kind.DATETIME: "DATETIME",
    Kind.TIME: "TIME",
}
_NOT_A_NUMBER = "is NaN, which SQLite stores as null"


class SQLiteTarget(SqlTarget):
    store: "SQLiteStore"

    def new_column(self, field: Column) -> Column:
        # A zero date may become null, and SQLite cannot drop a NOT NULL later.
        nullable = (field.nullable or field.zero_dates) and field.name not in self.key
        if isinstance(field.definition, SQLiteColumn):
            return replace(field, nullable=nullable, generated=False)
        if field.kind is Kind.DECIMAL:
            known = field.precision is not None and field.scale is not None
            declared = EXACT_DECIMAL + f"({field.precision},{field.scale})" * known
        else:
            is_unsigned = field.kind is Kind.INT and field.unsigned and field.bits == 64
            declared = UNSIGNED if is_unsigned else _TYPES.get(field.kind, "JSON TEXT")
        return replace(values.column(field.name, declared), nullable=nullable)

    def held_as(self, stored: Column) -> Column:
        declared = stored.definition.text.upper() if stored.definition else ""
        if stored.kind is Kind.DECIMAL and declared.startswith(EXACT_DECIMAL):
            return replace(stored, loose=False)
        if stored.kind is Kind.DECIMAL:
            return replace(stored, loose=False, precision=None, scale=None)
        if not values.is_declared(declared):
            # The column takes anything, so the field's own type stands.
            names = (name for name, column in self._columns.items() if column.name == stored.name)
            name = next(names, stored.name)
            own = self.new_column(self.shape.fields[name])
            return replace(own, nullable=stored.nullable, generated=stored.generated)
        return stored

    @property
    def _options(self) -> str:
        """The source's, if every column is too: STRICT allows only a few types."""
        fields = self.shape.fields
        as_they_are = all(isinstance(field.definition, SQLiteColumn) for field in fields)
        return fields.definition.text if isinstance(fields.definition, SQLiteTable) and as_they_are else ""

    def _column_sql(self, field: Column, added: bool = False) -> str:
        column = self.new_column(field)
        definition = values.definition_of(column)
        # Outside a STRICT table, ANY turns text into numbers.
        takes_any = definition.text.upper() == "ANY" and (added or "STRICT" not in self._options)
        declared = "" if takes_any else definition.text
        default = f" DEFAULT ({definition.default})" if definition.default and not added else ""
        not_null = " NOT NULL" * (not column.nullable and not added)
        return f"{self.store.quote(field.name)} {declared}{not_null}{default}{definition.collation}"

    def create_sql(self) -> list[str]:
        fields, key, quoted = self.shape.fields, self.shape.indexed_key, self.store.quoted
        lines = [
            *map(self._column_sql, fields),
            f"PRIMARY KEY ({quoted(key)})",
            *map(self.foreign_key_sql, fields.foreign_keys),
        ]
        statements = [f"CREATE TABLE IF NOT EXISTS {self.table} ({', '.join(lines)}) {self._options}"]
        for index in fields.indexes:
            if isinstance(index.definition, SQLiteIndex) and self.shape.twin:
                unique, terms = index.definition.unique, index.definition.text
            elif all(index.columns) and list(index.columns) != key:
                unique, terms = index.unique, f"({quoted(index.columns)})"
            else:
                continue
            # An index's name is unique in the whole file.
            name = self.store.quote(f"{self.shape.spec.name}_{index.name}")
            statements.append(
                f"CREATE {'UNIQUE ' * unique}INDEX IF NOT EXISTS {name} ON {self.table} {terms}"
            )
        return statements

    def add_column_sql(self, field: Column) -> str:
        return f"ALTER TABLE {self.table} ADD COLUMN {self._column_sql(field, added=True)}"

    def change_column_advice(self, stored: Column, field: Column | None) -> str:
        drop = f"ALTER TABLE {self.table} DROP COLUMN {self.store.quote(stored.name)};"
        return f"drop the column, which SQLite cannot change: {drop}" + (
            f" {self.add_column_sql(field)};" if field else ""
        )

    def check(self) -> list[str]:
        if not self.store.path.parent.is_dir():
            raise JobError(
                f"The folder of {self.store.path} does not exist. "
                "Create it, or correct the connection's host."
            )
        return super().check()

    def encode(self, batch: Batch) -> Batch:
        batch = super().encode(batch)
        for column in (column for column in self.schema if column.kind is Kind.FLOAT):
            floats = batch.frame[column.name]
            signed_zero = (1 / floats == -math.inf) & (floats == 0)
            if column.name in (self.shape.spec.lossy or ()):
                batch = replace(batch, frame=batch.frame.with_columns(floats.set(signed_zero, 0.0)))
            elif values.is_declared(values.definition_of(column).text):
                reason = f"is a negative zero, which SQLite stores as 0.0{NEEDS_LOSSY}"
                batch = batch.rejecting_where(signed_zero, column.name, reason)
            batch = batch.rejecting_where(batch.frame[column.name].is_nan(), column.name, _NOT_A_NUMBER)
        return batch

    def define(self, statements: Sequence[str]) -> None:
        with self.store.open(create=True), self.store.transaction():
            self.store.begin()
            for statement in statements:
                self.store.query(statement)

    def insert(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        names = self.rows.sql_names([column.name for column in columns])
        # OR ABORT overrides a table's ON CONFLICT REPLACE, which would delete the other row.
        sql = f"INSERT OR ABORT INTO {self.table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        return self._for_each(sql, rows, columns)

    def update(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        assignments = ", ".join(
            f"{name} = ?" for name in self.rows.sql_names([column.name for column in columns])
        )
        key = " AND ".join(f"{name} = ?" for name in self.rows.sql_names(self.key))
        sql = f"UPDATE OR ABORT {self.table} SET {assignments} WHERE {key}"
        return self._for_each(sql, rows, [*columns, *self.schema.key_columns])

    def _for_each(self, sql: str, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        """Goes on after each row that a constraint refuses."""
        positions = iter(range(rows.height))
        lists = (values.parameters(rows[column.name], column) for column in columns)
        # zip takes a position only as it hands out a row, so those left tell which row failed.
        remaining: Iterator[tuple[Any, ...]] = map(
            itemgetter(1), zip(positions, zip(*lists, strict=True), strict=True)
        )
        refused: dict[int, tuple[str, str]] = {}
        with self.store.open() as driver:
            while True:
                try:
                    driver.executemany(sql, remaining)
                    break
                except sqlite3.IntegrityError as error:
                    if not driver.in_transaction:
                        raise JobError(f"A trigger on {self.label} rolled the batch back: {error}.") from None
                    if cause := self._cause(error):
                        refused[rows.height - length_hint(positions) - 1] = cause
        fields, reasons = (
            pl.Series([cause[at] for cause in refused.values()], dtype=pl.String) for at in (0, 1)
        )
        return rejects_for(rows[list(refused)] if refused else rows.clear(), fields, reasons)

    def _cause(self, error: sqlite3.IntegrityError) -> tuple[str, str] | None:
        """The field and the reason. None for a key that is taken, which is the engine's to settle."""
        if error.sqlite_errorcode not in (
            sqlite3.SQLITE_CONSTRAINT_UNIQUE,
            sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY,
        ):
            return "", f"was refused by the target: {error}"
        named = str(error).partition(": ")[2]
        columns = tuple(part[len(self.shape.spec.name) + 1 :] for part in named.split(", "))
        if set(columns) == {self.rows.stored_names[name] for name in self.key}:
            return None
        index = next(
            (i.name for i in (self.stored.indexes if self.stored else ()) if i.columns == columns), named
        )
        return ", ".join(columns), f"clashes with another row on the unique index {index}"
