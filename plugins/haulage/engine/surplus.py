"""Target rows that the job does not yield. A mirror deletes them, and `verify` lists them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from tempfile import TemporaryFile

import polars as pl

from haulage.data.keys import Span, keys_of, not_matching, shown_keys
from haulage.engine import work
from haulage.engine.move import Move
from haulage.engine.pace import Pace
from haulage.engine.recheck import Recheck
from haulage.engine.records import DIFFERING_KEYS, Finding
from haulage.engine.retrying import retried
from haulage.engine.run import Run
from haulage.engine.shards import ShardedTable, part_of
from haulage.engine.staging.layout import Staged
from haulage.errors import BadRowsError, JobError
from haulage.job.values import rows_allowed

_ALWAYS_ALLOWED = 10
_DELETE_ROWS = 5_000
_COUNTED_ROWS = 250_000
_KNOWN_SHARDS = "shards"


@dataclass
class Surplus:
    """Of one target."""

    run: Run
    table: int
    move: Move
    position: int
    pieces: Sequence[Recheck]
    rows: int = 0
    sample: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.leg = self.move.legs[self.position]
        self._staged = (
            Staged(self.run, self.table, self.position, self.leg).loaded() if self.move.job.staged else None
        )
        self._spool = TemporaryFile()  # noqa: SIM115 - closed by `close`
        self._sizes: list[int] = []

    def close(self) -> None:
        self._spool.close()

    @property
    def finding(self) -> Finding:
        return Finding(
            target=self.leg.label,
            reason="is a stray row, which the job does not yield",
            rows=self.rows,
            keys=self.sample,
        )

    @property
    def _counted(self) -> int | None:
        """What the target holds in the run's ranges, if each was counted."""
        counts = [piece.counted[self.position] for piece in self.pieces]
        return None if None in counts else sum(filter(None, counts))

    @cached_property
    def _total(self) -> int | None:
        if self._counted is None or self.run.options.partial:
            return retried(self.leg.target.count)
        return self._counted

    @property
    def _all_ours(self) -> int:
        return sum(map(self._ours, self.pieces))

    def _ours(self, piece: Recheck) -> int:
        tally = piece.outcome.tallies[self.position]
        return tally.present if self.run.writes else tally.updated + tally.unchanged + tally.deleted

    def _suspect_spans(self) -> Iterator[Span | None]:
        """Where the counts leave room for surplus. None is the whole target."""
        move, leg, plan = self.move, self.leg, self.move.plan
        if plan.since:
            yield from self._spans_with_other_counts()
        elif leg.comparable:
            for piece in self.pieces:
                if piece.counted[self.position] != self._ours(piece) or self.position in piece.doubted:
                    yield plan.spans[piece.outcome.piece.index]
        elif not self.run.options.partial and (
            self._total != self._all_ours or (move.job.mode != "mirror" and not leg.store.transactional)
        ):
            yield None

    def _spans_with_other_counts(self) -> Iterator[Span | None]:
        """An incremental run saw only some rows. Source and target are counted, and no row is read."""
        move, plan, target = self.move, self.move.plan, self.leg.target
        within = Span(after=plan.spans[0].after, upto=plan.spans[-1].upto)
        if self.run.options.partial and not self.leg.comparable:
            return
        spans = retried(lambda: move.table.split(lambda rows: min(1000, 1 + rows // _COUNTED_ROWS), within))
        # A rejected row is in the source and not in the target, which could hide a deleted one.
        blind = (
            bool(plan.since and plan.since.retry_keys)
            or any(p.outcome.rejected for p in self.pieces)
            or not self.run.writes
        )
        if not self.leg.comparable:
            if blind or sum(retried(partial(move.table.count, span)) for span in spans) != self._total:
                yield None
            return
        counts = [retried(partial(target.count, span)) for span in spans]
        if not self.run.options.partial:
            self._total = sum(count or 0 for count in counts)
        for span, count in zip(spans, counts, strict=True):
            if blind or count != retried(partial(move.table.count, span)):
                yield span

    def _suspect_keys(self, span: Span | None) -> Iterator[pl.DataFrame]:
        """Reading the source's keys in the same range clears most, for far less than looking each one up."""
        move, leg, after = self.move, self.leg, span.after if span else None
        for keys in leg.target.keys(span):
            if span and leg.link and (last := leg.link.source_values(keys.tail(1), leg.target.schema)).height:
                upto = keys_of(last, leg.source.key)[0]
                for page in move.table.read(
                    span.between(after, upto), move.batch_rows, move.key_inputs([leg])
                ):
                    keys = not_matching(keys, move.keys_yielded(page, leg).frame[leg.key])
                after = upto
            yield keys

    def _not_yielded(self, keys: pl.DataFrame) -> pl.DataFrame:
        kept = self._staged.holding(keys) if self._staged else self.move.still_yields(self.leg, keys)
        return not_matching(keys, kept[self.leg.key])

    def find(self, everything: bool) -> None:
        """Short of `everything` it stops at a sample, and takes the number from the counts."""
        if not self.leg.target.exists() or self.leg.presence_only:
            return
        spans = list(self._suspect_spans())

        def look() -> None:
            self.rows, self.sample, self._sizes = 0, [], []
            self._spool.seek(0)
            for keys in (keys for span in spans for keys in self._suspect_keys(span)):
                if (surplus := self._not_yielded(keys)).height:
                    self.rows += surplus.height
                    self.sample += shown_keys(surplus.head(DIFFERING_KEYS - len(self.sample)), self.leg.key)
                    packed = surplus.write_ipc(None, compression="lz4").getvalue()
                    self._sizes.append(self._spool.write(packed))
                if not everything and len(self.sample) == DIFFERING_KEYS:
                    total = (self._total or 0) if self._counted is None else self._counted
                    self.rows = max(self.rows, total - self._all_ours)
                    return

        with work.work_errors():
            retried(look)

    def refusal(self) -> str | None:
        """Why nothing may be deleted."""
        if not self.rows:
            return None
        limit = self.move.job.max_deleted
        total = self._total if self._total is not None else self.rows + self._all_ours
        allowed = rows_allowed(limit or "10%", total)
        if limit is None and self.rows < total:
            allowed = max(allowed, _ALWAYS_ALLOWED)
        if self.rows <= allowed:
            return None
        return (
            f"The mirror would delete {self.rows:,} of the {total:,} rows of {self.leg.label}, "
            f"more than max_deleted ({limit or '10%'}) allows, so it deleted none. "
            "If the source is right, raise `max_deleted`."
        )

    def delete(self) -> int:
        pace, deleted = Pace(self.run, 1), 0
        batch_rows = pace.batch_rows(min(_DELETE_ROWS, self.move.batch_rows))
        self._spool.seek(0)

        def delete_part(keys: pl.DataFrame) -> int:
            pace.before_writing()
            # A row may have come back since it was listed.
            keys = keys if self._staged else self._not_yielded(keys)
            if keys.height:
                self.leg.target.delete(keys)
            return keys.height

        for size in self._sizes:
            for keys in pl.read_ipc(self._spool.read(size)).iter_slices(batch_rows):
                try:
                    deleted += retried(partial(delete_part, keys))
                except BadRowsError as error:
                    raise JobError(
                        f"{self.leg.label} refused to delete a row: {error.detail or error.reason}"
                    ) from None
                pace.after(keys.height)
        return deleted


def missing_shards(run: Run, move: Move) -> str | None:
    """A lost shard looks like deleted rows, so a mirror remembers its shards and checks their numbering."""
    if not isinstance(source := move.whole_source, ShardedTable):
        return None
    path, found = run.job_folder / f"{_KNOWN_SHARDS}-{run.job.meaning}", list(map(part_of, source.shards))
    known = work.note(path)
    if missing := [name for name in known.splitlines()[1:] if name not in found]:
        fix = f"Restore it. If it is gone for good, delete {path}."
    elif not known and any(leg.target.exists() for leg in move.legs) and (missing := source.gaps()):
        fix = "Restore it. If it is gone for good, create it empty."
    else:
        if run.writes:
            work.leave_note(path, "\n".join(["version 1", *found]))
        return None
    return f"The shard {missing[0]} is missing, so the mirror deleted nothing. {fix}"
