"""The table that Haulage creates: a MySQL source's twin, or else the nearest that loses nothing."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from haulage.data.convert import settled
from haulage.data.schema import PRIMARY, Column, Index, Kind
from haulage.stores.mysql import catalog
from haulage.stores.mysql.catalog import STRING, MySQLColumn, MySQLIndex, MySQLTable
from haulage.stores.protocol import Shape

if TYPE_CHECKING:
    from haulage.stores.mysql.store import MySQLStore

UNFINISHED = "'Haulage has yet to build this table''s indexes'"
"""The comment of a table whose indexes wait for the rows, so that any later run can finish it."""

_INDEX_BYTES = 3072
_PREFIX = 100
_MARIADB_TYPES = ("uuid", "inet4", "inet6")
_PLAIN_ATTRIBUTE = re.compile(
    rf"(AUTO_INCREMENT|(?:DEFAULT|ON UPDATE) CURRENT_TIMESTAMP(?:\(\d?\))?"
    rf"|(?:DEFAULT|COMMENT) (?:b?{STRING}|-?[\d.]+(?!\S)))|{STRING}|`[^`]*`",
    re.IGNORECASE,
)
"""What means the same in any table, on MySQL and on MariaDB."""


@dataclass(frozen=True)
class NewTable:
    store: "MySQLStore"
    shape: Shape

    @property
    def _source(self) -> MySQLTable:
        given = self.shape.fields.definition
        default = MySQLTable("DEFAULT CHARSET=utf8mb4", "", "", "''", (), self.store.is_mariadb)
        return given if isinstance(given, MySQLTable) else default

    @property
    def _same_dialect(self) -> bool:
        return self._source.is_mariadb == self.store.is_mariadb

    @property
    def _keeps_formulas(self) -> bool:
        return self.shape.twin and self._same_dialect

    @property
    def _options(self) -> str:
        return re.sub(r"(?<=COLLATE=)\w+", lambda found: self._collation(found[0]), self._source.text)

    @property
    def _same_primary(self) -> str | None:
        """The source's own words for the primary key, which may hold prefixes and directions."""
        for index in self.shape.fields.indexes:
            if index.name == PRIMARY and list(index.columns) == self.shape.indexed_key:
                return index.definition.text if isinstance(index.definition, MySQLIndex) else None
        return None

    def column(self, field: Column) -> Column:
        given, in_key = field.definition, field.name in self.shape.indexed_key
        nullable = field.nullable and not in_key
        if not isinstance(given, MySQLColumn) or (in_key and _is_lob(field) and not self._same_primary):
            type_sql = self._type(settled(field))
            collation = self._exact_collation if type_sql.startswith(("varchar", "longtext")) else None
            return catalog.column(field.name, type_sql, collation, nullable)
        names_columns = "`" in re.sub(STRING, "", given.text) or "GENERATED" in given.text
        if (
            self._same_dialect
            and nullable == field.nullable
            and (self._keeps_formulas or not names_columns)
            and ("auto_increment" not in given.extra or self._may_count(field))
            and (given.collation and self._collation(given.collation)) == given.collation
        ):
            return field
        return self._plain(field, given, nullable)

    def _may_count(self, field: Column) -> bool:
        """AUTO_INCREMENT needs an index that leads with its column."""
        leading = (index.columns[0] for index in self.shape.fields.indexes)
        return field.name == self.shape.indexed_key[0] or (self.shape.twin and field.name in leading)

    def _plain(self, field: Column, given: MySQLColumn, nullable: bool) -> Column:
        """The same type, without what only holds in the source's table or on its kind of server."""
        type_sql, collation = given.bare_type, given.collation and self._collation(given.collation)
        if field.kind is Kind.JSON:
            type_sql, collation = "json", None
        elif given.base in _MARIADB_TYPES and not self.store.is_mariadb:
            type_sql, collation = "varchar(45)", self._exact_collation
        plain = catalog.column(field.name, type_sql, collation, nullable)
        assert isinstance(plain.definition, MySQLColumn)
        kept = [
            attribute
            for attribute in _PLAIN_ATTRIBUTE.findall(given.text)
            if (attribute != "AUTO_INCREMENT" or self._may_count(field))
            and not (attribute.startswith("DEFAULT") and (_is_lob(field) or field.kind is Kind.JSON))
        ]
        text = " ".join(filter(None, [plain.definition.text, "NULL" * nullable, *kept]))
        return replace(plain, definition=replace(plain.definition, text=text))

    @property
    def _exact_collation(self) -> str:
        """Only identical texts are equal in it."""
        return "utf8mb4_nopad_bin" if self.store.is_mariadb else "utf8mb4_0900_bin"

    def _collation(self, name: str) -> str:
        """MySQL and MariaDB each have collations that the other lacks."""
        if name in self.store.collations:
            return name
        if not name.startswith("utf8mb4"):
            return f"{name.split('_')[0]}_bin"
        caseless = "utf8mb4_unicode_520_nopad_ci" if self.store.is_mariadb else "utf8mb4_0900_ai_ci"
        return caseless if name.endswith("_ci") and not name.endswith("_as_ci") else self._exact_collation

    def _type(self, field: Column) -> str:
        fields = self.shape.fields
        unique = [tuple(self.shape.indexed_key), *(index.columns for index in fields.indexes if index.unique)]
        unique += [key.columns for key in fields.foreign_keys]
        sharing = [
            sum(fields[name].kind in (Kind.TEXT, Kind.BYTES) for name in columns)
            for columns in unique
            if field.name in columns
        ]
        room = (_INDEX_BYTES - 128) // max([1, *sharing])
        match field.kind:
            case Kind.BOOL:
                return "tinyint(1)"
            case Kind.INT:
                return "bigint" + " unsigned" * (field.unsigned and field.bits == 64)
            case Kind.FLOAT:
                return "float" if field.bits == 32 else "double"
            case Kind.DECIMAL:
                known = field.precision is not None and field.scale is not None
                scale = min(field.scale or 0, 30)
                return (
                    f"decimal({min(max(field.precision or 0, scale), 65)},{scale})"
                    if known
                    else "decimal(65,30)"
                )
            case Kind.TEXT:
                return f"varchar({min(field.length or room, room // 4)})" if sharing else "longtext"
            case Kind.BYTES:
                return f"varbinary({room})" if sharing else "longblob"
            case Kind.DATE:
                return "date"
            case Kind.DATETIME | Kind.TIME:
                return f"{field.kind}({6 if field.scale is None else min(field.scale, 6)})"
        return "json"

    def column_sql(self, field: Column, table_options: str = "") -> str:
        definition = self.column(field).definition
        assert isinstance(definition, MySQLColumn)
        text = definition.text
        if f"COLLATE={definition.collation}" in table_options.split() and text.startswith(definition.type):
            text = definition.bare_type + text.removeprefix(definition.type)
        return f"{self.store.quote(field.name)} {text}"

    def _index_sql(self, index: Index) -> str:
        if isinstance(index.definition, MySQLIndex):
            return re.sub("^PRIMARY KEY", "UNIQUE KEY", index.definition.text)
        columns = (self.column(self.shape.fields[name]) for name in index.columns)
        parts = ", ".join(
            self.store.quote(c.name) + f"({_PREFIX})" * _is_long(c, index.unique) for c in columns
        )
        name = "" if index.name == PRIMARY else self.store.quote(index.name[:64])
        return f"{'UNIQUE ' * index.unique}KEY {name} ({parts})"

    @property
    def _indexes(self) -> list[Index]:
        fields = self.shape.fields
        return [
            index
            for index in fields.indexes
            if not (index.name == PRIMARY and set(index.columns) == set(self.shape.indexed_key))
            and (
                (isinstance(index.definition, MySQLIndex) and self._same_dialect)
                or all(name and fields[name].kind is not Kind.JSON for name in index.columns)
            )
        ]

    def _can_wait(self, index: Index) -> bool:
        """Unique indexes decide which rows are rejected, and MySQL wants some others from the start."""
        fields, first = self.shape.fields, index.columns[0]
        definition = fields[first].definition if first in fields else None
        counts = isinstance(definition, MySQLColumn) and "auto_increment" in definition.extra
        return not (index.unique or counts or any(key.columns[0] == first for key in fields.foreign_keys))

    def create_sql(self, table: str, foreign_keys: list[str], defer_indexes: bool) -> str:
        fields = self.shape.fields
        later = [index for index in self._indexes if defer_indexes and self._can_wait(index)]
        # The name of a check is unique in its database, where the source may be too.
        checks = [
            f"CONSTRAINT {name} {rest}" if self.shape.whole_database else rest
            for name, rest in self._source.checks
        ]
        lines = [
            *(self.column_sql(field, self._options) for field in fields),
            self._same_primary or f"PRIMARY KEY ({self.store.quoted(self.shape.indexed_key)})",
            *(self._index_sql(index) for index in self._indexes if index not in later),
            *foreign_keys,
            *(checks if self._keeps_formulas else []),
        ]
        comment = UNFINISHED if later else self._source.comment
        options = f"ENGINE=InnoDB {self._options} COMMENT={comment}"
        return f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(lines)}) {options}"

    def finish_sql(self, table: str, built: set[str]) -> str:
        """One statement, so that the comment goes only with the indexes built."""
        indexes = [i for i in self._indexes if self._can_wait(i) and i.name[:64] not in built]
        changes = [*(f"ADD {self._index_sql(index)}" for index in indexes), f"COMMENT={self._source.comment}"]
        return f"ALTER TABLE {table} {', '.join(changes)}"


def _is_lob(column: Column) -> bool:
    return isinstance(column.definition, MySQLColumn) and column.definition.base.endswith(("text", "blob"))


def _is_long(column: Column, unique: bool) -> bool:
    return _is_lob(column) or (not unique and (column.length or column.max_bytes or 0) > _PREFIX)
