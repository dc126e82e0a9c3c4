"""A table, view or query as a source."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import polars as pl

from haulage.data.keys import Span, shown
from haulage.data.native import column_of, from_native
from haulage.data.schema import Column, Kind, Schema
from haulage.errors import JobError, suggestion
from haulage.job import SourceSpec
from haulage.stores.protocol import FETCH_BYTES, Page, PartsFor, Table
from haulage.stores.sql.relation import Relation
from haulage.stores.sql.split import split
from haulage.stores.sql.store import SqlStore

_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)


class SqlTable(Table):
    def __init__(self, store: SqlStore, spec: SourceSpec) -> None:
        self.store, self.spec = store, spec
        if spec.table:
            source, found = store.table_sql(spec.table), store.describe(spec.table)
            if found is None:
                hint = suggestion(spec.table, store.tables()) if "." not in spec.table else ""
                raise JobError(f"`{store.connection.id}` has no table `{spec.table}`.{hint}")
        else:
            source = f"({(spec.query or '').rstrip().removesuffix(';')}\n) AS haulage_query"
            found = store.describe_query(source)
        unique = (
            i.columns
            for i in found.indexes
            if i.unique and all(c and not found[c].nullable for c in i.columns)
        )
        whole = replace(found, key=tuple(spec.key or found.key or next(unique, ())))
        self._every_row = Relation(store, source, whole)
        self._rows = self._every_row.where(spec.where)
        visible = spec.columns or [name for name in whole.names if name not in whole.hidden]
        needed = [*whole.key, *filter(None, [spec.changed_at])]
        if odd := next((name for name in [*visible, *needed] if _PATTERN.fullmatch(name)), None):
            raise JobError(
                f"Polars reads the column name `{odd}` of {whole.owner} as a pattern. "
                "Rename it with AS in a source `query`, or leave it out with `columns`."
            )
        self._schema = replace(
            whole.only([*visible, *needed]),
            hidden=frozenset(needed) - set(visible),
            partial=bool(set(whole.names) - whole.hidden - set(visible)),
        )

    @property
    def schema(self) -> Schema:
        return self._schema

    def notes(self) -> list[str]:
        self._check_key()
        notes = []
        if not self._leads_index(self.schema.key) and self.schema.indexes:
            notes.append(
                f"No index leads with the key, so each batch scans the table. {self._add(self.schema.key)}"
            )
        if self.spec.changed_at and self.schema.indexes and not self._leads_index([self._changed_at.name]):
            advice = self._add([self._changed_at.name])
            notes.append(f"`{self.spec.changed_at}` has no index, so each run scans the table. {advice}")
        return notes

    def _check_key(self) -> None:
        """Paging would skip rows whose key is null or repeated."""
        schema, rows = self.schema, self._rows
        if not schema.key:
            raise JobError(
                f"{schema.owner} has no primary key. Set `source.key` to columns that are unique in it."
            )
        indexed = any(index.unique and set(index.columns) <= set(schema.key) for index in schema.indexes)
        with self.store.patient() as store:
            store.query(f"SELECT 1 {rows.rest} LIMIT 0")
            for column in schema.key_columns:
                if column.kind is Kind.JSON:
                    raise JobError(
                        f"`{column.name}` is JSON, which has no order to page by. Set another `source.key`."
                    )
                for test, flaw in store.odd_keys(column, store.quote(column.name), indexed).items():
                    if store.query(f"SELECT 1 {rows.where(test).rest} LIMIT 1"):
                        raise JobError(
                            f"The key column `{column.name}` of {schema.owner} {flaw}. "
                            "Set another `source.key`, or leave those rows out with `where`."
                        )
            twice = f"SELECT {rows.key_sql} {rows.rest} GROUP BY {rows.key_sql} HAVING COUNT(*) > 1 LIMIT 1"
            if not indexed and (repeated := store.query(twice)):
                raise JobError(
                    f"The key {shown(schema.key)} is not unique in {schema.owner}: "
                    f"{shown(list(map(str, repeated[0])))} is there twice. Add columns to `source.key`."
                )

    def _leads_index(self, columns: Sequence[str]) -> bool:
        return any(index.columns[: len(columns)] == tuple(columns) for index in self.schema.indexes)

    def _add(self, columns: Sequence[str]) -> str:
        name = self.store.quote("_".join([(self.spec.table or "").split(".")[-1], *columns])[:64])
        return f"To add one: CREATE INDEX {name} ON {self._rows.source} ({self.store.quoted(columns)});"

    def require_index(self, columns: Sequence[str]) -> None:
        indexes = self.schema.indexes
        if not self.schema.is_view and not any(index.columns[0] in columns for index in indexes):
            raise JobError(
                f"{self.schema.owner} has no index on {shown(columns)}, so each batch would scan it. "
                f"{self._add(columns)}"
            )

    def split(self, parts_for: PartsFor, within: Span) -> list[Span]:
        return split(self._rows, self._every_row, parts_for, within, self._leads_index(self.schema.key))

    def number_range(self) -> tuple[int, int] | None:
        first, last = self._every_row.key_at(0), self._every_row.key_at(0, descending=True)
        return (int(first[0]), int(last[0])) if first and last else None

    def _names(self, columns: Sequence[str] | None) -> list[str]:
        return [
            name
            for name in self.schema.names
            if columns is None or name in columns or name in self.schema.key
        ]

    def read(self, span: Span, rows: int, columns: Sequence[str] | None = None) -> Iterator[Page]:
        return self._rows.sized_up().pages(span, rows, self._names(columns))

    def count(self, span: Span) -> int:
        return self._rows.within(span).count()

    def fetch(self, values: pl.DataFrame, columns: Sequence[str] | None = None, lock: bool = False) -> Page:
        names = self._names(columns)
        found = self._rows.fetch(values, names, matched=True, lock=lock, max_bytes=FETCH_BYTES)
        return Page(found.frame, self.schema.only(names), Span(), found.rejects)

    @property
    def _changed_at(self) -> Column:
        column = self.schema[self.spec.changed_at or ""]
        if column.kind not in self.store.TIMESTAMP_KINDS:
            raise JobError(
                f"`changed_at` must be a timestamp or seconds since 1970, "
                f"and `{column.name}` is {column.kind}."
            )
        return column

    def changed_since(self, moment: str) -> "SqlTable":
        since = (
            datetime.fromtimestamp(int(moment), UTC) if moment.isdecimal() else datetime.fromisoformat(moment)
        )
        since = since.astimezone(UTC).replace(tzinfo=None) if since.tzinfo else since
        if self.spec.overlap:
            since = max(since, datetime.min + self.spec.overlap) - self.spec.overlap
        changed = copy(self)
        changed._rows = self._rows.where(self.store.changed_test(self._changed_at, since))
        return changed

    def settled_until(self) -> str | None:
        moment = self.store.settled_until(self._every_row.source, self._changed_at, self.spec)
        return None if moment is None else moment.isoformat(" ")

    def mark(self, keys: pl.DataFrame, values: Mapping[str, Any]) -> None:
        def assigned(name: str, value: Any) -> str:
            given = pl.Series([value])
            literal = self.store.literals(from_native(given).values, column_of(name, given.dtype)).item()
            return f"{self.store.quote(self._every_row.schema[name].name)} = {literal or 'NULL'}"

        changes = ", ".join(assigned(*item) for item in values.items())
        update = f"UPDATE {self._rows.seeking(self.schema.key[0])} SET {changes}"
        if keys.is_empty():
            # Proves in the preflight that the columns and the right to update them exist.
            self.store.query(f"{update} WHERE 1 = 0")
        self._rows.change(update, keys)
