"""What `validate` does for one table, once every piece of it has a receipt."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial

from haulage.engine.move import Move
from haulage.engine.pace import Pace
from haulage.engine.recheck import Recheck
from haulage.engine.records import Finding, Outcome
from haulage.engine.retrying import retried
from haulage.engine.run import Run
from haulage.engine.staging.layout import digest
from haulage.engine.staging.stage import rejects_fewer, stage_piece
from haulage.engine.steps import open_move
from haulage.engine.surplus import Surplus, missing_shards
from haulage.errors import JobError
from haulage.stores.protocol import STORE_TOTAL

Each = Callable[[Callable[[Recheck], None], Sequence[Recheck]], None]
"""Does something for every piece, maybe side by side."""


@dataclass
class Reconciliation:
    run: Run
    table: int
    staged: list[Outcome]
    pieces: list[Recheck]
    complete: bool
    """Whether every task left a receipt."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    deleted: dict[int, int] = field(default_factory=dict)
    strays: dict[int, Finding] = field(default_factory=dict)
    findings: dict[int, dict[str, int]] = field(default_factory=dict)

    @property
    def outcomes(self) -> list[Outcome]:
        return [*self.staged, *(piece.outcome for piece in self.pieces)]

    def reconcile(self, each: Each) -> None:
        run, move = self.run, open_move(self.run, self.table)
        if move.job.staged:
            self._complete_staging()
        each(Recheck.redo, [piece for piece in self.pieces if self._is_out_of_date(piece.outcome)])
        retried(lambda: move.whole_source.confirm(move.plan.spans))
        if move.job.staged:
            self._check_balance()
        if run.writes:
            each(Recheck.count, self.pieces)
        if move.job.source.mark_done and run.options.action == "verify":
            self.notes.append("Rows that are marked as done no longer match `where`, and were not compared.")
        elif move.job.mode == "mirror" or run.options.action == "verify":
            self._handle_surplus(move)
        if run.writes:
            self._spare_costly_reads(move)
            carried = move.plan.since.retry_keys if move.plan.since else []
            first = self.pieces[0]
            already = {key for piece in self.pieces for key in piece.outcome.retry_keys}
            carried = [] if run.options.partial else [key for key in carried if key not in already]
            each(lambda piece: piece.repair(carried if piece is first else []), self.pieces)
            for leg in move.legs:
                retried(leg.target.finish)
        self._take_notes(move)

    def _complete_staging(self) -> None:
        for at, outcome in enumerate(self.staged):
            if outcome.failure or retried(partial(rejects_fewer, self.run, outcome)):
                self.staged[at] = stage_piece(self.run, outcome.piece, Pace(self.run, 1), lambda _: None)

    def _is_out_of_date(self, outcome: Outcome) -> bool:
        staging = digest([stage.staging for stage in self.staged]) if self.staged else ""
        return outcome.failure is not None or outcome.staging != staging

    def _check_balance(self) -> None:
        for at, label in enumerate(self.run.plan.tables[self.table].targets):
            staged = sum(outcome.staged_rows[at] for outcome in self.staged)
            loaded = sum(piece.outcome.staged_rows[at] for piece in self.pieces)
            if staged != loaded:
                raise JobError(
                    f"{staged:,} rows were staged for {label}, and {loaded:,} were read back. "
                    "Start a new run."
                )

    def _spare_costly_reads(self, move: Move) -> None:
        """Where the store's own total covers what was read back, a sample of keys is enough."""
        for at, leg in enumerate(move.legs):
            if leg.target.costly_reads and not move.plan.since:
                self.findings[at] = dict(retried(leg.target.findings))
                # A key that several source rows yield is read back in each of their ranges.
                together = max if leg.presence_only else sum
                present = [piece.outcome.tallies[at].present for piece in self.pieces]
                if self.findings[at].get(STORE_TOTAL, 0) >= together(present):
                    for piece in self.pieces:
                        piece.trust_sample(at)

    def _handle_surplus(self, move: Move) -> None:
        run, mirror = self.run, move.job.mode == "mirror"
        if mirror and (obstacle := missing_shards(run, move) or self._unknown_keys(move)):
            self.problems.append(obstacle)
            return
        with ExitStack() as stack:
            surpluses = [
                stack.enter_context(closing(Surplus(run, self.table, move, at, self.pieces)))
                for at in range(len(move.legs))
            ]
            for surplus in surpluses:
                try:
                    surplus.find(everything=mirror)
                except JobError as error:
                    if mirror:
                        raise
                    self.notes.append(f"Stray rows were not looked for: {error}")
            refusals = [
                why
                for surplus in surpluses
                if mirror and run.options.action != "verify" and (why := surplus.refusal())
            ]
            self.problems += refusals
            if move.job.staged and run.writes:
                run.require_latest()
            # Last target first: an edge goes before its ends, a header before its details.
            for surplus in reversed([surplus for surplus in surpluses if surplus.rows]):
                if run.writes and not refusals:
                    self.deleted[surplus.position] = surplus.delete()
                    continue
                self.strays[surplus.position] = surplus.finding
                if mirror and not refusals:
                    self.deleted[surplus.position] = surplus.rows

    def _unknown_keys(self, move: Move) -> str | None:
        """A rejected row keeps its key in the target, unless the key itself is what no target could hold."""
        keys = {name for name in move.legs[0].key if len(move.legs) == 1}
        findings = (finding for outcome in self.staged for finding in outcome.rejects)
        if rejected := sum(f.rows for f in findings if not (f.target and f.field in keys)):
            return (
                f"{rejected:,} rows were rejected before their keys were staged, and could be any of the "
                "target's rows, so the mirror deleted nothing. Correct them, or leave them out with `where`."
            )
        return None

    def _take_notes(self, move: Move) -> None:
        if repaired := sum(piece.repaired for piece in self.pieces):
            self.notes.append(
                f"{repaired:,} rows were not in the target after their partition, and validate synced them."
            )
        if moved := sum(piece.source_moved for piece in self.pieces):
            self.notes.append(
                f"The source changed during the run in {moved} of {len(self.pieces)} ranges; "
                "the next run takes that up."
            )
        if (
            move.job.mode == "mirror"
            and self.run.options.partial
            and not all(leg.comparable for leg in move.legs)
        ):
            self.notes.append("An id range is no range of the target's keys, so the mirror deleted nothing.")

    def ask_targets(self) -> None:
        """Last of all, since a table's foreign keys depend on other tables."""
        move = open_move(self.run, self.table)
        changed = self.deleted or any(piece.repaired for piece in self.pieces)
        for at, leg in enumerate(move.legs):
            if (at not in self.findings or changed) and not move.plan.since and leg.target.exists():
                self.findings[at] = dict(retried(leg.target.findings))
