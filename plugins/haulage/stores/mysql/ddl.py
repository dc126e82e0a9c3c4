"""The table that Haulage creates: the source's twin where the source is MySQL, else the nearest that loses nothing."""

from dataclasses import dataclass, replace

from haulage.data.convert import settled
from haulage.data.schema import Column, Index, Kind
from haulage.stores.mysql import catalog
from haulage.stores.mysql.catalog import MySQLColumn, MySQLIndex, MySQLTable
from haulage.stores.protocol import Shape
from haulage.stores.sql.store import SqlStore

UNFINISHED = "'Haulage has yet to build this table''s indexes'"
"""The comment of a table whose indexes wait for the rows, so that any later run can finish it."""

_INDEX_BYTES = 3072
_PREFIX = 100


@dataclass(frozen=True)
class NewTable:
    store: SqlStore
    shape: Shape
    is_mariadb: bool

    @property
    def _key(self) -> list[str]:
        return list(dict.fromkeys([*(self.shape.spec.children_of or []), *self.shape.fields.key]))

    @property
    def _source(self) -> MySQLTable:
        given = self.shape.fields.definition
        return given if isinstance(given, MySQLTable) else MySQLTable("DEFAULT CHARSET=utf8mb4", "", "''", ())

    def column(self, field: Column) -> Column:
        given = field.definition
        if isinstance(given, MySQLColumn) and (field.name not in self._key or not _is_lob(field)):
            counts = "auto_increment" in given.extra and not self.shape.twin and self._key[0] != field.name
            has_formula = (
                "generated" in given.extra.replace("default_generated", "") or "CHECK (" in given.text
            )
            keyed_null = field.nullable and field.name in self._key
            if counts or keyed_null or (has_formula and not self.shape.twin):
                plain = given.type + " NOT NULL" * (not field.nullable or keyed_null)
                return replace(field, generated=False, definition=replace(given, text=plain, extra=""))
            return field
        type_sql = self._type(settled(field))
        # Only identical texts are then equal, as in the source.
        exact = "utf8mb4_nopad_bin" if self.is_mariadb else "utf8mb4_0900_bin"
        collation = exact if type_sql.startswith(("varchar", "longtext")) else None
        return catalog.column(field.name, type_sql, collation, field.nullable and field.name not in self._key)

    def _type(self, field: Column) -> str:
        fields = self.shape.fields
        unique = [tuple(self._key), *(index.columns for index in fields.indexes if index.unique)]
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

    def column_sql(self, field: Column, added: bool = False) -> str:
        definition = self.column(field).definition
        assert isinstance(definition, MySQLColumn)
        text = definition.text
        # SHOW CREATE TABLE leaves out a collation that is the table's, and an existing one may have another.
        bare = definition.type.removesuffix(f" COLLATE {definition.collation}")
        if added and definition.collation and not text.removeprefix(bare).startswith((" CHARACTER", " COLLATE")):
            text = text.replace(bare, definition.type, 1)
        return f"{self.store.quote(field.name)} {text}"

    def _index_sql(self, index: Index) -> str:
        if isinstance(index.definition, MySQLIndex) and index.name != "PRIMARY":
            return index.definition.text
        columns = (self.column(self.shape.fields[name]) for name in index.columns)
        parts = ", ".join(
            self.store.quote(c.name) + f"({_PREFIX})" * _is_long(c, index.unique) for c in columns
        )
        name = "" if index.name == "PRIMARY" else self.store.quote(index.name[:64])
        return f"{'UNIQUE ' * index.unique}KEY {name} ({parts})"

    @property
    def _indexes(self) -> list[Index]:
        fields = self.shape.fields
        return [
            index
            for index in fields.indexes
            if not (index.name == "PRIMARY" and set(index.columns) == set(self._key))
            and (
                isinstance(index.definition, MySQLIndex)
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
        primary = next(
            (i for i in fields.indexes if i.name == "PRIMARY" and list(i.columns) == self._key), None
        )
        same_primary = (
            primary and isinstance(primary.definition, MySQLIndex) and "`(" not in primary.definition.text
        )
        # The name of a check is unique in its database, where the source may be too.
        checks = [
            f"CONSTRAINT {name} {rest}" if self.shape.whole_database else rest
            for name, rest in self._source.checks
        ]
        lines = [
            *map(self.column_sql, fields),
            primary.definition.text
            if same_primary and primary and primary.definition
            else f"PRIMARY KEY ({self.store.quoted(self._key)})",
            *(self._index_sql(index) for index in self._indexes if index not in later),
            *foreign_keys,
            *(checks if self.shape.twin else []),
        ]
        comment = UNFINISHED if later else self._source.comment
        return f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(lines)}) ENGINE=InnoDB {self._source.text} COMMENT={comment}"

    def finish_sql(self, table: str, built: set[str]) -> str:
        """One statement, so that the comment goes only with the indexes built."""
        indexes = [i for i in self._indexes if self._can_wait(i) and i.name[:64] not in built]
        changes = [*(f"ADD {self._index_sql(index)}" for index in indexes), f"COMMENT={self._source.comment}"]
        return f"ALTER TABLE {table} {', '.join(changes)}"


def _is_lob(column: Column) -> bool:
    return isinstance(column.definition, MySQLColumn) and column.definition.base.endswith(("text", "blob"))


def _is_long(column: Column, unique: bool) -> bool:
    return _is_lob(column) or (not unique and (column.length or column.max_bytes or 0) > _PREFIX)
