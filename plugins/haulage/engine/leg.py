"""One target of a job: its fields, its key, and how that key names a source row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from haulage.data.batch import Batch
from haulage.data.convert import fit
from haulage.data.keys import Span, shown
from haulage.data.schema import Column, Kind, Schema
from haulage.engine.link import Link, find_link
from haulage.engine.projection import Projection
from haulage.engine.shards import SHARD_COLUMNS
from haulage.errors import JobError
from haulage.job import Job
from haulage.stores.protocol import Shape, Store


class Leg:
    def __init__(
        self,
        job: Job,
        projection: Projection,
        store: Store,
        source: Schema,
        moved_as: Mapping[str, str] | None,
    ) -> None:
        """`moved_as` gives the target's name of each table, if a whole database is moved."""
        self.job, self.projection, self.store, self.source = job, projection, store, source
        self.spec, self.label = projection.spec, projection.spec.label
        self.key = self._choose_key()
        self._check_names()
        self.link = self._find_link()
        self.presence_only = not job.staged and self.link is None
        """It has nothing but its key, which several source rows may yield."""
        self.duplicates = self.spec.duplicates or ("last" if job.source.is_queue else "error")
        twin = self._as_is >= set(source.names) - source.hidden and not source.partial and not job.transform
        fields = self._fields(twin, moved_as or {})
        self.target = store.target(Shape(self.spec, fields, job.mode == "mirror", moved_as is not None, twin))

    def _choose_key(self) -> list[str]:
        projection, source = self.projection, self.job.source
        if chosen := self.store.target_key(self.spec, list(projection.select)):
            return list(chosen)
        if not source.is_table and not source.key:
            if chosen := self.store.existing_key(self.spec, projection.fields):
                return list(chosen)
            raise JobError(
                f"Set `key` for {self.label}: the fields that identify a row, such as `key: [id]`."
            )
        key = []
        for column in source.key or [name for name in self.source.key if name not in SHARD_COLUMNS]:
            carriers = [name for name in projection.select if projection.source_of(name) == column]
            if not carriers and column not in projection.select:
                projection.add(column)
            key.append(column if column in carriers or not carriers else carriers[0])
        return key

    def _check_names(self) -> None:
        fields = replace(self.projection.fields, owner=f"The `select` of {self.label}")
        for name in (*self.key, *self.spec.merge, *(self.spec.children_of or [])):
            fields[name]
        for name in self.spec.lossy or []:
            if name in self.key:
                raise JobError(f"`{name}` is part of the key of {self.label}, so it cannot be `lossy`.")
            if name not in self.source:
                fields[name]
        for column in fields:
            rule = self.spec.merge.get(column.name, "replace")
            if column.name in self.key and rule != "replace":
                raise JobError(
                    f"`{column.name}` is part of the key of {self.label}, so it takes no `merge` rule."
                )
            if column.kind in (Kind.LIST, Kind.STRUCT, Kind.JSON) and (
                column.name in self.key or rule in ("min", "max")
            ):
                raise JobError(
                    f"`{column.name}` is a {column.kind}, which has no order for a key, `min` or `max`."
                )

    def _find_link(self) -> Link | None:
        if self.job.staged:
            return None
        indexes = () if self.job.transform else self.source.indexes
        unique = [i.columns for i in indexes if i.unique and all(name in self.source for name in i.columns)]
        link = find_link(self.projection, self.key, [self.source.key, *unique], SHARD_COLUMNS)
        may_repeat = (
            f"The key {shown(self.key)} of {self.label} may be the same for several source rows, "
            f"since it does not hold the source key {shown(self.source.key)}."
        )
        if link is None and set(self.projection.select) - set(self.key):
            raise JobError(
                f"{may_repeat} Add that to `key`, or say which row wins: `duplicates: last`, "
                "`first` or `error`."
            )
        if link is None and self.job.mode == "mirror":
            raise JobError(f"{may_repeat} A mirror of it needs `duplicates: last`.")
        if (parent := self.spec.children_of) and not (link and set(parent) == set(link.templates)):
            raise JobError(
                f"`children_of` of {self.label} must list the key fields that hold the source key "
                f"{shown(self.source.key)}."
            )
        return link

    @property
    def _as_is(self) -> set[str]:
        return {name for name in self.projection.select if self.projection.source_of(name) == name}

    def _fields(self, twin: bool, moved_as: Mapping[str, str]) -> Schema:
        as_is = set() if self.job.transform else self._as_is
        one_to_one = self.link is not None and not set(SHARD_COLUMNS) & set(self.source.key)
        indexes = (index for index in self.source.indexes if twin or set(index.columns) <= as_is)
        references = (
            key for key in self.source.foreign_keys if set(key.columns) <= as_is and key.parent in moved_as
        )
        return Schema(
            self.projection.fields.columns,
            tuple(self.key),
            tuple(i for i in indexes if (one_to_one or not i.unique) and set(i.columns) <= {*as_is, ""}),
            tuple(replace(key, parent=moved_as[key.parent]) for key in references),
            definition=self.source.definition,
            owner=self.label,
        )

    @property
    def comparable(self) -> bool:
        """Whether a range of source keys is the same range in the target."""
        if self.job.staged or [self.projection.source_of(name) for name in self.key] != list(self.source.key):
            return False
        pairs = zip(self.source.key_columns, self.target.schema.only(self.key), strict=True)
        return all(ours.ordering is not None and ours.ordering == theirs.ordering for ours, theirs in pairs)

    def span_of(self, rows: pl.DataFrame, read: Span | None) -> Span | None:
        """A range of target keys that holds these encoded rows, if one is known."""
        if len(self.key) == 1 and self.target.schema[self.key[0]].ordering == "number" and rows.height:
            least, greatest = rows[self.key[0]].min(), rows[self.key[0]].max()
            if isinstance(least, int) and least > self.target.schema[self.key[0]].limits[0]:
                return Span(after=(str(least - 1),), upto=(str(greatest),))
        return read if self.comparable else None

    @cached_property
    def merged_schema(self) -> Schema:
        """The fields, of which those that are compared when rows merge have the target's types."""
        compared = [*self.key, *self.spec.fields_with("min", "max")]
        return self.target.shape.fields.plus(*self.target.schema.only(compared))

    def keys(self, batch: Batch, fields: Sequence[str] | None = None, filtered: bool = True) -> Batch:
        """The target keys that these source rows yield, or some fields of them."""
        names = fields or self.key
        wanted = replace(self.target.schema.only(names), key=tuple(names))
        return fit(self.projection.apply(batch, names, filtered), wanted)

    @property
    def destinations(self) -> dict[str, Column]:
        """The target's column for each source column that reaches it as it is."""
        sources = {name: self.projection.source_of(name) for name in self.projection.select}
        return {source: self.target.schema[name] for name, source in sources.items() if source}
