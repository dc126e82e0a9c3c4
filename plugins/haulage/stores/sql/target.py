"""A table as a target: everything but the dialect's CREATE TABLE, INSERT and UPDATE."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from haulage.data.batch import ROW, all_rejects, without
from haulage.data.convert import can_convert
from haulage.data.keys import Span, matching, not_matching, shown
from haulage.data.schema import Column, ForeignKey, Kind, Schema
from haulage.errors import JobError, suggestion
from haulage.stores.compare import compare_frames
from haulage.stores.protocol import FETCH_BYTES, MATCH, Difference, Shape, Target, TooLargeError
from haulage.stores.sql.relation import Relation
from haulage.stores.sql.store import Fetched, SqlStore, stored_columns

_KEYS_A_PAGE = 100_000
_ORPHANS = "rows whose foreign key has no parent"


class SqlTarget(Target):
    def __init__(self, store: SqlStore, shape: Shape) -> None:
        super().__init__(shape)
        self.store, self.label = store, shape.spec.label
        if shape.spec.given("collection", "tag", "edge"):
            raise JobError(
                f"`{store.connection.id}` is a {store.connection.kind} connection: give the target a `table`."
            )
        self.table = store.table_sql(shape.spec.name)
        self._crowded = 0
        """The most keys that were found to lie among many other rows."""

    @abstractmethod
    def new_column(self, field: Column) -> Column:
        """The column that would be created for a field."""

    def held_as(self, stored: Column) -> Column:
        """The type in which a stored column is written and compared."""
        return stored

    @abstractmethod
    def create_sql(self) -> list[str]: ...

    @abstractmethod
    def add_column_sql(self, field: Column) -> str: ...

    @abstractmethod
    def change_column_advice(self, stored: Column, field: Column | None) -> str:
        """How to make a column hold `field`, or without one, how to let it be null."""

    @abstractmethod
    def insert(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        """Skips a row whose key is taken, and returns rejects for the other rows that the table refuses."""

    @abstractmethod
    def update(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        """Sets `columns` on the rows that the table holds equal in key. Returns rejects as `insert` does."""

    @cached_property
    def stored(self) -> Schema | None:
        return self.store.describe(self.shape.spec.name)

    def exists(self) -> bool:
        return self.stored is not None

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return stored_columns(self.shape.fields, self.stored)

    @cached_property
    def _key_index(self) -> tuple[str, ...] | None:
        """The key fields in the order of a unique index that makes them unique."""
        field_of = {self._columns[name].name: name for name in self.key if name in self._columns}
        for index in self.stored.indexes if self.stored else ():
            if index.unique and set(index.columns) <= set(field_of):
                return tuple(dict.fromkeys([*(field_of[name] for name in index.columns), *self.key]))
        return None

    @cached_property
    def rows(self) -> Relation:
        in_order = self._key_index in (None, tuple(self.key))
        columns = []
        for field in self.shape.fields:
            column = self.held_as(self._columns.get(field.name) or self.new_column(field))
            columns.append(replace(column, name=field.name, ordering=column.ordering if in_order else None))
        names = {field: column.name for field, column in self._columns.items()}
        indexes = self.stored.indexes if self.stored else ()
        schema = Schema(tuple(columns), tuple(self.key), indexes, owner=self.label)
        return Relation(self.store, self.table, schema, stored_names=names)

    @property
    def schema(self) -> Schema:
        return self.rows.schema

    @property
    def _new_fields(self) -> list[Column]:
        return [field for field in self.shape.fields if field.name not in self._columns]

    def check(self) -> list[str]:
        if self.stored and self.stored.is_view:
            raise JobError(f"{self.label} is a view. Name a table as the target.")
        names = [self._columns.get(field.name, field).name.lower() for field in self.shape.fields]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise JobError(
                f"Two fields would go into the column `{twice}` of {self.label}. Rename one in `select`."
            )
        for name in self.shape.spec.fields_with("union"):
            if self.schema[name].kind not in (Kind.JSON, Kind.TEXT):
                raise JobError(
                    f"`union` keeps a JSON array, which `{name}` of {self.label} cannot hold. Make it JSON."
                )
        if self.stored is None:
            return self.shape.newness_notes
        if (new := self._new_fields) and (
            not self.shape.spec.add_columns or {c.name for c in new} & set(self.key)
        ):
            raise JobError(
                f"{self.label} has no column {', '.join(f'`{field.name}`' for field in new)}."
                f"{suggestion(new[0].name, self.stored.names)} Leave it out with `select`, "
                "set `add_columns: true`, "
                f"or run: {' '.join(self.add_column_sql(field) + ';' for field in new)}"
            )
        if self._key_index is None:
            raise JobError(
                f"{self.label} has no unique index on the key {shown(self.key)}, "
                f"so a row could be there twice. Run: {self._index_sql('UNIQUE INDEX', self.key)}"
            )
        if (parent := self.shape.spec.children_of) and not any(
            index.columns[0] in [self._columns[name].name for name in parent] for index in self.stored.indexes
        ):
            raise JobError(
                f"`children_of` needs an index on {self.label}. Run: {self._index_sql('INDEX', parent)}"
            )
        return self._check_columns(self.stored)

    def _index_sql(self, kind: str, fields: Sequence[str]) -> str:
        name = self.store.quote("_".join([self.shape.spec.name.split(".")[-1], *fields])[:64])
        return f"CREATE {kind} {name} ON {self.table} ({', '.join(self.rows.sql_names(fields))});"

    def _check_columns(self, stored: Schema) -> list[str]:
        written = {column.name for column in self._columns.values()}
        for column in stored:
            if column.required and column.name not in written:
                raise JobError(
                    f"`{column.name}` of {self.label} needs a value, and the job gives it none. "
                    f"Add it to `select`, or {self.change_column_advice(column, None)}"
                )
        notes = [f"A run adds the column `{field.name}` to {self.label}." for field in self._new_fields]
        for name, column in self._columns.items():
            field, held = self.shape.fields[name], self.schema[name]
            if not can_convert(field, held):
                raise JobError(
                    f"`{name}` is {field.kind}, which the {held.kind} column in {self.label} cannot hold. "
                    f"Convert it in `select`, or {self.change_column_advice(column, field)}"
                )
            if (
                field.definition
                and type(field.definition) is type(column.definition)
                and _is_wider(field, held)
                and name not in (self.shape.spec.lossy or ())
            ):
                notes.append(
                    f"`{name}` is narrower in {self.label} than in the source, so rows may be rejected. "
                    f"To widen it, {self.change_column_advice(column, field)}"
                )
        return notes

    def create(self) -> None:
        statements = list(map(self.add_column_sql, self._new_fields)) if self.exists() else self.create_sql()
        if statements:
            self.define(statements)
            for known in ("stored", "_columns", "_key_index", "rows"):
                vars(self).pop(known, None)

    @abstractmethod
    def define(self, statements: Sequence[str]) -> None:
        """Runs statements that change the schema."""

    def foreign_key_sql(self, key: ForeignKey) -> str:
        return (
            f"FOREIGN KEY ({self.store.quoted(key.columns)}) REFERENCES {self.store.quote(key.parent)} "
            f"({self.store.quoted(key.parent_columns)}) {key.actions}"
        )

    def pending(self, rows: pl.DataFrame, span: Span | None = None) -> Difference:
        # What we write then depends on what we read, so another writer must wait.
        return self.compare(rows, span, lock=bool(self.shape.spec.fields_with("union", "min", "max")))

    def compare(self, rows: pl.DataFrame, span: Span | None = None, lock: bool = False) -> Difference:
        if not self.exists() or rows.is_empty():
            return compare_frames(rows, rows.clear(), self.schema, self.shape)
        try:
            found = self._held(rows, list(self._columns), span, lock)
        except TooLargeError:
            # The target's rows are far larger than ours.
            parts = [self.compare(part, None, lock) for part in rows.iter_slices(-(-rows.height // 4))]
            return Difference(pl.concat(p.missing for p in parts), pl.concat(p.changed for p in parts))
        theirs = found.frame
        for field in self._new_fields:
            theirs = theirs.with_columns(pl.lit(None, self.schema[field.name].dtype).alias(field.name))
        if found.rejects.is_empty():
            return compare_frames(rows, theirs, self.schema, self.shape)
        # A stored value that is not of its column's type differs from whatever we have.
        odd = theirs.join(found.rejects.select(ROW, pl.col("field").alias(Difference.FIELD)), ROW)
        odd = rows.join(odd.select(odd[name] for name in [*self.key, Difference.FIELD]), self.key)
        rest = compare_frames(
            not_matching(rows, odd[self.key]), without(theirs, found.rejects), self.schema, self.shape
        )
        return Difference(rest.missing, pl.concat([rest.changed, odd]))

    def _held(
        self, rows: pl.DataFrame, names: Sequence[str], span: Span | None, lock: bool = False
    ) -> Fetched:
        if rows.height > 2 * self._crowded and not lock and (around := self._around(rows, span)):
            limit = 3 * rows.height + 100
            found = around.first(names, limit, FETCH_BYTES)
            if found.complete and found.frame.height < limit:
                return found
            self._crowded = rows.height
        room = FETCH_BYTES + 2 * int(rows.estimated_size()) if rows.height > 1 else None
        return self.rows.fetch(rows[self.key], names, lock=lock, max_bytes=room)

    def _around(self, rows: pl.DataFrame, span: Span | None) -> Relation | None:
        """These rows and maybe others, where the server finds those for less than the exact keys."""
        if span:
            return self.rows.within(span)
        first = self.schema.key_columns[0]
        if len(self.key) > 1 and first.ordering == "number" and rows.height:
            return self.rows.listed(first, self.store.literals(rows[first.name].unique().sort(), first))
        return None

    def write(self, difference: Difference) -> pl.DataFrame:
        inserted = [column for column in self.schema if not column.generated]
        updated = [c for c in inserted if c.name not in self.key and self.shape.rule(c.name) != "keep"]
        # A timestamp that an UPDATE leaves out may set itself.
        updated = [c for c in updated if c.name not in difference.equal or c.kind is Kind.DATETIME]
        refused = []
        self.store.begin()
        # Updates first: one may give up a unique value that a new row takes.
        if difference.changed.height and updated:
            refused.append(self.update(difference.changed, updated))
        if difference.missing.height:
            refused.append(self.insert(difference.missing, inserted))
        return all_rejects(refused)

    def absent(self, keys: pl.DataFrame) -> pl.DataFrame:
        return not_matching(keys, self._held(keys, self.key, None).frame[self.key]) if self.exists() else keys

    def count(self, span: Span | None = None) -> int:
        if not self.exists():
            return 0
        if span:
            return self.rows.within(span).count()
        with self.store.patient() as store:
            return replace(self.rows, store=store).count()

    def is_empty(self) -> bool:
        return not self.exists() or not self.rows.count(1)

    def keys(self, span: Span | None = None) -> Iterator[pl.DataFrame]:
        if self.exists():
            rows = replace(self.rows, schema=replace(self.schema, key=self._key_index or self.schema.key))
            rows = rows.where(*(f"{name} IS NOT NULL" for name in rows.sql_names(self.key)))
            yield from (
                page.batch.frame[self.key] for page in rows.pages(span or Span(), _KEYS_A_PAGE, self.key)
            )

    def keys_under(self, parents: pl.DataFrame) -> pl.DataFrame:
        if not self.exists():
            return pl.DataFrame(schema=self.schema.only(self.key).dtypes)
        return matching(self.rows.fetch(parents, self.key).frame[self.key], parents)

    def delete(self, keys: pl.DataFrame) -> None:
        with self.store.transaction():
            self.rows.change(f"DELETE FROM {self.table}", keys[self.key])

    def namesakes(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.exists() or not any(column.kind is Kind.TEXT for column in self.schema.key_columns):
            return rows.clear()
        held = self.rows.fetch(rows[self.key], self.key, matched=True).frame
        return not_matching(
            held.drop(ROW), rows[self.key].with_row_index(MATCH).cast({MATCH: held[MATCH].dtype})
        )

    def respell(self, rows: pl.DataFrame) -> None:
        self.store.begin()
        self.update(rows, self.schema.key_columns)

    def findings(self) -> Mapping[str, int]:
        found = {}
        for key in self.stored.foreign_keys if self.stored and self.shape.whole_database else ():
            quote = self.store.quote
            pairs = list(zip(key.columns, key.parent_columns, strict=True))
            equal = " AND ".join(f"parent.{quote(theirs)} = child.{quote(ours)}" for ours, theirs in pairs)
            tests = [f"child.{quote(name)} IS NOT NULL" for name in key.columns]
            if self.store.describe(key.parent):
                tests.append(
                    f"NOT EXISTS (SELECT 1 FROM {self.store.table_sql(key.parent)} AS parent WHERE {equal})"
                )
            with self.store.patient() as store:
                orphans = Relation(store, f"{self.table} AS child", self.schema, tuple(tests)).count()
            if orphans:
                found[f"{_ORPHANS}: {shown(key.columns)} in {key.parent}"] = orphans
        return found


def _is_wider(given: Column, to: Column) -> bool:
    if given.kind is not to.kind:
        return to.kind is not Kind.TEXT
    if given.kind is Kind.INT:
        return given.limits[0] < to.limits[0] or given.limits[1] > to.limits[1]
    sizes = (
        (getattr(given, name), getattr(to, name))
        for name in ("bits", "length", "max_bytes", "precision", "scale")
    )
    return any(ours is not None and theirs is not None and ours > theirs for ours, theirs in sizes)
