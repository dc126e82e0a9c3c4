"""The mapped steps. Each works through its pieces and returns a receipt."""

import logging
from collections.abc import Callable, Sequence
from time import monotonic

from haulage.engine.direct import DirectSync, Progress
from haulage.engine.ledger import Ledger
from haulage.engine.move import Move
from haulage.engine.pace import Pace
from haulage.engine.records import Outcome, Piece, Receipt, Step, Task
from haulage.engine.retrying import retried
from haulage.engine.run import Run
from haulage.engine.staging.load import StagedSync
from haulage.engine.staging.stage import stage_piece
from haulage.errors import JobError

log = logging.getLogger(__name__)


def stage(run: Run, index: int, progress: Progress | None = None) -> Receipt:
    return _work(run, "stage", run.plan.stages, index, stage_piece, progress)


def partition(run: Run, index: int, progress: Progress | None = None) -> Receipt:
    return _work(run, "partition", run.plan.partitions, index, sync_piece, progress)


def sync_piece(run: Run, piece: Piece, pace: Pace, progress: Progress, replacing: bool = False) -> Outcome:
    move, ledger = open_move(run, piece.table), Ledger(run, "partition", piece)
    if move.job.staged:
        StagedSync(run, move, ledger, pace, progress).sync_range()
    else:
        DirectSync(run, move, ledger, pace, progress).sync_span(move.plan.spans[piece.index])
    ledger.outcome.target_rows = retried(lambda: target_rows(move, piece))
    return ledger.close(replacing)


def open_move(run: Run, table: int) -> Move:
    def opened() -> Move:
        move = run.move(table)
        for leg in move.legs:
            if run.writes and not leg.target.exists():
                raise JobError(f"{leg.label} was dropped after this run was planned. Start a new run.")
        return move

    return retried(opened)


def target_rows(move: Move, piece: Piece) -> list[int | None]:
    """What each target holds in a range.

    A run that reads only a few of the range's rows does not count them all.
    """
    few = move.plan.since or move.job.source.mark_done
    return [
        leg.target.count(move.plan.spans[piece.index]) if leg.comparable and not few else None
        for leg in move.legs
    ]


def _work(
    run: Run,
    step: Step,
    tasks: Sequence[Task],
    index: int,
    handle: Callable[[Run, Piece, Pace, Progress], Outcome],
    progress: Progress | None,
) -> Receipt:
    started, done, outcomes = monotonic(), 0, []
    pace = Pace(run, len(tasks))

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        if progress:
            progress(done)

    with run.connected():
        for piece in tasks[index].pieces:
            try:
                outcomes.append(handle(run, piece, pace, advance))
            except JobError as error:
                if len({other.table for other in tasks[index].pieces}) == 1:
                    raise
                log.error("%s: %s", run.plan.tables[piece.table].name, error)
                outcomes.append(Outcome(piece=piece, tallies=[], failure=str(error)))
    return Receipt(plan=run.plan.id, step=step, index=index, outcomes=outcomes, seconds=monotonic() - started)
