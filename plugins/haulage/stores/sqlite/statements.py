"""What only the text of SQLite's CREATE statements tells: collations, table options, and an index's terms."""

import re
from dataclasses import dataclass

from haulage.data.schema import Definition, TableDefinition

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|\w+|.""", re.DOTALL)


@dataclass(frozen=True)
class SQLiteTable(TableDefinition):
    """`text` is its options, such as WITHOUT ROWID."""


@dataclass(frozen=True)
class SQLiteIndex(Definition):
    """`text` is all that follows the table's name in CREATE INDEX."""

    unique: bool


def table_definition(name: str, create_sql: str) -> SQLiteTable:
    after = "".join(_tokens(create_sql)).rpartition(")")[2]
    return SQLiteTable(", ".join(re.findall(r"STRICT|WITHOUT\s+ROWID", after.upper())), name)


def collations(create_sql: str) -> dict[int, str]:
    """The COLLATE clause of each column that has one, by position."""
    found, position, depth, previous = {}, 0, 0, ""
    for word in filter(str.strip, _tokens(create_sql.upper())):
        depth += (word == "(") - (word == ")")
        position += depth == 1 and word == ","
        if depth == 1 and previous == "COLLATE" and (name := word.strip("'\"`[]")) in ("NOCASE", "RTRIM"):
            found[position] = f" COLLATE {name}"
        previous = word
    return found


def index_definition(create_sql: str) -> SQLiteIndex:
    tokens = _tokens(create_sql)
    return SQLiteIndex("".join(tokens[tokens.index("(") :]), create_sql.startswith("CREATE UNIQUE"))


def _tokens(sql: str) -> list[str]:
    return [" " if token.startswith(("--", "/*")) else token for token in _TOKEN.findall(sql)]
