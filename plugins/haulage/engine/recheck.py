"""What `validate` does for one piece: count again, sync what is missing, and try the rejected rows again."""

from dataclasses import dataclass, field

import polars as pl

from haulage.data.batch import ROW
from haulage.data.keys import Key, key_frame, not_matching
from haulage.engine.direct import DirectSync
from haulage.engine.ledger import Ledger
from haulage.engine.leg import Leg
from haulage.engine.move import Move
from haulage.engine.pace import Pace
from haulage.engine.records import Outcome, Tally
from haulage.engine.retrying import each_page, retried
from haulage.engine.run import Run
from haulage.engine.staging.load import StagedSync
from haulage.engine.steps import open_move, sync_piece, target_rows
from haulage.stores.protocol import Page

_KEYS_A_PAGE = 50_000
_SAMPLE_KEYS = 500
_ROUNDS = 50


@dataclass
class Recheck:
    run: Run
    outcome: Outcome
    """Brought up to date as rows are synced."""
    counted: list[int | None] = field(default_factory=list)
    """What each target holds in the range now."""
    doubted: list[int] = field(default_factory=list)
    """The targets whose counts do not prove that every row is there."""
    source_moved: bool = False
    repaired: int = 0

    @property
    def _move(self) -> Move:
        return open_move(self.run, self.outcome.piece.table)

    def count(self) -> None:
        move, outcome = self._move, self.outcome
        self.counted = retried(lambda: target_rows(move, outcome.piece))
        if move.job.source.mark_done:
            # The rows no longer match `where`. They were read back in the transaction that marked them.
            return
        if not move.job.staged and not move.plan.since:
            span = move.plan.spans[outcome.piece.index]
            self.source_moved = retried(lambda: move.table.count(span)) != outcome.source_rows
        counts = zip(self.counted, outcome.target_rows, outcome.tallies, strict=True)
        self.doubted = [
            at
            for at, (now, before, tally) in enumerate(counts)
            if self.source_moved or now is None or now != before or now < tally.present
        ]

    def trust_sample(self, position: int) -> None:
        """Lets the read-back stand for a target, if the first keys of the range are still there."""
        move = self._move
        if position in self.doubted and not self.source_moved and not move.job.staged:
            span, leg = move.plan.spans[self.outcome.piece.index], move.legs[position]
            page = retried(lambda: next(move.source.read(span, _SAMPLE_KEYS, move.key_inputs([leg]))))
            if retried(lambda: self._absent(move, [leg], page)).is_empty():
                self.doubted.remove(position)

    def repair(self, carried: list[Key]) -> None:
        """`carried` are rows that an earlier run rejected."""
        for _ in range(_ROUNDS):
            before = self.outcome.rejected
            if before or carried or self.doubted:
                self._repair_once(carried)
            carried, self.doubted = [], []
            # A row that landed may be the parent of another, or have freed its unique value.
            if not 0 < self.outcome.rejected < before:
                break

    def redo(self) -> None:
        """The whole piece again. What the first pass wrote is now unchanged, but still this run's work."""
        first = self.outcome
        self.outcome = sync_piece(
            self.run, first.piece, Pace(self.run, self.run.job.concurrency), lambda _: None, True
        )
        for tally, earlier in zip(self.outcome.tallies, first.tallies, strict=False):
            inserted = min(earlier.inserted, tally.unchanged)
            updated = min(earlier.updated, tally.unchanged - inserted)
            tally.add(
                Tally(
                    inserted=inserted, updated=updated, unchanged=-inserted - updated, deleted=earlier.deleted
                )
            )
        self.counted = self.outcome.target_rows

    def _repair_once(self, carried: list[Key]) -> None:
        run, move, first = self.run, self._move, self.outcome
        if first.rejected and not first.retry_keys:
            self.redo()
            if move.job.source.mark_done:
                # Only the rejected rows were still flagged.
                self.outcome.source_rows = first.source_rows
                for tally, earlier in zip(self.outcome.tallies, first.tallies, strict=True):
                    tally.add(earlier.model_copy(update={"deleted": 0}))
            return
        ledger, pace = Ledger(run, "partition", first.piece), Pace(run, run.job.concurrency)
        if move.job.staged:
            self.repaired += StagedSync(run, move, ledger, pace, lambda _: None).repair(first.retry_keys)
        else:
            self._repair_direct(
                move, DirectSync(run, move, ledger, pace, lambda _: None), [*first.retry_keys, *carried]
            )
        second = ledger.close(replacing=bool(first.rejected))
        first.rejected, first.rejects, first.retry_keys = second.rejected, second.rejects, second.retry_keys
        for tally, added in zip(first.tallies, second.tallies, strict=True):
            tally.add(Tally(inserted=added.inserted, updated=added.updated, deleted=added.deleted))
        if any(tally.inserted or tally.deleted for tally in second.tallies):
            self.counted = retried(lambda: target_rows(move, first.piece))

    def _repair_direct(self, move: Move, sync: DirectSync, rejected: list[Key]) -> None:
        again = key_frame(list(dict.fromkeys(rejected)), move.table.schema.key_columns)
        sync.sync_keys(again)
        if not (legs := [move.legs[at] for at in self.doubted]):
            return

        def sync_absent(page: Page, _: float) -> None:
            absent = not_matching(self._absent(move, legs, page), again)
            sync.sync_keys(absent)
            self.repaired += absent.height

        span, columns = move.plan.spans[self.outcome.piece.index], move.key_inputs(legs)
        each_page(lambda rest: move.source.read(rest, _KEYS_A_PAGE, columns), span, sync_absent)

    def _absent(self, move: Move, legs: list[Leg], page: Page) -> pl.DataFrame:
        """The source keys of the rows for which some target lacks a key."""
        numbers = []
        for leg in legs:
            keys = move.keys_yielded(page, leg).frame
            keys = keys.unique(leg.key) if move.transform or leg.presence_only else keys
            numbers.append(leg.target.absent(keys)[ROW] if keys.height else keys[ROW])
        return page.frame[pl.concat(numbers).unique().sort()][list(page.schema.key)]
