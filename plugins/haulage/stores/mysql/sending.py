"""Rows as the literals of statements, none of which is larger than the server takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import polars as pl

from haulage.data.schema import Column
from haulage.stores.mysql.values import definition_of, literals, value_sizes
from haulage.stores.sql.relation import STATEMENT_BYTES, Relation
from haulage.stores.sql.store import VALUES, chunks

if TYPE_CHECKING:
    from haulage.stores.mysql.store import MySQLStore

_LONG_VALUE = 10_000


@dataclass(frozen=True)
class Statements:
    """Each statement must run before the next is taken, since they share the session's variables."""

    store: "MySQLStore"
    table: Relation

    @property
    def _max_bytes(self) -> int:
        return min(STATEMENT_BYTES, self.store.packet_bytes // 2)

    def large_rows(self, rows: pl.DataFrame, columns: Sequence[Column]) -> list[int]:
        """Those that may not fit in a statement, in which bytes take twice their size."""
        return (value_sizes(rows, columns).sum_horizontal() > self._max_bytes // 2).arg_true().to_list()

    def inserts(self, rows: pl.DataFrame, columns: Sequence[Column]) -> Iterator[str]:
        names = ", ".join(self.table.sql_names([column.name for column in columns]))
        insert = f"INSERT IGNORE INTO {self.table.source} ({names}) VALUES"
        for cells, _ in self._cells(rows, columns):
            for chunk in chunks(_joined(cells, ","), self._max_bytes):
                yield f"{insert} ({chunk.str.join('),(').item()})"

    def updates(
        self, rows: pl.DataFrame, columns: Sequence[Column], verb: str = "UPDATE IGNORE"
    ) -> Iterator[str]:
        key, table = self.table.schema.key_columns, self.table.source
        sent = list(dict.fromkeys([*key, *columns]))
        names = self.table.sql_names([column.name for column in sent])
        assigned = [sent.index(column) for column in columns]
        for cells, is_large in self._cells(rows, sent):
            # A table of values cuts a variable at 16 MB, and MariaDB fails on one with many types.
            if is_large or self.store.is_mariadb:
                equations = [f"{name} = " + values for name, values in zip(names, cells, strict=True)]
                changes = _joined([equations[at] for at in assigned], ", ")
                each = f"{verb} {table} SET " + changes + " WHERE " + _joined(equations[: len(key)], " AND ")
                for chunk in chunks(each, self._max_bytes):
                    several = chunk.str.join("; ").item()
                    yield f"BEGIN NOT ATOMIC {several}; END" if len(chunk) > 1 else several
                continue
            from_values = ", ".join(f"{names[at]} = {VALUES}.haulage_{at}" for at in assigned)
            join = f"STRAIGHT_JOIN {table} ON {self.table.equal_to_values(key)} SET {from_values}"
            for chunk in chunks(_joined(cells, ","), self._max_bytes):
                yield f"{verb} {self.store.values_table(chunk, len(sent))} {join}"

    def _cells(self, rows: pl.DataFrame, columns: Sequence[Column]) -> Iterator[tuple[list[pl.Series], bool]]:
        """Runs of rows, in their order, as SQL for each column; and whether the run is one large row."""
        for before, at in pairwise([-1, *self.large_rows(rows, columns), rows.height]):
            if at > before + 1:
                yield [self._literals(rows[c.name][before + 1 : at], c) for c in columns], False
            if at < rows.height:
                yield [self._sent_ahead(rows[c.name][at : at + 1], c, n) for n, c in enumerate(columns)], True

    def _literals(self, values: pl.Series, column: Column) -> pl.Series:
        return self.store.literals(values, column).fill_null("NULL")

    def _sent_ahead(self, cell: pl.Series, column: Column, position: int) -> pl.Series:
        """A long value goes into a variable piece by piece. As a literal it would be copied many times."""
        value, variable, step = cell.item(), f"@haulage_{position}", self._max_bytes // 4
        is_long = isinstance(value, str | bytes) and len(value) >= _LONG_VALUE
        if not is_long or column.name in self.table.schema.key:
            return self._literals(cell, column)
        for start in range(0, len(value), step):
            piece = literals(pl.Series([value[start : start + step]]), Column("", column.kind)).item()
            self.store.query(f"SET {variable} = " + (f"CONCAT({variable}, {piece})" if start else piece))
        return pl.Series([f"CAST({variable} AS JSON)" if definition_of(column).base == "json" else variable])


def _joined(cells: Sequence[pl.Series], separator: str) -> pl.Series:
    return pl.select(pl.concat_str(cells, separator=separator)).to_series()
