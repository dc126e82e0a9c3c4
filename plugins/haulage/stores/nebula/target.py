"""A tag or an edge type as a target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from haulage.data.batch import Batch, all_rejects, rejects_for
from haulage.data.keys import Span, matching, not_matching
from haulage.data.schema import Schema
from haulage.errors import TransientError
from haulage.stores.compare import compare_frames
from haulage.stores.nebula.elements import Edges
from haulage.stores.nebula.fields import DST, SRC, Field
from haulage.stores.nebula.layout import Layout
from haulage.stores.nebula.ngql import sizes
from haulage.stores.protocol import STORE_TOTAL, Difference, Target

SAMPLE_ROWS = 1000
"""A batch of which the graph holds none of this many rows is taken to be new, and is not read first."""


class NebulaTarget(Target):
    costly_reads = True

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.shape)
        self.layout = layout

    @property
    def schema(self) -> Schema:
        columns = tuple(field.column for field in self._fields)
        return Schema(columns, tuple(self.key), owner=self.shape.spec.label)

    @property
    def _fields(self) -> list[Field]:
        return [*self.layout.elements.key, *self.layout.named]

    def exists(self) -> bool:
        return self.layout.found.properties is not None

    def check(self) -> list[str]:
        return self.layout.check()

    def create(self) -> None:
        self.layout.create_with_peers()

    def encode(self, batch: Batch) -> Batch:
        fitted = super().encode(batch)
        rows = fitted.frame
        return fitted.rejecting(
            *(
                rejects_for(rows.filter(wrong), field.name, reason)
                for field in self._fields
                for wrong, reason in self._faults(field, rows[field.name])
                if wrong.any()
            )
        )

    def _faults(self, field: Field, values: pl.Series) -> Iterator[tuple[pl.Series, str]]:
        yield from field.faults(values)
        if field.base == "string":
            # `write` finds the rows that are too large only once escaped, or as a whole.
            yield sizes(values) > self._request_bytes, self._too_large

    @property
    def _request_bytes(self) -> int:
        return self.layout.space.client.extras.max_request_bytes

    @property
    def _too_large(self) -> str:
        limit = f"max_allowed_query_size is {self._request_bytes} bytes"
        return f"is too large for a request to NebulaGraph, whose {limit}"

    def compare(self, rows: pl.DataFrame, span: Span | None = None) -> Difference:
        rows = rows.drop(Difference.FIELD, strict=False)
        return compare_frames(rows, self._held(rows, self.layout.named), self.schema, self.shape)

    def pending(self, rows: pl.DataFrame, span: Span | None = None) -> Difference:
        if self._may_overwrite and rows.height > SAMPLE_ROWS:
            sample = rows.gather_every(rows.height // SAMPLE_ROWS)
            if self._held(sample).is_empty():
                return compare_frames(rows, rows.clear(), self.schema, self.shape)
        difference = self.compare(rows)
        if isinstance(self.layout.elements, Edges):
            # An edge is stored at both ends and read at one, so a half-written edge looks whole.
            differing = pl.concat(part.select(self.key) for part in (difference.missing, difference.changed))
            merged = [field for field in self.layout.named if self.shape.rule(field.name) != "replace"]
            self._overwrite(not_matching(rows, differing), [*self.layout.unnamed, *merged])
        return difference

    def write(self, difference: Difference) -> pl.DataFrame:
        elements, rows = self.layout.elements, difference.missing
        # A vertex that another writer has just inserted keeps its values, and is merged after the read-back.
        # An edge cannot: its far end may hold an older half.
        overwrite = self._may_overwrite or isinstance(elements, Edges)
        oversized = (
            elements.insert(rows, self.layout.named, overwrite),
            self._overwrite(difference.changed, self.layout.unnamed),
        )
        return all_rejects(
            rejects_for(part, self._largest_field(part), self._too_large) for part in oversized if len(part)
        )

    def absent(self, keys: pl.DataFrame) -> pl.DataFrame:
        return not_matching(keys, self._held(keys))

    def count(self, span: Span | None = None) -> None:
        return None

    def keys(self, span: Span | None = None) -> Iterator[pl.DataFrame]:
        if self.exists():
            self.layout.need_index()
            yield from self.layout.elements.listing()

    def keys_under(self, parents: pl.DataFrame) -> pl.DataFrame:
        edges = self.layout.elements
        ends = [parents[name] for name in (SRC, DST) if name in parents.columns]
        if not (isinstance(edges, Edges) and ends):
            return super().keys_under(parents)
        return matching(edges.at(ends[0].unique() if self.exists() else ends[0].clear()), parents)

    def delete(self, keys: pl.DataFrame) -> None:
        self.layout.elements.delete(keys)

    def audit(self, rows: pl.DataFrame) -> Mapping[str, int]:
        if not isinstance(edges := self.layout.elements, Edges):
            return {}
        return {"edges with a missing end": edges.with_missing_end(rows).height}

    def findings(self) -> Mapping[str, int]:
        total = self.layout.space.total(self.layout.name) if self.exists() else None
        return {} if total is None else {STORE_TOTAL: total}

    @property
    def _may_overwrite(self) -> bool:
        """Whether nothing that the graph holds for a row outlasts the job's values."""
        return not self.layout.unnamed and set(self.shape.spec.merge.values()) <= {"replace"}

    def _held(self, keys: pl.DataFrame, properties: Sequence[Field] = ()) -> pl.DataFrame:
        """What the graph has for these keys. A dry run may ask for what `create` has yet to add."""
        known = {field.name for field in self.layout.found.properties or ()}
        wanted = keys if self.exists() else keys.clear()
        held = self.layout.elements.fetch(wanted, [field for field in properties if field.name in known])
        return held.with_columns(
            pl.lit(None, field.column.dtype).alias(field.name)
            for field in properties
            if field.name not in known
        )

    def _overwrite(self, rows: pl.DataFrame, kept: Sequence[Field]) -> pl.DataFrame:
        """INSERT replaces every property, so it repeats the `kept` ones, read as late as can be."""
        elements = self.layout.elements
        if not kept:
            return elements.insert(rows, self.layout.named)
        names = {field.name for field in kept}
        ours = [field for field in self.layout.named if field.name not in names]
        # Without `given` a field is read and written as the graph has it, whatever the job would make of it.
        kept = [replace(field, given=None) for field in kept]
        stripped = rows.select(rows[name] for name in rows.columns if name not in names)
        complete = stripped.join(elements.fetch(rows, kept), self.key)
        if complete.height < rows.height:
            raise TransientError(f"Rows were deleted from {self.shape.spec.label} while they were updated.")
        return elements.insert(complete, [*ours, *kept])

    def _largest_field(self, rows: pl.DataFrame) -> str:
        return max(self.schema.names, key=lambda name: rows[name].estimated_size() if name in rows else 0)
