"""Logical column types, which say more than Polars can: DECIMAL(65), a zero date, a length."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import polars as pl

from haulage.errors import JobError, suggestion


class Kind(StrEnum):
    """Decimals, dates, times and JSON travel as text, which holds every value and costs no parsing."""

    BOOL = "boolean"
    INT = "integer"
    FLOAT = "float"
    DECIMAL = "decimal"  # -12.50, with `scale` digits after the point
    TEXT = "text"
    BYTES = "bytes"
    JSON = "JSON"
    DATE = "date"  # 2024-01-31
    DATETIME = "datetime"  # 2024-01-31 23:59:59.000, with `scale` digits; an instant is in UTC
    TIME = "time"  # -838:59:59.000, a signed duration with `scale` digits
    STRUCT = "struct"
    LIST = "list"


@dataclass(frozen=True)
class Definition:
    """A store's own words for a column or table, in a subclass that lets it create a twin."""

    text: str


@dataclass(frozen=True)
class TableDefinition(Definition):
    name: str
    """Without its database."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    nullable: bool = True
    bits: int = 64
    unsigned: bool = False
    precision: int | None = None
    scale: int | None = None
    """Digits after the point. With None there are as many as each value needs."""
    length: int | None = None
    """The most characters."""
    max_bytes: int | None = None
    zero_dates: bool = False
    """May hold dates that no calendar has, such as 0000-00-00."""
    loose: bool = False
    """The values are unchecked text, as someone typed it; `kind` is what they should be."""
    children: tuple["Column", ...] = ()
    """A struct's fields, or the one element of a list."""
    ordering: str | None = None
    """Columns with the same word here sort alike, so that their key ranges can be compared."""
    generated: bool = False
    required: bool = False
    """An INSERT must give it a value."""
    definition: Definition | None = None

    @property
    def dtype(self) -> pl.DataType:
        """How the values are carried in a frame."""
        match self.kind:
            case _ if self.loose:
                return pl.String()
            case Kind.BOOL:
                return pl.Boolean()
            case Kind.INT:
                return pl.UInt64() if self.unsigned and self.bits == 64 else pl.Int64()
            case Kind.FLOAT:
                return pl.Float32() if self.bits == 32 else pl.Float64()
            case Kind.BYTES:
                return pl.Binary()
            case Kind.STRUCT:
                return pl.Struct({child.name: child.dtype for child in self.children})
            case Kind.LIST:
                return pl.List(self.children[0].dtype)
            case _:
                return pl.String()

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest integer."""
        return (0, 2**self.bits - 1) if self.unsigned else (-(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1)

    def named(self, name: str) -> "Column":
        """The same type under another name. A definition or a formula may mention the old one."""
        return self if name == self.name else replace(self, name=name, generated=False)


PRIMARY = "PRIMARY"
"""The name of the primary key's index, in every store."""


@dataclass(frozen=True)
class Index:
    name: str
    columns: tuple[str, ...]
    """An expression counts as the name ""."""
    unique: bool = False
    definition: Definition | None = None


@dataclass(frozen=True)
class ForeignKey:
    name: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    actions: str = ""
    """Such as ON DELETE CASCADE."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    """Identifies a row. In a source it also orders the rows."""
    indexes: tuple[Index, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    partial: bool = False
    """The table has columns that were not read."""
    hidden: frozenset[str] = frozenset()
    """Columns that `*` leaves out, such as a file's row number."""
    definition: Definition | None = None
    owner: str = field(default="", compare=False)
    """What to call the table in a message."""

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Column:
        if name in self._by_name:
            return self._by_name[name]
        hint = suggestion(name, self.names) or f" Its columns are: {', '.join(self.names)}."
        raise JobError(f"{self.owner or 'The source'} has no column `{name}`.{hint}")

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in reversed(self.columns)}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_view(self) -> bool:
        """Or a query: only a table has a definition."""
        return self.definition is None

    @property
    def key_columns(self) -> list[Column]:
        return [self[name] for name in self.key]

    @property
    def dtypes(self) -> Mapping[str, pl.DataType]:
        return {column.name: column.dtype for column in self.columns}

    def only(self, names: Iterable[str]) -> "Schema":
        return replace(self, columns=tuple(self[name] for name in dict.fromkeys(names)))

    def plus(self, *columns: Column) -> "Schema":
        """With these columns added, or put in the place of their namesakes."""
        by_name = {column.name: column for column in (*self.columns, *columns)}
        return replace(self, columns=tuple(by_name.values()))
