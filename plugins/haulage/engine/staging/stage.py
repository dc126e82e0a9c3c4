"""The `stage` step: one source range becomes sorted files for each target."""

import secrets
from collections.abc import Iterator

import polars as pl

from haulage.data.batch import ROW, Batch, without
from haulage.data.convert import fit
from haulage.data.keys import key_frame, keys_of
from haulage.data.schema import Kind
from haulage.data.times import parse_moment
from haulage.engine.direct import Progress
from haulage.engine.ledger import Entry, Ledger
from haulage.engine.merge import WEIGHT
from haulage.engine.move import Move
from haulage.engine.pace import Pace
from haulage.engine.records import Outcome, Piece
from haulage.engine.retrying import each_page, retried
from haulage.engine.run import Run
from haulage.engine.staging import files
from haulage.engine.staging.layout import CHANGED, ORIGIN, POSITION, Staged
from haulage.stores.compare import rank
from haulage.stores.protocol import Page, Queue, Table

_SOURCE_ORDER = "source_order"
_PIECE_SHIFT = 44


def stage_piece(run: Run, piece: Piece, pace: Pace, progress: Progress) -> Outcome:
    move = retried(lambda: run.move(piece.table))
    span, rows = move.plan.spans[piece.index], pace.batch_rows(max(move.batch_rows, 10_000))
    if isinstance(source := move.source, Table):
        stager = _Stager(run, move, piece, pace, progress)
        each_page(lambda rest: source.read(rest, rows, move.inputs), span, lambda page, _: stager.add(page))
        return stager.close()

    def from_the_start() -> Outcome:
        stager = _Stager(run, move, piece, pace, progress)
        for page in source.read(span, rows):
            stager.add(page)
        return stager.close()

    return retried(from_the_start)


def rejects_fewer(run: Run, outcome: Outcome) -> bool:
    """Whether staging this piece again would reject fewer rows, as it does after a fix."""
    move = run.move(outcome.piece.table)
    if not outcome.retry_keys or not isinstance(move.whole_source, Table):
        return False
    rejected = []

    def try_again(page: Page, _: int) -> None:
        entry = Entry.of(len(move.legs))
        move.in_parts(page.batch, lambda batch, origins: _fields(move, batch, origins, entry))
        rejected.append(entry.rejected.height)

    move.fetch(key_frame(outcome.retry_keys, move.table.schema.key_columns), try_again)
    return sum(rejected) < outcome.rejected


def _fields(move: Move, batch: Batch, origins: pl.DataFrame, entry: Entry) -> list[pl.DataFrame]:
    """Each target's fields. A row that one of them rejects goes to none."""
    entry.reject(batch.rejects)
    fitted = []
    for leg in move.legs:
        respelt = move.whole_source.respelt(Batch(batch.frame, batch.schema), leg.destinations)
        fitted.append(fit(leg.projection.apply(respelt), leg.merged_schema, leg.spec.lossy or ()))
        entry.reject(fitted[-1].rejects, leg.label)
    frames = [without(done.frame, entry.rejected) for done in fitted]
    for tally, rows in zip(entry.tallies, frames, strict=True):
        tally.filtered += without(origins, entry.rejected).height - rows[ROW].n_unique()
    return frames


class _Stager:
    def __init__(self, run: Run, move: Move, piece: Piece, pace: Pace, progress: Progress) -> None:
        self._move, self._piece, self._pace, self._progress = move, piece, pace, progress
        self._ledger = Ledger(run, "stage", piece)
        self._staged = [Staged(run, piece.table, at, leg) for at, leg in enumerate(move.legs)]
        self._waiting: list[list[pl.DataFrame]] = [[] for _ in move.legs]
        self._indexes: list[list[pl.DataFrame]] = [[] for _ in move.legs]
        self._waiting_bytes = 0

    def add(self, page: Page) -> None:
        move, outcome, entry = self._move, self._ledger.outcome, Entry.of(len(self._staged))
        parts: list[list[pl.DataFrame]] = []
        move.in_parts(page.batch, lambda batch, origins: parts.append(_fields(move, batch, origins, entry)))
        traces = pl.DataFrame(list(self._traces(page)))
        for part in parts:
            for at, fields in enumerate(part):
                rows = fields.hstack(traces[fields[ROW]]).drop(ROW)
                first = (self._piece.index << _PIECE_SHIFT) + outcome.staged_rows[at]
                order = pl.int_range(first, first + rows.height, dtype=pl.Int64).alias(POSITION)
                self._waiting[at].append(rows.with_columns(order, pl.lit(1, pl.Int64).alias(WEIGHT)))
                self._waiting_bytes += int(rows.estimated_size()) + 16 * rows.height * (rows.width + 1)
                outcome.staged_rows[at] += rows.height
        outcome.source_rows += page.frame.height
        key = page.schema.key
        self._ledger.enter(entry, page.frame, key, keys_of(page.frame[entry.rejected[ROW]], key))
        self._progress(page.frame.height)
        self._ledger.require_hope()
        if self._waiting_bytes > files.FILE_BYTES:
            self._write()
        self._pace.after(page.frame.height)

    def _traces(self, page: Page) -> Iterator[pl.Series]:
        for name in (*page.schema.key, Queue.MESSAGE):
            if name in page.frame:
                yield page.frame[name].alias(ORIGIN + name)
        if (name := self._move.job.source.changed_at or _SOURCE_ORDER) in page.schema:
            column, values = page.schema[name], page.frame[name]
            is_typed_moment = column.loose or column.kind is Kind.TEXT
            yield (parse_moment(values).values if is_typed_moment else rank(values, column)).alias(CHANGED)

    def _write(self) -> None:
        for staged, waiting, indexes in zip(self._staged, self._waiting, self._indexes, strict=True):
            if any(rows.height for rows in waiting):
                rows = pl.concat(waiting)
                waiting.clear()
                indexes.append(files.write_sorted(staged.merge(rows), staged.leg.key, staged.folder))
        self._waiting_bytes = 0

    def close(self) -> Outcome:
        """The index is written last, so that an attempt which dies leaves nothing that counts."""
        self._write()
        outcome = self._ledger.close(replacing=True)
        outcome.staging = secrets.token_hex(8)
        for staged, indexes in zip(self._staged, self._indexes, strict=True):
            files.write_index(indexes, staged.index_path(self._piece.index), outcome.staging)
        return outcome
