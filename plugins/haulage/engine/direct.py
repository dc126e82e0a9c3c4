"""Syncs the rows of a direct job, page by page."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from time import monotonic

import polars as pl

from haulage.data.batch import ROW, Batch, without
from haulage.data.convert import fit
from haulage.data.keys import Span, keys_of, not_matching
from haulage.engine.ledger import Entry, Ledger
from haulage.engine.leg import Leg
from haulage.engine.loads import Load, compare_all, write_all
from haulage.engine.merge import WEIGHT, finished, merge
from haulage.engine.move import Move, Stores, open_source
from haulage.engine.pace import Pace
from haulage.engine.retrying import each_page, retried
from haulage.engine.run import Run
from haulage.stores.protocol import Page

Progress = Callable[[int], None]

FRESH_SECONDS = 4.0
"""A page that has waited longer is read again, so that old data never overwrites new."""
_SECOND_LOOKS = 3
_REMEMBERED_KEYS = 100_000
_CONFLICT = "is the key of two different results of one source row"


class DirectSync:
    def __init__(self, run: Run, move: Move, ledger: Ledger, pace: Pace, progress: Progress) -> None:
        self._run, self._move, self._ledger, self._pace, self._progress = run, move, ledger, pace, progress
        self._key = list(move.whole_source.schema.key)
        self._marks = move.job.source.mark_done if run.writes else None
        self._batch_rows = pace.batch_rows(move.batch_rows)
        self._usual_seconds = FRESH_SECONDS / 4
        self._sent: dict[int, pl.DataFrame] = {}
        """For targets that have only a key: the latest keys that are known to be there."""

    def sync_span(self, span: Span) -> None:
        move = self._move
        ahead = span.rows > self._batch_rows and not self._pace.waits and not self._marks
        with ExitStack() as stack:
            source = move.source
            if ahead:
                stores = stack.enter_context(closing(Stores(self._run.connections)))
                source = move.changed(retried(lambda: open_source(move.job, stores, move.options)))
            columns = self._key if self._marks else None
            each_page(
                lambda rest: source.read(rest, self._batch_rows, columns), span, self._sync_fresh, ahead
            )

    def sync_keys(self, keys: pl.DataFrame) -> None:
        for part in keys.iter_slices(self._batch_rows):
            self._pace.before_writing()
            self._enter(retried(partial(self._sync_fetched, part)))

    def _sync_fetched(self, keys: pl.DataFrame) -> list[tuple[Page, Entry]]:
        done = []
        self._move.fetch(keys, lambda page, _: done.append(self._sync(page, None)))
        return done

    def _sync_fresh(self, page: Page, read_at: float) -> None:
        self._pace.before_writing()
        started = monotonic()
        done = self._sync_again(page) if started - read_at > FRESH_SECONDS else [self._sync(page, page.span)]
        seconds = monotonic() - started
        wrote = any(tally.inserted or tally.updated for _, entry in done for tally in entry.tallies)
        if (
            self._run.writes
            and wrote
            and seconds > max(FRESH_SECONDS, 4 * self._usual_seconds)
            and not self._marks
        ):
            # This worker stalled between reading and writing, and another may have written newer
            # rows meanwhile.
            self._sync_again(page)
        self._usual_seconds = seconds
        for synced, entry in done if not self._marks else ():
            self._look_again(synced, entry, _SECOND_LOOKS)
        self._enter(done)

    def _look_again(self, page: Page, entry: Entry, looks: int) -> None:
        """What we overwrote may have been newer, from another run. If so, the source has moved since."""
        if not entry.overwritten or not looks:
            return
        written = page.frame[pl.concat(entry.overwritten).unique()]

        def sync_if_moved(fresh: Page, _: int) -> None:
            names = fresh.schema.names
            comparable = not self._move.job.lookups and set(names) <= set(written.columns)
            if (
                not comparable
                or not fresh.frame[names].hash_rows().is_in(written[names].hash_rows().implode()).all()
            ):
                self._look_again(*self._sync(fresh, None), looks - 1)

        self._move.fetch(written[self._key], sync_if_moved)

    def _sync_again(self, page: Page) -> list[tuple[Page, Entry]]:
        pages = self._move.source.read(page.span, self._batch_rows, page.schema.names)
        return [self._without_rows(*self._sync(fresh, fresh.span)) for fresh in pages]

    def _without_rows(self, page: Page, entry: Entry) -> tuple[Page, Entry]:
        return replace(page, frame=page.frame[[ROW, *self._key]]), entry

    def _enter(self, done: list[tuple[Page, Entry]]) -> None:
        for page, entry in done:
            rejected = page.frame[entry.rejected[ROW]]
            self._ledger.outcome.source_rows += page.frame.height
            self._ledger.enter(entry, page.frame, self._key, keys_of(rejected, self._key))
            self._progress(page.frame.height)
            self._ledger.require_hope()
            self._pace.after(page.frame.height)

    def _sync(self, page: Page, span: Span | None) -> tuple[Page, Entry]:
        move, entry = self._move, Entry.of(len(self._move.legs))
        if page.frame.is_empty():
            return page, entry
        sent = dict(self._sent)
        with ExitStack() as stack:
            if self._marks:
                # Locked before the lookups, so that a flag set again meanwhile waits for our mark
                # and stays set.
                conns = (
                    page.frame["source_conn"].unique()
                    if len(move.job.source.conn or []) > 1
                    else move.job.source.conn
                )
                for conn in conns if conns is not None else []:
                    stack.enter_context(move.stores(conn).transaction())
                page = move.table.fetch(page.frame[self._key], lock=True)
            move.in_parts(
                page.batch, lambda batch, origins: self._sync_batch(batch, origins, span, entry, sent)
            )
            if self._marks:
                move.table.mark(without(page.frame, entry.rejected)[self._key], self._marks)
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
