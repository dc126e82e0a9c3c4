"""Some rows of a table, view or query, as the statements that read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from haulage.data.batch import ROW
from haulage.data.keys import Key, Span, key_frame, keys_of
from haulage.data.schema import PRIMARY, Column, Kind, Schema
from haulage.errors import JobError
from haulage.stores.protocol import BATCH_BYTES, MATCH, Page, TooLargeError
from haulage.stores.sql.store import VALUES, Fetched, SqlStore, chunks

STATEMENT_BYTES = 3 << 20
_FIRST_PAGE_ROWS = 4000
_SORTED_ROWS = 100_000
_POSITION = Column(MATCH, Kind.INT, bits=32)


@dataclass(frozen=True)
class Relation:
    store: SqlStore
    source: str
    """What follows FROM."""
    schema: Schema
    conditions: tuple[str, ...] = ()
    stored_names: Mapping[str, str] = field(default_factory=dict)
    """The database's names for columns that the job spells otherwise."""
    few: bool = False
    """An index finds these rows, and they are few enough to sort for each page."""

    def sql_names(self, names: Sequence[str]) -> list[str]:
        return [self.store.quote(self.stored_names.get(name, name)) for name in names]

    @property
    def key_sql(self) -> str:
        return ", ".join(self.sql_names(self.schema.key))

    @property
    def filter_sql(self) -> str:
        # A user's condition may end in a comment.
        return " WHERE " + " AND ".join(f"({test}\n)" for test in self.conditions) if self.conditions else ""

    @property
    def rest(self) -> str:
        return f"FROM {self.source}{self.filter_sql}"

    def where(self, *conditions: str | None) -> "Relation":
        return replace(self, conditions=(*self.conditions, *filter(None, conditions)))

    def within(self, span: Span | None) -> "Relation":
        bounds = (self._bound(span.after, True), self._bound(span.upto, False)) if span else ()
        return self.bounded(*filter(None, bounds))

    def bounded(self, *bounds: str) -> "Relation":
        """Of several bounds on one side of a key, SQLite seeks to the first and scans from there."""
        return replace(self, conditions=(*bounds, *self.conditions))

    def _bound(self, key: Key | None, after: bool) -> str | None:
        if key is None:
            return None
        columns = self.schema.key_columns[: len(key)]
        names = self.sql_names([column.name for column in columns])
        return self.store.key_test(columns, names, key_frame([key], columns), after)

    def count_sql(self, limit: int | None = None) -> str:
        rest = self.rest if limit is None else f"FROM (SELECT 1 {self.rest} LIMIT {limit}) AS counted"
        return f"SELECT COUNT(*) {rest}"

    def count(self, limit: int | None = None) -> int:
        return int(self.store.query(self.count_sql(limit))[0][0])

    @property
    def is_narrowed(self) -> bool:
        """Whether an index answers the conditions, so that rows which they leave out cost nothing."""
        has_primary = any(index.name == PRIMARY for index in self.schema.indexes)
        return bool(self.conditions) and has_primary and self.store.narrows(self.rest)

    def sized_up(self) -> "Relation":
        """Planners like to walk the primary key for ORDER BY with LIMIT, however few rows match."""
        return replace(self, few=self.is_narrowed and self.count(_SORTED_ROWS) < _SORTED_ROWS)

    def key_at(self, offset: int, descending: bool = False) -> Key | None:
        found = self._in_order(self.schema.key, f"LIMIT 1 OFFSET {offset}", 1, None, descending).frame
        return keys_of(found, self.schema.key)[0] if found.height else None

    def first(self, names: Sequence[str], rows: int, max_bytes: int) -> Fetched:
        return self._in_order(names, f"LIMIT {rows}", rows, max_bytes)

    def _in_order(
        self, names: Sequence[str], tail: str, limit: int, max_bytes: int | None, descending: bool = False
    ) -> Fetched:
        source, key = self.source, self.sql_names(self.schema.key)
        if self.few:
            source, key = self.store.sorted_afterwards(source, key)
        order = ", ".join(name + " DESC" * descending for name in key)
        rest = f"FROM {source}{self.filter_sql} ORDER BY {order} {tail}"
        return self.store.select(
            [self.schema[n] for n in names], self.sql_names(names), rest, limit, max_bytes
        )

    def pages(self, span: Span, rows: int, names: Sequence[str]) -> Iterator[Page]:
        """Each page is one statement, so no transaction stays open between two."""
        schema, after = self.schema.only(names), span.after
        limit = min(rows, _FIRST_PAGE_ROWS)
        while True:
            found = self.within(span.between(after, span.upto)).first(names, limit, BATCH_BYTES)
            if found.complete and found.frame.height < limit:
                yield Page(found.frame, schema, span.between(after, span.upto), found.rejects)
                return
            last = keys_of(found.frame.tail(1), schema.key)[0]
            if last == after or None in last:
                raise JobError(f"{schema.owner} cannot be paged past the key {last}. Choose another `key`.")
            yield Page(found.frame, schema, span.between(after, last), found.rejects)
            fitting = 0.8 * BATCH_BYTES * found.frame.height / max(1, found.frame.estimated_size())
            after, limit = last, min(rows, max(2, int(fitting)))

    def fetch(
        self,
        values: pl.DataFrame,
        names: Sequence[str],
        *,
        matched: bool = False,
        lock: bool = False,
        max_bytes: int | None = None,
    ) -> Fetched:
        """The rows that equal one of `values`. If `matched` they are in key order, with MATCH."""
        if lock:
            self.store.begin()
        by = [self.schema[name] for name in values.columns]
        # Only the server knows which texts it holds equal.
        joined = len(by) > 1 or (matched and by[0].kind is not Kind.INT)
        wanted = list(dict.fromkeys([*names, *values.columns]))
        columns, sql_names = [self.schema[name] for name in wanted], self.sql_names(wanted)
        if joined:
            columns, sql_names = [*columns, _POSITION], [*sql_names, f"haulage_{len(by)}"]
            tuples = self.store.tuples(values.with_row_index(MATCH), [*by, _POSITION])
        else:
            tuples = self.store.tuples(values, by)
        tail = f" ORDER BY {self.key_sql}" * (matched and bool(self.schema.key)) + self.store.LOCK * lock
        unique = bool(self.schema.key) and set(self.schema.key) <= set(values.columns)

        frames, rejects, rows, size = [], [], 0, 0
        for chunk in chunks(
            tuples if len(tuples) else pl.Series([",".join(["NULL"] * (len(by) + joined))]), STATEMENT_BYTES
        ):
            narrowed = self._joined(by, chunk) if joined else self.listed(by[0], chunk)
            room = None if max_bytes is None else max_bytes - size
            found = self.store.select(
                columns, sql_names, narrowed.rest + tail, len(chunk) if unique else None, room
            )
            if not found.complete:
                raise TooLargeError(
                    f"has more than {(max_bytes or 0) >> 20} MB of rows in {self.schema.owner}"
                )
            frames.append(found.frame.with_columns(pl.col(ROW) + rows) if rows else found.frame)
            rejects.append(found.rejects.with_columns(pl.col(ROW) + rows))
            rows, size = rows + found.frame.height, size + int(found.frame.estimated_size())
        frame = pl.concat(frames)
        if matched and not joined:
            frame = frame.join(
                values.with_row_index(MATCH).cast({MATCH: pl.Int64}), values.columns, maintain_order="left"
            )
        return Fetched(frame[[ROW, *names, *[MATCH] * matched]], pl.concat(rejects))

    def listed(self, column: Column, literals: pl.Series) -> "Relation":
        seeking = replace(self, source=self.seeking(column.name))
        return seeking.where(f"{self.sql_names([column.name])[0]} IN ({literals.str.join(',').item()})")

    def seeking(self, name: str) -> str:
        """The table, spelt so that values of this column are looked up in an index."""
        stored = self.stored_names.get(name, name)
        return self.store.through(self.source, [i for i in self.schema.indexes if i.columns[0] == stored])

    def _joined(self, by: Sequence[Column], tuples: pl.Series) -> "Relation":
        table = self.store.values_table(tuples, len(by) + 1)
        return replace(
            self, source=f"{table} {self.store.JOIN_IN_ORDER} {self.source} ON {self.equal_to_values(by)}"
        )

    def equal_to_values(self, by: Sequence[Column]) -> str:
        """Joins these columns to the first ones of a table of values."""
        names = self.sql_names([column.name for column in by])
        values = (self.store.comparable(f"{VALUES}.haulage_{at}", column) for at, column in enumerate(by))
        return " AND ".join(f"{name} = {value}" for name, value in zip(names, values, strict=True))

    def change(self, statement: str, keys: pl.DataFrame) -> None:
        """Runs an UPDATE or DELETE that lacks its WHERE on the rows with these keys."""
        self.store.begin()
        names = self.sql_names(keys.columns)
        for chunk in chunks(self.store.tuples(keys, [self.schema[name] for name in keys.columns]), 50_000):
            if len(names) == 1:
                self.store.query(f"{statement} WHERE {names[0]} IN ({chunk.str.join(',').item()})")
            else:
                self.store.query(f"{statement} WHERE {self.store.tuples_test(names, chunk)}")
