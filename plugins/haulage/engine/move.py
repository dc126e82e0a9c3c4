"""One table's way from its source to its targets, with everything opened."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from importlib import import_module

import polars as pl

from haulage.data.batch import ROW, Batch, all_rejects, rejects_for
from haulage.data.keys import matching
from haulage.data.schema import Column, Schema
from haulage.engine.leg import Leg
from haulage.engine.lookups import Lookup
from haulage.engine.projection import Projection
from haulage.engine.records import Options, TablePlan
from haulage.engine.shards import ShardedTable, is_sharded
from haulage.engine.transform import Transform
from haulage.errors import JobError
from haulage.job import Job, TargetSpec
from haulage.stores import store_class
from haulage.stores.connection import Connections
from haulage.stores.loose import names_in
from haulage.stores.protocol import MATCH, Page, Queue, Source, Store, Table, TooLargeError

_BATCH_ROWS = 50_000
_LOOKUP_ROWS = 20_000
_GENTLE_ROWS = 2_000
"""Where a batch holds locks on rows in use, or must pass quickly through replication."""


class Stores:
    """A store for each connection, opened on first use, for one thread."""

    def __init__(self, connections: Connections) -> None:
        self.connections = connections
        self._open: dict[str, Store] = {}

    def __call__(self, conn: str) -> Store:
        if conn not in self._open:
            self._open[conn] = store_class(self.connections[conn])(self.connections[conn])
        return self._open[conn]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


def open_source(job: Job, stores: Stores, options: Options) -> Source:
    spec = job.source
    if spec.file:
        files = import_module("haulage.stores.files")  # Its readers are slow to import.
        source: Source = files.FileSource(spec, job.folder, stores.connections, options.file)
        return source
    if is_sharded(spec):
        return ShardedTable(spec, stores)
    source = stores(spec.first_conn).source(spec)
    if spec.is_table != isinstance(source, Table):
        raise JobError(f"`{spec.first_conn}` is not the kind of connection that this source needs.")
    return source


class Move:
    def __init__(
        self,
        job: Job,
        stores: Stores,
        options: Options,
        planned_at: datetime,
        plan: TablePlan,
        moved_as: Mapping[str, str] | None,
    ) -> None:
        """While it is being planned, `plan` is filled in step by step."""
        self.job, self.stores, self.options, self.plan = job, stores, options, plan
        self._planned_at, self._moved_as = planned_at, moved_as
        self.whole_source = open_source(job, stores, options)
        """The source without the watermark's filter."""
        if not job.source.is_table:
            self.whole_source.expect(names_in(job))
        if plan.spans:
            self.whole_source.pin(plan.spans)

    def changed(self, source: Source) -> Source:
        since = self.plan.since
        return source.changed_since(since.changed_at) if since and isinstance(source, Table) else source

    @property
    def source(self) -> Source:
        return self.changed(self.whole_source)

    @property
    def table(self) -> Table:
        assert isinstance(self.whole_source, Table)
        return self.whole_source

    @property
    def _shapeless(self) -> bool:
        """A queue with no readable message has no columns to check a target by, or to create one with."""
        source = self.whole_source
        return isinstance(source, Queue) and source.schema.hidden >= set(source.schema.names)

    @cached_property
    def lookups(self) -> list[Lookup]:
        lookups: list[Lookup] = []
        for name, spec in () if self._shapeless else self.job.lookups.items():
            if not spec.conn and len(self.job.source.conn or []) > 1:
                raise JobError(f"The source has several connections, so the lookup `{name}` needs `conn`.")
            store = self.stores(spec.conn or self.job.source.first_conn)
            lookups.append(Lookup(name, spec, store, self._with(lookups)))
        return lookups

    def _with(self, lookups: Sequence[Lookup]) -> Schema:
        return self.whole_source.schema.plus(*(lookup.column for lookup in lookups))

    @cached_property
    def transform(self) -> Transform | None:
        if self._shapeless:
            return None
        lossy = {name for target in self.job.all_targets for name in target.lossy or []}
        return Transform(self.job, self._with(self.lookups), lossy) if self.job.transform else None

    @cached_property
    def legs(self) -> list[Leg]:
        if self._shapeless:
            return []
        given = (
            self.transform.expect(self.plan.transformed or "") if self.transform else self._with(self.lookups)
        )
        return [
            Leg(
                self.job,
                self._projection(spec, given),
                self.stores(spec.conn),
                self.whole_source.schema,
                self._moved_as,
            )
            for spec in self.job.all_targets
        ]

    def _projection(self, spec: TargetSpec, given: Schema) -> Projection:
        projection = Projection(spec, given, self._planned_at)
        if self.options.action == "verify":
            # The time of the run that wrote them is not this one's.
            timed = dict.fromkeys(projection.timed_fields, "touch")
            projection.spec = spec.model_copy(update={"merge": spec.merge | timed})
        return projection

    @property
    def meaning(self) -> str:
        """Changes when the same source rows would give other target rows, or the source is another."""
        source = self.job.source
        connections = [self.stores.connections[conn] for conn in source.conn or []]
        parts = [
            self.job.meaning,
            [(connection.host, connection.port, connection.schema) for connection in connections],
            self.transform and self.transform.code_hash,
            [_type_of(column) for column in self._with(self.lookups)] if source.is_table else None,
            self.whole_source.shards if isinstance(self.whole_source, ShardedTable) else None,
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    @property
    def batch_rows(self) -> int:
        job = self.job
        gentle = job.source.mark_done or job.throttle.replicas
        return job.batch_rows or (_GENTLE_ROWS if gentle else _LOOKUP_ROWS if job.lookups else _BATCH_ROWS)

    def looked_up(self, batch: Batch) -> Batch:
        for lookup in self.lookups:
            batch = lookup.attach(batch)
        return batch

    def in_parts(
        self, batch: Batch, handle: Callable[[Batch, pl.DataFrame], object], transform: bool = True
    ) -> None:
        """Hands on the rows after lookups and transform, with the source rows that they came from.

        That is all at once, unless their related rows would not fit in memory.
        """
        try:
            enriched = self.looked_up(batch)
        except TooLargeError as error:
            if batch.frame.height > 1:
                half = batch.frame.height // 2
                self.in_parts(replace(batch, frame=batch.frame[:half]), handle, transform)
                self.in_parts(Batch(batch.frame[half:], batch.schema), handle, transform)
                return
            enriched = self.looked_up(batch.rejecting(rejects_for(batch.frame, error.field, str(error))))
        handle(self.transform.apply(enriched) if self.transform and transform else enriched, batch.frame)

    @cached_property
    def inputs(self) -> list[str]:
        """The source columns that the job uses. The others are not read."""
        if self.transform:
            return self.whole_source.schema.names
        selected = (name for leg in self.legs for name in leg.projection.inputs(list(leg.projection.select)))
        matched = (name for lookup in self.job.lookups.values() for name in lookup.match)
        return [*selected, *matched, *filter(None, [self.job.source.changed_at])]

    def key_inputs(self, legs: Sequence[Leg]) -> list[str]:
        """The source columns that decide which keys these targets get."""
        if any(map(self._key_is_derived, legs)):
            return self.inputs
        return [name for leg in legs for name in leg.projection.inputs(leg.key)]

    def _key_is_derived(self, leg: Leg) -> bool:
        return bool(self.transform or set(leg.projection.inputs(leg.key)) & set(self.job.lookups))

    def keys_yielded(self, page: Page, leg: Leg) -> Batch:
        """`page` has the `key_inputs`."""
        if not self._key_is_derived(leg):
            return leg.keys(page.batch)
        parts: list[Batch] = []
        self.in_parts(page.batch, lambda batch, _: parts.append(leg.keys(batch)))
        frame = pl.concat(part.frame for part in parts)
        return Batch(frame, parts[0].schema, all_rejects(part.rejects for part in parts))

    def fetch(
        self, values: pl.DataFrame, handle: Callable[[Page, int], None], columns: Sequence[str] | None = None
    ) -> None:
        """Hands on each page of the source rows with these values, and the position of its first value."""

        def fetch_part(start: int, end: int) -> None:
            try:
                page = self.table.fetch(values[start:end], self.inputs if columns is None else columns)
            except TooLargeError:
                if end - start == 1:
                    raise
                fetch_part(start, (start + end) // 2)
                fetch_part((start + end) // 2, end)
            else:
                handle(page, start)

        for start in range(0, values.height, self.batch_rows):
            fetch_part(start, min(values.height, start + self.batch_rows))

    def still_yields(self, leg: Leg, keys: pl.DataFrame) -> pl.DataFrame:
        """Those of a direct target's keys that the job yields, or might: a rejected row keeps its keys."""
        if leg.link is None:
            return keys
        values = leg.link.source_values(keys, leg.target.schema)
        kept = [keys.clear()]

        def sort_out(page: Page, start: int) -> None:
            yielded = self.keys_yielded(page, leg)
            kept.append(matching(keys, yielded.frame[leg.key]))
            asked = page.frame[MATCH].gather(yielded.rejects[ROW]) + start
            kept.append(keys[values[ROW].gather(asked)])

        self.fetch(values.drop(ROW), sort_out, self.key_inputs([leg]))
        return pl.concat(kept)


def _type_of(column: Column) -> object:
    sizes = column.bits, column.unsigned, column.precision, column.scale, column.length
    return column.name, str(column.kind), sizes, [_type_of(child) for child in column.children]
