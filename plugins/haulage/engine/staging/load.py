"""The `partition` step of a staged job: one range of merged keys is synced, in key order."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from haulage.data.batch import ROW, Batch, without
from haulage.data.keys import Key, key_frame, keys_of, matching, not_matching
from haulage.engine.direct import Progress
from haulage.engine.ledger import Entry, Ledger
from haulage.engine.leg import Leg
from haulage.engine.loads import Load, compare_all, write_all
from haulage.engine.merge import WEIGHT, finished
from haulage.engine.move import Move
from haulage.engine.pace import Pace
from haulage.engine.retrying import retried
from haulage.engine.run import Run
from haulage.engine.staging.layout import ORIGIN, Staged

_CONFLICT = "is shared by rows that disagree; set `duplicates: last` or `first` to let one win"


class StagedSync:
    def __init__(self, run: Run, move: Move, ledger: Ledger, pace: Pace, progress: Progress) -> None:
        self._run, self._move, self._ledger, self._pace, self._progress = run, move, ledger, pace, progress
        self._piece = ledger.outcome.piece
        self._staged = [Staged(run, self._piece.table, at, leg) for at, leg in enumerate(move.legs)]

    def sync_range(self) -> None:
        self._run.require_latest()
        for position, staged in enumerate(self._staged):
            for rows in staged.rows(self._piece.index):
                self._sync(position, rows)
            self._ledger.outcome.staging = self._staged[0].digest

    def repair(self, rejected: Sequence[Key]) -> int:
        """Syncs the rejected keys, and those that the target lacks. Returns how many the latter were."""
        self._run.require_latest()
        absent_keys = 0
        for position, staged in enumerate(self._staged):
            leg = staged.leg
            own = [key[1:] for key in rejected if key[0] == str(position)]
            again = key_frame(own, leg.merged_schema.key_columns)
            loaded = staged.loaded(self._piece.index).keys()
            if not own and not any(self._absent(leg, keys).height for keys in loaded):
                continue
            for rows in staged.rows(self._piece.index):
                absent = not_matching(self._absent(leg, rows[leg.key]), again)
                absent_keys += absent.height
                self._sync(position, matching(rows, pl.concat([absent, again])))
        return absent_keys

    def _absent(self, leg: Leg, keys: pl.DataFrame) -> pl.DataFrame:
        parts = (retried(partial(leg.target.absent, part)) for part in keys.iter_slices(50_000))
        return pl.concat([keys.clear(), *parts])

    def _sync(self, position: int, merged: pl.DataFrame) -> None:
        leg, outcome = self._staged[position].leg, self._ledger.outcome
        whole = finished(Batch.numbered(merged, leg.merged_schema), leg.spec, _CONFLICT)
        origin = {name: name.removeprefix(ORIGIN) for name in merged.columns if name.startswith(ORIGIN)}
        for rows in merged.with_row_index(ROW).iter_slices(self._pace.batch_rows(self._move.batch_rows)):
            unmerged = whole.rejects.filter(pl.col(ROW).is_between(rows[0, ROW], rows[-1, ROW]))
            batch = Batch(without(rows, unmerged), leg.merged_schema, unmerged)
            entry = retried(partial(self._sync_batch, position, batch))
            # Rows that disagree are each rejected. Of rows that were merged, only the one that won is.
            weight = pl.when(pl.col(ROW).is_in(unmerged[ROW].implode())).then(WEIGHT).otherwise(1)
            origins = rows.select(ROW, weight.alias(WEIGHT), *origin).rename(origin)
            entry.tallies[position].merged = int(batch.frame[WEIGHT].sum()) - batch.frame.height
            rejected = matching(rows, entry.rejected[[ROW]])
            retry_keys = [(str(position), *key) for key in keys_of(rejected, leg.key)]
            self._ledger.enter(entry, origins, self._move.whole_source.schema.key, retry_keys)

            stood_for = int(rows[WEIGHT].sum())
            outcome.staged_rows[position] += stood_for
            outcome.source_rows = outcome.staged_rows[0]
            self._progress(stood_for // len(self._staged))
            self._ledger.require_hope()
            self._pace.after(rows.height)

    def _sync_batch(self, position: int, batch: Batch) -> Entry:
        leg, entry = self._staged[position].leg, Entry.of(len(self._staged))
        encoded = leg.target.encode(batch)
        entry.reject(encoded.rejects, leg.label)
        loads = [Load(position, leg, encoded.frame, leg.span_of(encoded.frame, None))]
        if self._run.writes:
            self._pace.before_writing()
            self._run.require_latest()
            with leg.store.transaction():
                write_all(loads, entry, partial(self._still_yields, position), multiplied=False)
                # We may have stalled since the check above.
                self._run.require_latest(committed=not leg.store.transactional and bool(entry.overwritten))
        else:
            compare_all(loads, entry, audit=self._run.options.action == "verify")
        return entry

    def _still_yields(self, position: int, leg: Leg, keys: pl.DataFrame) -> pl.DataFrame:
        """A run that staged only some rows cannot know that a key is gone."""
        return (
            keys
            if self._move.plan.since or self._run.options.partial
            else self._staged[position].unmerged.holding(keys)
        )
