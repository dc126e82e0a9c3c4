"""The account of one piece: what became of its rows, with the rejected ones kept as JSON Lines."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile

import polars as pl

from haulage.data.batch import ROW
from haulage.data.keys import Key, key_texts, shown_keys
from haulage.engine import work
from haulage.engine.merge import WEIGHT
from haulage.engine.records import (
    DIFFERING_KEYS,
    RETRY_KEYS,
    SAMPLE_KEYS,
    Finding,
    Outcome,
    Piece,
    Tally,
    grouped,
)
from haulage.engine.run import Run
from haulage.errors import JobError
from haulage.job.values import rows_allowed
from haulage.stores.protocol import Queue

TARGET = "target"
"""The column of rejects that names the target which refused the row, if one did."""

_HOPELESS_ROWS = 10_000


@dataclass
class Entry:
    """What became of one page.

    It counts only once the whole page is done, so that a retry counts nothing twice.
    """

    tallies: list[Tally]
    rejects: list[pl.DataFrame] = field(default_factory=list)
    differences: list[Finding] = field(default_factory=list)
    overwritten: list[pl.Series] = field(default_factory=list)
    """The ROW numbers of the rows that replaced what a target held."""
    audits: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @classmethod
    def of(cls, targets: int) -> "Entry":
        return cls([Tally() for _ in range(targets)])

    def reject(self, rejects: pl.DataFrame, target: str = "") -> None:
        if rejects.height:
            self.rejects.append(rejects.with_columns(pl.lit(target).alias(TARGET)))

    @property
    def rejected(self) -> pl.DataFrame:
        empty = pl.DataFrame(schema={ROW: pl.UInt32})
        return pl.concat(self.rejects).unique(ROW, keep="first").sort(ROW) if self.rejects else empty


class Ledger:
    def __init__(self, run: Run, step: str, piece: Piece) -> None:
        self._run, self._table = run, run.plan.tables[piece.table]
        targets = len(self._table.targets)
        self.outcome = Outcome(
            piece=piece, tallies=[Tally() for _ in range(targets)], staged_rows=[0] * targets
        )
        self._name = f"{step}-{piece.table}-{piece.index}.jsonl"
        self._records = SpooledTemporaryFile(1 << 20)  # noqa: SIM115 - closed by `close`
        self._written, self._too_many_to_retry = 0, False

    def enter(
        self, entry: Entry, origins: pl.DataFrame, key: Sequence[str], retry_keys: Sequence[Key]
    ) -> None:
        """`origins` has ROW and the source key.

        `retry_keys` are how `validate` finds the rejected rows again.
        """
        outcome = self.outcome
        for total, tally in zip(outcome.tallies, entry.tallies, strict=True):
            total.add(tally)
        outcome.differences = grouped([*outcome.differences, *entry.differences], DIFFERING_KEYS)
        for at, counts in entry.audits.items():
            outcome.audits.setdefault(at, Counter()).update(counts)
        if not entry.rejects:
            return
        rejected = entry.rejected
        origins = origins[origins[ROW].search_sorted(rejected[ROW])]
        weights = origins[WEIGHT] if WEIGHT in origins else pl.repeat(1, rejected.height, eager=True)
        outcome.rejected += int(weights.sum())
        self._written += rejected.height
        self._too_many_to_retry |= len(outcome.retry_keys) + len(retry_keys) > RETRY_KEYS
        outcome.retry_keys = [] if self._too_many_to_retry else [*outcome.retry_keys, *retry_keys]
        outcome.rejects = grouped(
            [*outcome.rejects, *_findings(rejected.with_columns(rows=weights), origins, key)]
        )
        self._record(rejected, origins, key)

    def _record(self, rejected: pl.DataFrame, origins: pl.DataFrame, key: Sequence[str]) -> None:
        values = (
            origins[text.name] if origins[text.name].dtype.is_integer() else text
            for text in key_texts(origins, key)
        )
        records = rejected.select(
            pl.lit(1).alias("version"),
            pl.lit(self._table.name).alias("table"),
            TARGET,
            pl.DataFrame(list(values)).to_struct("key"),
            "field",
            "reason",
            "detail",
            *([origins[Queue.MESSAGE].alias("message")] if Queue.MESSAGE in origins else []),
        )
        with work.work_errors():
            self._records.write(records.write_ndjson().encode())

    def require_hope(self) -> None:
        """Stops a run that could only go on to reject a whole table."""
        outcome, job = self.outcome, self._run.job
        allowed = rows_allowed(job.max_rejected, sum(span.rows for span in self._table.spans))
        hopeless = self._written >= _HOPELESS_ROWS and outcome.rejected >= max(
            outcome.source_rows, allowed + 1
        )
        if hopeless and not job.source.is_queue:
            worst = outcome.rejects[0]
            self.close()
            raise JobError(
                f"All of the first {outcome.rejected:,} rows were rejected, so the rest was not tried: "
                f"{f'`{worst.field}` ' if worst.field else ''}{worst.reason}."
            )

    def close(self, replacing: bool = False) -> Outcome:
        """`replacing` says that an earlier pass may have left rejected rows, which are now out of date."""
        with self._records:
            if self._records.tell():
                self._records.seek(0)
                with work.created(self._run.rejects_folder / self._name) as file:
                    shutil.copyfileobj(self._records, file)
            elif replacing:
                with work.work_errors():
                    (self._run.rejects_folder / self._name).unlink(missing_ok=True)
        return self.outcome


def _findings(rejected: pl.DataFrame, origins: pl.DataFrame, key: Sequence[str]) -> list[Finding]:
    groups = rejected.with_row_index("at").group_by(TARGET, "field", "reason", maintain_order=True)
    summary = groups.agg(pl.col("rows").sum(), pl.col("at").head(SAMPLE_KEYS), pl.col("detail").first())
    return [
        Finding(
            target=target,
            field=name,
            reason=reason,
            rows=rows,
            keys=shown_keys(origins[at], key),
            detail=detail,
        )
        for target, name, reason, rows, at, detail in summary.iter_rows()
    ]
