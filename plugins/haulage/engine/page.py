"""Takes one page of a direct job through lookups, transform and `select` to its targets."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

from haulage.data.batch import ROW, Batch, without
from haulage.data.convert import fit
from haulage.data.keys import Span, not_matching
from haulage.engine.ledger import Entry
from haulage.engine.leg import Leg
from haulage.engine.loads import Load, compare_all, write_all
from haulage.engine.merge import WEIGHT, finished, merge
from haulage.engine.move import Move
from haulage.engine.run import Run
from haulage.engine.shards import SHARD_COLUMNS
from haulage.stores.protocol import Page

_REMEMBERED_KEYS = 100_000
_CONFLICT = "is the key of two different results of one source row"


class PageSync:
    def __init__(self, run: Run, move: Move) -> None:
        self._run, self._move = run, move
        self.marks = move.job.source.mark_done if run.writes else None
        self._sent: dict[int, pl.DataFrame] = {}
        """For targets that have only a key: the latest keys that are known to be there."""

    def __call__(self, page: Page, span: Span | None) -> tuple[Page, Entry]:
        """Returns the rows that were synced.

        With `mark_done` they are read anew, and `page` needs only keys.
        """
        move, entry, key = self._move, Entry.of(len(self._move.legs)), list(page.schema.key)
        if page.frame.is_empty():
            return page, entry
        sent = dict(self._sent)
        with ExitStack() as transactions:
            if self.marks:
                conns = move.job.source.conn or []
                for conn in page.frame[SHARD_COLUMNS[0]].unique() if len(conns) > 1 else conns:
                    transactions.enter_context(move.stores(conn).transaction())
                # Locked before the lookups, so that a flag set again meanwhile waits for our mark.
                page = move.table.fetch(page.frame[key], move.inputs, lock=True)
            move.in_parts(page.batch, lambda batch, rows: self._sync_batch(batch, rows, span, entry, sent))
            if self.marks:
                move.table.mark(without(page.frame, entry.rejected)[key], self.marks)
        self._sent = sent
        return page, entry

    def _sync_batch(
        self,
        batch: Batch,
        origins: pl.DataFrame,
        span: Span | None,
        entry: Entry,
        sent: dict[int, pl.DataFrame],
    ) -> None:
        move = self._move
        entry.reject(batch.rejects)
        batch = Batch(batch.frame, batch.schema)
        encoded = [self._encoded(leg, batch) for leg in move.legs]
        for leg, done in zip(move.legs, encoded, strict=True):
            entry.reject(done.rejects, leg.label)
        loads = list(self._loads(encoded, origins, span, entry, sent))
        if self._run.writes:
            write_all(loads, entry, move.still_yields, multiplied=move.transform is not None)
        else:
            compare_all(loads, entry, audit=self._run.options.action == "verify")

        kept = without(origins, entry.rejected).height
        for load, done in zip(loads, encoded, strict=True):
            yielded, distinct = without(done.frame, entry.rejected), without(load.rows, entry.rejected)
            tally = entry.tallies[load.position]
            tally.filtered += kept - (yielded[ROW].n_unique() if move.transform else yielded.height)
            tally.merged += (
                int(yielded[WEIGHT].sum()) if WEIGHT in yielded else yielded.height
            ) - distinct.height
            if load.leg.presence_only:
                keys = [distinct[load.leg.key], *([sent[load.position]] if load.position in sent else [])]
                sent[load.position] = pl.concat(keys, rechunk=True).head(_REMEMBERED_KEYS)

    def _encoded(self, leg: Leg, batch: Batch) -> Batch:
        fields = leg.projection.apply(batch)
        if not self._move.transform or leg.presence_only:
            return leg.target.encode(fields)
        fields = fit(fields, leg.merged_schema, leg.spec.lossy or ())
        merged = merge(
            fields.frame.with_columns(pl.lit(1, pl.Int64).alias(WEIGHT)), fields.schema, leg.spec, "error"
        )
        distinct = finished(replace(fields, frame=merged), leg.spec, _CONFLICT)
        encoded = leg.target.encode(distinct)
        return replace(
            encoded, frame=encoded.frame.with_columns(without(distinct.frame, encoded.rejects)[WEIGHT])
        )

    def _loads(
        self,
        encoded: list[Batch],
        origins: pl.DataFrame,
        span: Span | None,
        entry: Entry,
        sent: dict[int, pl.DataFrame],
    ) -> Iterator[Load]:
        for position, (leg, done) in enumerate(zip(self._move.legs, encoded, strict=True)):
            rows = without(done.frame, entry.rejected).drop(WEIGHT, strict=False)
            if leg.presence_only:
                rows = rows.unique(leg.key, keep="first", maintain_order=True)
                rows = not_matching(rows, sent[position]) if position in sent else rows
            parents = None
            if leg.spec.children_of:
                source_rows = Batch(without(origins, entry.rejected), self._move.whole_source.schema)
                parents = leg.keys(source_rows, leg.spec.children_of, filtered=False).frame
            yield Load(position, leg, rows, leg.span_of(rows, span), parents)
