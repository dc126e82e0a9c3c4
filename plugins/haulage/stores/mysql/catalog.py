"""MySQL's column types as ours, and what a table's definition says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from MySQLdb.constants import FIELD_TYPE, FLAG

from haulage.data.schema import PRIMARY, Column, Definition, ForeignKey, Index, Kind, Schema, TableDefinition

_INT_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_LOB_BYTES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1, "long": None}
_NAME = r"`(?:[^`]|``)+`"
STRING = r"'(?:[^'\\\n]|''|\\.)*'"
_UNESCAPED = {"\\n": "\n", "\\r": "\r", "\\0": "\0"}
_NAMES = rf"\(((?:{_NAME}(?:, ?)?)+)\)"
_FOREIGN_KEY = re.compile(
    rf"CONSTRAINT ({_NAME}) FOREIGN KEY {_NAMES} REFERENCES ((?:{_NAME}\.?)+) {_NAMES}(.*)"
)


@dataclass(frozen=True)
class MySQLColumn(Definition):
    """`text` is all that follows the name in CREATE TABLE. It names the collation, if there is one."""

    type: str
    """With its collation."""
    base: str
    collation: str | None = None
    extra: str = ""

    @property
    def charset(self) -> str | None:
        return self.collation and self.collation.split("_")[0]

    @property
    def bare_type(self) -> str:
        return self.type.removesuffix(f" COLLATE {self.collation}")

    @property
    def members(self) -> list[str]:
        """Of an ENUM or a SET."""
        quoted = re.findall(r"'((?:[^']|'')*)'", self.type)
        return [re.sub(r"''|\\.", lambda sign: _UNESCAPED.get(sign[0], sign[0][1]), text) for text in quoted]


@dataclass(frozen=True)
class MySQLIndex(Definition):
    """`text` is its line in CREATE TABLE."""


@dataclass(frozen=True)
class MySQLTable(TableDefinition):
    """`text` is its options, without the engine and the comment."""

    engine: str
    comment: str
    """As a literal."""
    checks: tuple[tuple[str, str], ...]
    """Each one's name, and the rest of its line."""
    is_mariadb: bool


def column(name: str, type_sql: str, collation: str | None, nullable: bool, extra: str = "") -> Column:
    base, size, places = re.findall(r"(\w+)(?:\((\d+)(?:,(\d+))?\))?", type_sql.lower())[0]
    full_type = f"{type_sql} COLLATE {collation}" if collation else type_sql
    definition = MySQLColumn(
        full_type + " NOT NULL" * (not nullable), full_type, base, collation, extra.lower()
    )
    generated = bool(re.search("(virtual|stored) generated", extra.lower()))
    common = Column(name, Kind.BYTES, nullable, generated=generated, definition=definition)
    unsigned = "unsigned" in type_sql.lower()
    match base:
        case _ if base in _INT_BITS:
            return replace(common, kind=Kind.INT, bits=_INT_BITS[base], unsigned=unsigned, ordering="number")
        case "bit":
            return replace(common, kind=Kind.INT, bits=int(size or 1), unsigned=True)
        case "year":
            return replace(common, kind=Kind.INT, bits=16)
        case "float" | "double":
            return replace(common, kind=Kind.FLOAT, bits=32 if base == "float" else 64)
        case "decimal":
            return replace(
                common, kind=Kind.DECIMAL, precision=int(size), scale=int(places or 0), unsigned=unsigned
            )
        case "date":
            return replace(common, kind=Kind.DATE, zero_dates=True, ordering="mysql date")
        case "datetime" | "timestamp":
            scale = int(size or 0)
            return replace(
                common, kind=Kind.DATETIME, scale=scale, zero_dates=True, ordering=f"mysql {base}({scale})"
            )
        case "time":
            return replace(common, kind=Kind.TIME, scale=int(size or 0))
        case "json":
            return replace(common, kind=Kind.JSON)
        case "char" | "varchar":
            return replace(common, kind=Kind.TEXT, length=int(size), ordering=f"mysql {collation}")
        case "enum" | "set" | "uuid" | "inet4" | "inet6":
            return replace(common, kind=Kind.TEXT)
        case "binary" | "varbinary":
            return replace(common, max_bytes=int(size), ordering="mysql binary")
        case _ if base.endswith(("text", "blob")):
            return replace(
                common, kind=Kind.TEXT if collation else Kind.BYTES, max_bytes=_LOB_BYTES[base[:-4]]
            )
    return common  # Geometry, in MySQL's own bytes.


def table(
    columns: Sequence[Any], indexes: Sequence[Any], create_sql: str | None, owner: str, is_mariadb: bool
) -> Schema:
    """From SHOW FULL COLUMNS, SHOW INDEX and, unless it is a view, SHOW CREATE TABLE."""
    # A name may hold a line break.
    every_line = re.findall(rf"(?:{_NAME}|{STRING}|.)+", create_sql or "")
    lines = [line.strip().removesuffix(",") for line in every_line if line.startswith("  ")]
    options = next((line for line in every_line if line.startswith(") ")), "")
    described = []
    for at, (name, type_sql, collation, null, _, default, extra, *_) in enumerate(columns):
        found = column(name, type_sql, collation, null == "YES", extra)
        if lines and isinstance(found.definition, MySQLColumn):
            text = re.sub(f"^{_NAME} ", "", lines[at])
            typed = re.match(rf"{re.escape(type_sql)}( CHARACTER SET \w+)?( COLLATE \w+)?", text)
            if collation and typed and not typed[2]:
                text = f"{typed[0]} COLLATE {collation}{text[typed.end() :]}"
                if not typed[1] and "COLLATE=" not in options:
                    options = f"COLLATE={collation} {options}"
            found = replace(found, definition=replace(found.definition, text=text))
            if is_mariadb and re.search(rf"CHECK \(json_valid\({_NAME}\)\)$", text):
                found = replace(found, kind=Kind.JSON)
        automatic = found.generated or "auto_increment" in extra or type_sql.startswith("enum")
        described.append(replace(found, required=not found.nullable and default is None and not automatic))

    rest = lines[len(columns) :]
    found_indexes = _indexes(indexes, rest)
    key = next((index.columns for index in found_indexes if index.name == PRIMARY), ())
    return Schema(
        tuple(described),
        key,
        found_indexes,
        tuple(_foreign_key(*parts.groups()) for line in rest if (parts := _FOREIGN_KEY.match(line))),
        definition=_options(_unquoted(create_sql)[0], options, rest, is_mariadb) if create_sql else None,
        owner=owner,
    )


def _indexes(rows: Sequence[Any], lines: Sequence[str]) -> tuple[Index, ...]:
    line_of = {
        _unquoted(found[1])[0]: line
        for line in lines
        if (found := re.match(rf"(?:\w+ )?KEY ({_NAME})", line))
    }
    line_of[PRIMARY] = next((line for line in lines if line.startswith("PRIMARY KEY")), "")
    found_indexes: dict[str, Index] = {}
    for _, repeats, name, _, column_name, *_ in rows:
        index = found_indexes.get(name) or Index(name, (), repeats == "0", MySQLIndex(line_of.get(name, "")))
        found_indexes[name] = replace(index, columns=(*index.columns, column_name or ""))
    return tuple(found_indexes.values())


def _foreign_key(name: str, columns: str, parent: str, parent_columns: str, actions: str) -> ForeignKey:
    return ForeignKey(
        _unquoted(name)[0],
        _unquoted(columns),
        ".".join(_unquoted(parent)),
        _unquoted(parent_columns),
        actions.strip(),
    )


def _options(name: str, options: str, lines: Sequence[str], is_mariadb: bool) -> MySQLTable:
    head, _, comment = options.partition(" COMMENT=")
    kept = re.findall(r"\b(?:AUTO_INCREMENT|DEFAULT CHARSET|COLLATE)=\w+", head)
    literal = re.match(STRING, comment)
    checks = (
        found for line in lines if (found := re.match(rf"CONSTRAINT ({_NAME}) (CHECK .*)", line, re.DOTALL))
    )
    return MySQLTable(
        " ".join(sorted(kept, key=lambda option: option.startswith("COLLATE"))),
        name,
        "".join(re.findall(r"ENGINE=(\w+)", head)),
        literal[0] if literal else "''",
        tuple((found[1], found[2]) for found in checks),
        is_mariadb,
    )


def _unquoted(sql: str) -> tuple[str, ...]:
    return tuple(name[1:-1].replace("``", "`") for name in re.findall(_NAME, sql))


def result_type(description: Sequence[Any], flags: int, is_text: bool) -> str:
    """The type of a column of a query's result, from the driver's description."""
    _, code, _, length, _, places, _ = description
    unsigned = bool(flags & FLAG.UNSIGNED)
    integers = {
        FIELD_TYPE.TINY: "tiny",
        FIELD_TYPE.SHORT: "small",
        FIELD_TYPE.INT24: "medium",
        FIELD_TYPE.LONG: "",
    }
    simple = ("FLOAT", "DOUBLE", "DATE", "YEAR", "JSON", "GEOMETRY")
    named = {getattr(FIELD_TYPE, name): name.lower() for name in simple} | {FIELD_TYPE.BIT: f"bit({length})"}
    named |= {
        getattr(FIELD_TYPE, name): f"{name.lower()}({min(places, 6)})"
        for name in ("DATETIME", "TIMESTAMP", "TIME")
    }
    if code in integers or code == FIELD_TYPE.LONGLONG:
        return integers.get(code, "big") + "int" + " unsigned" * unsigned
    if code == FIELD_TYPE.NEWDECIMAL:
        digits = min(65, max(places, length - bool(places) - (not unsigned)))
        return f"decimal({digits},{places})" + " unsigned zerofill" * bool(flags & FLAG.ZEROFILL)
    if is_text:
        return named.get(code) or (f"varchar({max(1, length // 4)})" if 0 <= length <= 3072 else "longtext")
    return named.get(code) or (f"varbinary({max(1, length)})" if 0 <= length <= 3072 else "longblob")
