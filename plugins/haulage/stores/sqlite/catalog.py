"""What a SQLite file says about its tables: columns, indexes and foreign keys."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING

from haulage.data.schema import PRIMARY, ForeignKey, Index, Schema
from haulage.errors import JobError
from haulage.stores.sqlite import statements, values
from haulage.stores.sqlite.values import SQLiteColumn

if TYPE_CHECKING:
    from haulage.stores.sqlite.store import SQLiteStore

_SAMPLE_VALUES, _SAMPLE_ROWS = 1000, 100_000


@dataclass(frozen=True)
class Catalog:
    store: "SQLiteStore"

    def table(self, name: str) -> Schema | None:
        listed = (
            "SELECT type, sql FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')"
        )
        if not (found := self.store.query(listed, name)):
            return None
        (kind, create_sql), table = found[0], self.store.quote(name)
        described = self._described(name, table, statements.collations(create_sql))
        primary = self.store.query("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", name)
        schema = replace(
            described, key=tuple(row[0] for row in primary), owner=f"{self.store.connection.id}/{name}"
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
        has_own_index = any(index.name == PRIMARY for index in schema.indexes)
        if schema.key and not has_own_index:
            rowid, index_name = schema.key_columns[0], PRIMARY
        elif "rowid" not in map(str.lower, schema.names) and self._has_rowid(table):
            rowid, index_name = values.column("rowid", "INTEGER"), "rowid" if schema.key else PRIMARY
            schema = replace(schema, key=schema.key or ("rowid",), hidden=frozenset(["rowid"]))
        else:
            return schema
        rowid = replace(
            rowid, nullable=False, required=False, definition=SQLiteColumn("INTEGER", is_rowid=True)
        )
        return replace(schema.plus(rowid), indexes=(Index(index_name, (rowid.name,), True), *schema.indexes))

    def _has_rowid(self, table: str) -> bool:
        try:
            self.store.query(f"SELECT rowid FROM {table} LIMIT 0")
        except JobError:
            return False
        return True

    def _described(self, name: str, relation: str, collations: Mapping[int, str] = {}) -> Schema:
        columns = []
        listed = 'SELECT cid, name, type, "notnull", dflt_value, hidden FROM pragma_table_xinfo(?)'
        for at, named, declared, not_null, default, generated in self.store.query(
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
        rows = f"SELECT {self.store.quote(column)} AS v FROM {relation} LIMIT {_SAMPLE_ROWS}"
        sample = f"SELECT v FROM ({rows}) WHERE v IS NOT NULL LIMIT {_SAMPLE_VALUES}"
        return [stored for (stored,) in self.store.query(f"SELECT DISTINCT typeof(v) FROM ({sample})")]

    def _indexes(self, table: str) -> tuple[Index, ...]:
        listed = """SELECT list.name, list."unique" AND NOT list.partial, list.origin,
                (SELECT sql FROM sqlite_master WHERE type = 'index' AND name = list.name), info.name
            FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS info
            ORDER BY list.seq DESC, info.seqno"""
        indexes = []
        for (name, unique, origin, sql), parts in groupby(
            self.store.query(listed, table), lambda row: row[:4]
        ):
            columns = tuple(part[4] or "" for part in parts)
            own_name = {"pk": PRIMARY, "u": "_".join([table, *columns])}.get(origin, name)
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
            self.store.query(listed, table), lambda row: row[:4]
        ):
            ours, theirs = zip(*(part[4:] for part in parts), strict=True)
            if None not in theirs:
                keys.append(
                    ForeignKey("", ours, parent, theirs, f"ON DELETE {on_delete} ON UPDATE {on_update}")
                )
        return tuple(keys)

    def result_of(self, relation: str) -> Schema:
        # Only a view tells the declared types, and a temporary one needs no right to write.
        self.store.query(f"CREATE TEMP VIEW haulage_described AS SELECT * FROM {relation}")
        try:
            return replace(self._described("haulage_described", relation), owner="The source's query")
        finally:
            self.store.query("DROP VIEW temp.haulage_described")
