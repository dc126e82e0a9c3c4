"""Checks that a job can work, before anything is written."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import polars as pl

from haulage.data.batch import Batch
from haulage.data.checked import NEEDS_LOSSY
from haulage.data.convert import convert
from haulage.data.keys import Span
from haulage.engine.leg import Leg
from haulage.engine.move import Move, open_source
from haulage.engine.shards import SHARD_COLUMNS, ShardedTable
from haulage.engine.work import work_location
from haulage.errors import JobError
from haulage.stores.protocol import Page, Source, Table

_SAMPLE_ROWS = 200
_WHOLE_COLUMN = 0.8
_ORDINARY_COLUMNS, _ORDINARY_BYTES = 15, 400


class NeedsLossyError(JobError):
    def __init__(self, message: str, fields: list[str]) -> None:
        super().__init__(message)
        self.fields = fields


@dataclass
class Preflight:
    move: Move
    notes: list[str] = field(default_factory=list)
    samples: list[Batch] = field(default_factory=list)
    """Some encoded rows for each target."""
    row_weight: int = 1
    """How many ordinary rows one of the sample's is as much work as, by its width or its size."""

    def check_source(self) -> None:
        move, job = self.move, self.move.job
        self.notes += move.whole_source.notes()
        for lookup in move.lookups:
            lookup.check()
        for conn in job.throttle.replicas or []:
            move.stores(conn).replica_lag()
        if job.source.mark_done:
            self._check_mark_done()

    def _check_mark_done(self) -> None:
        move, source = self.move, self.move.job.source
        marks, key = source.mark_done or {}, move.table.schema.key
        if set(marks) & set(key):
            raise JobError("`mark_done` cannot change the source key.")
        if move.options.action == "sync":
            move.table.mark(pl.DataFrame(schema=move.table.schema.only(key).dtypes), marks)
        with_flag = [target.conn in (source.conn or []) for target in move.job.all_targets]
        if with_flag != sorted(with_flag):
            raise JobError(
                "Targets in the source's connection commit with `mark_done`, which is last. "
                "List them after the targets in other connections."
            )

    def check_targets(self, spans: list[Span]) -> None:
        """`spans` are where a sample can be read."""
        move = self.move
        page = _first_page(move.whole_source, spans)
        row_bytes = int(page.frame.estimated_size()) // max(1, page.frame.height)
        self.row_weight = max(1, page.frame.width // _ORDINARY_COLUMNS, row_bytes // _ORDINARY_BYTES)
        if move.transform:
            move.plan.transformed = self._learn_transform(page)
        for leg in move.legs:
            self._check_distinct(leg)
            self.notes += leg.target.check()
            if (
                isinstance(move.whole_source, ShardedTable)
                and leg.link
                and not set(leg.link.columns.names) & set(SHARD_COLUMNS)
            ):
                move.whole_source.require_apart()
        batch = self._enriched(page, transform=True)
        for leg in move.legs:
            fields = leg.projection.apply(move.whole_source.respelt(batch, leg.destinations))
            _check_lossy(leg, fields)
            self.samples.append(leg.target.encode(fields))

    def _enriched(self, page: Page, transform: bool) -> Batch:
        parts: list[Batch] = []
        self.move.in_parts(page.batch, lambda batch, _: None if parts else parts.append(batch), transform)
        return parts[0]

    def _learn_transform(self, page: Page) -> str:
        """Runs the transform to see its columns, on rows that `where` leaves out if there are no others."""
        move = self.move
        assert move.transform

        def samples() -> Iterator[Page]:
            if page.frame.height:
                yield page
            if isinstance(move.whole_source, Table) and not isinstance(move.whole_source, ShardedTable):
                unfiltered = move.job.model_copy(
                    update={"source": move.job.source.model_copy(update={"where": None})}
                )
                yield from islice(open_source(unfiltered, move.stores, move.options).read(Span(), 1000), 20)
            yield page

        for sample in samples():
            if transformed := move.transform.learn(self._enriched(sample, transform=False)):
                return transformed
        raise JobError(
            f"The transform {move.transform.name} yielded no columns. Give its empty result a schema."
        )

    def _check_distinct(self, leg: Leg) -> None:
        move, source = self.move, self.move.job.source
        if (identity := leg.store.identity(leg.spec.name)) is None:
            identity = leg.label
        shards = move.whole_source.shards if isinstance(move.whole_source, ShardedTable) else None
        read = shards or [(conn, source.table) for conn in source.conn or [] if source.table]
        if any(move.stores(conn).identity(table) == identity for conn, table in read):
            raise JobError(f"The source and the target {leg.label} are the same table. Name another target.")
        twins = [
            other for other in move.legs if other.label == leg.label and other.spec.edge == leg.spec.edge
        ]
        if move.job.mode == "mirror" and len(twins) > 1:
            raise JobError(f"Two mirrors of {leg.label} would delete each other's rows. Keep one.")

    def targets_hold_sample(self) -> bool:
        """False if a target seems to have been dropped or emptied."""
        return not any(
            leg.target.absent(sample.frame).height == sample.frame.height
            if sample.frame.height
            else leg.target.is_empty()
            for leg, sample in zip(self.move.legs, self.samples, strict=True)
        )

    def note_space(self, rows: int) -> None:
        fields = (sample.frame[sample.schema.names] for sample in self.samples)
        needed = rows * sum(frame.estimated_size() / max(1, frame.height) + 32 for frame in fields)
        note = f"Staging needs at most about {max(1, needed / 1e6):,.0f} MB in the work folder"
        if "://" not in (location := work_location()):
            free = shutil.disk_usage(
                next(path for path in (Path(location), *Path(location).parents) if path.exists())
            ).free
            note += f", which has {'only ' * (free < needed)}{free / 1e6:,.0f} MB free"
        self.notes.append(f"{note}.")


def _first_page(source: Source, spans: list[Span]) -> Page:
    pages = (page for span in spans for page in islice(source.read(span, _SAMPLE_ROWS), 1))
    nothing = Batch.numbered(pl.DataFrame(schema=source.schema.dtypes), source.schema)
    return next((page for page in pages if page.frame.height), Page(nothing.frame, source.schema, Span()))


def _check_lossy(leg: Leg, fields: Batch) -> None:
    """Bad rows are no reason to refuse a job, but a whole column that would change is."""
    needing = {}
    for to in leg.target.schema:
        values = fields.frame[to.name]
        if (
            to.name in (leg.spec.lossy or [])
            or (reasons := convert(values, fields.schema[to.name], to).reasons) is None
        ):
            continue
        inexact = reasons.filter(reasons.str.contains(NEEDS_LOSSY, literal=True))
        if len(inexact) and len(inexact) >= _WHOLE_COLUMN * values.count():
            needing[to.name] = inexact[0].partition(NEEDS_LOSSY)[0]
    if needing:
        causes = "; ".join(f"`{name}` {reason}" for name, reason in needing.items())
        if keyed := set(needing) & set(leg.key):
            raise JobError(
                f"In {leg.label}, {causes}. `{keyed.pop()}` is in the key and cannot be `lossy`: "
                "cast it to text in `select`."
            )
        allowed = ", ".join([*(leg.spec.lossy or []), *needing])
        fix = f"To accept the nearest value, add `lossy: [{allowed}]` to the target."
        raise NeedsLossyError(f"In {leg.label}, {causes}. {fix}", list(needing))
