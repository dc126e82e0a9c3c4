"""Syncs a direct job's range page by page, and sees to it that old data never overwrites new."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from time import monotonic

import polars as pl

from haulage.data.batch import ROW
from haulage.data.keys import Span, keys_of, matching
from haulage.engine.ledger import Entry, Ledger
from haulage.engine.move import Move, Stores, open_source
from haulage.engine.pace import Pace
from haulage.engine.page import PageSync
from haulage.engine.retrying import each_page, retried
from haulage.engine.run import Run
from haulage.stores.protocol import Page

Progress = Callable[[int], None]
Synced = tuple[Page, Entry]

FRESH_SECONDS = 4.0
"""A page that has waited longer is read again before it is written."""
_SECOND_LOOKS = 3


class DirectSync:
    def __init__(self, run: Run, move: Move, ledger: Ledger, pace: Pace, progress: Progress) -> None:
        self._run, self._move, self._ledger, self._pace, self._progress = run, move, ledger, pace, progress
        self._key = list(move.whole_source.schema.key)
        self._sync = PageSync(run, move)
        self._batch_rows = pace.batch_rows(move.batch_rows)
        self._usual_seconds = FRESH_SECONDS / 4

    def sync_span(self, span: Span) -> None:
        move, marks = self._move, self._sync.marks
        in_process = any(move.stores(conn).in_process for conn in move.job.connection_ids)
        ahead = span.rows > self._batch_rows and not (self._pace.waits or marks or in_process)
        with ExitStack() as stack:
            source = move.source
            if ahead:
                stores = stack.enter_context(closing(Stores(self._run.connections)))
                source = move.changed(retried(lambda: open_source(move.job, stores, move.options)))
            read = partial(source.read, rows=self._batch_rows, columns=self._key if marks else move.inputs)
            each_page(read, span, self._sync_fresh, ahead)

    def sync_keys(self, keys: pl.DataFrame) -> None:
        for part in keys.iter_slices(self._batch_rows):
            self._pace.before_writing()
            self._enter(retried(partial(self._sync_fetched, part)))

    def _sync_fetched(self, keys: pl.DataFrame) -> list[Synced]:
        done = []
        self._move.fetch(keys, lambda page, _: done.append(self._sync(page, None)))
        return done

    def _sync_fresh(self, page: Page, read_at: float) -> None:
        self._pace.before_writing()
        if not self._run.writes or self._sync.marks:
            self._enter([self._sync(page, page.span)])
            return
        started = monotonic()
        done = self._sync_again(page) if started - read_at > FRESH_SECONDS else [self._sync(page, page.span)]
        seconds = monotonic() - started
        stalled, self._usual_seconds = seconds > max(FRESH_SECONDS, 4 * self._usual_seconds), seconds
        if stalled and any(tally.present > tally.unchanged for _, entry in done for tally in entry.tallies):
            self._sync_again(page)
        for synced, entry in done:
            self._look_again(synced, entry, _SECOND_LOOKS)
        self._enter(done)

    def _sync_again(self, page: Page) -> list[Synced]:
        pages = self._move.source.read(page.span, self._batch_rows, page.schema.names)
        synced = (self._sync(fresh, fresh.span) for fresh in pages)
        return [(replace(fresh, frame=fresh.frame[[ROW, *self._key]]), entry) for fresh, entry in synced]

    def _look_again(self, page: Page, entry: Entry, looks: int) -> None:
        """What we overwrote may have been newer, from another run. If so, the source has moved since."""
        if not entry.overwritten or not looks:
            return
        written = page.frame[pl.concat(entry.overwritten).unique()]

        def sync_if_moved(fresh: Page, _: int = 0) -> None:
            names, now = fresh.schema.names, matching(fresh.frame, written[self._key])
            comparable = not self._move.job.lookups and set(names) <= set(written.columns)
            if not (comparable and now[names].hash_rows().is_in(written[names].hash_rows().implode()).all()):
                self._look_again(*self._sync(fresh, None), looks - 1)

        # Reading a range costs a third of fetching the same rows by key.
        if looks == _SECOND_LOOKS and 3 * written.height > page.frame.height:
            for fresh in self._move.source.read(page.span, self._batch_rows, self._move.inputs):
                sync_if_moved(fresh)
        else:
            self._move.fetch(written[self._key], sync_if_moved)

    def _enter(self, done: list[Synced]) -> None:
        for page, entry in done:
            rejected = page.frame[entry.rejected[ROW]]
            self._ledger.outcome.source_rows += page.frame.height
            self._ledger.enter(entry, page.frame, self._key, keys_of(rejected, self._key))
            self._progress(page.frame.height)
            self._ledger.require_hope()
            self._pace.after(page.frame.height)
