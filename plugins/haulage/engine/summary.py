"""Adds up what the steps found, and decides whether the run is green."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from haulage.engine.reconcile import Reconciliation
from haulage.engine.records import DIFFERING_KEYS, Outcome, Piece, Receipt, Step, Tally, Task, grouped
from haulage.engine.run import Run
from haulage.engine.verdict import PartitionReport, Report, TableReport, TargetReport
from haulage.job.values import rows_allowed
from haulage.stores.protocol import STORE_TOTAL

Receipts = dict[tuple[Step, int], Receipt]

_NAMED_RANGES = 10


def summarize(
    run: Run, tables: Sequence[Reconciliation], receipts: Receipts, failures: Mapping[tuple[str, int], str]
) -> Report:
    plan = run.plan
    reports = [_table_report(run, table) for table in tables]
    partitions = list(_partitions(run, tables, receipts))
    total = Tally()
    for target in (target for table in reports for target in table.targets):
        total.add(target)
    source_rows, rejected = sum(t.source_rows for t in reports), sum(t.rejected for t in reports)

    problems = list(_failed_tasks(partitions, failures))
    problems += [
        f"{table.name}: {text}" if len(reports) > 1 else text for table in reports for text in table.problems
    ]
    table_rows = max(source_rows, sum(table.since.rows for table in plan.tables if table.since))
    if rejected > rows_allowed(run.job.max_rejected, table_rows):
        where = _named([p for p in partitions if p.rejected])
        problems.append(
            f"{_rows(rejected)} rejected, more than max_rejected ({run.job.max_rejected}), in {where}."
        )
    differing = total.inserted + total.updated + total.deleted
    if plan.options.action == "verify" and differing:
        where = _named([p for p in partitions if p.state == "wrong"])
        flaws = "missing, different or stray" if total.deleted else "missing or different"
        problems.append(f"{_rows(differing)} {flaws}{f', in {where}' if where else ''}.")
    return Report(
        **total.model_dump(),
        job=plan.job,
        action=plan.options.action,
        reconciled=not problems,
        verdict=_verdict(run, problems, source_rows, rejected, total),
        source_rows=source_rows,
        rejected=rejected,
        incremental=any(table.since for table in plan.tables),
        watermark=plan.watermark,
        planned_at=plan.planned_at,
        seconds=(datetime.now(UTC) - plan.planned_at).total_seconds(),
        problems=problems,
        notes=plan.notes,
        rejects_folder=str(run.rejects_folder) if rejected else None,
        tables=reports,
        partitions=partitions,
    )


def _table_report(run: Run, table: Reconciliation) -> TableReport:
    plan, outcomes = run.plan.tables[table.table], [o for o in table.outcomes if not o.failure]
    targets = [_target_report(run, table, outcomes, at) for at in range(len(plan.targets))]
    counted = [t.sentence(about) for t in targets for about in t.findings if about != STORE_TOTAL]
    read = table.staged if plan.key_ranges else outcomes
    return TableReport(
        name=plan.name,
        source_rows=sum(outcome.source_rows for outcome in read),
        rejected=sum(outcome.rejected for outcome in outcomes),
        targets=targets,
        rejects=grouped(finding for outcome in outcomes for finding in outcome.rejects),
        differences=[
            *grouped((f for o in outcomes for f in o.differences), DIFFERING_KEYS),
            *table.strays.values(),
        ],
        problems=table.problems or [outcome.failure for outcome in table.outcomes if outcome.failure],
        notes=[*counted, *table.notes],
    )


def _target_report(run: Run, table: Reconciliation, outcomes: Sequence[Outcome], at: int) -> TargetReport:
    target = TargetReport(name=run.plan.tables[table.table].targets[at], findings=table.findings.get(at, {}))
    for outcome in outcomes:
        target.add(outcome.tallies[at])
        for about, count in outcome.audits.get(at, {}).items():
            target.findings[about] = target.findings.get(about, 0) + count
    target.deleted += table.deleted.get(at, 0)
    target.stray = table.strays[at].rows if at in table.strays else 0
    counts = [piece.counted[at] if piece.counted else None for piece in table.pieces]
    if counts and None not in counts:
        target.target_rows = sum(filter(None, counts)) - table.deleted.get(at, 0) * run.writes
    else:
        target.target_rows = target.findings.get(STORE_TOTAL)
    return target


def _partitions(run: Run, tables: Sequence[Reconciliation], receipts: Receipts) -> Iterator[PartitionReport]:
    latest: dict[tuple[Step, Piece], Outcome] = {}
    for table in tables:
        latest |= {("stage", outcome.piece): outcome for outcome in table.staged}
        latest |= {("partition", piece.outcome.piece): piece.outcome for piece in table.pieces}
    steps: list[tuple[Step, list[Task]]] = [("stage", run.plan.stages), ("partition", run.plan.partitions)]
    for step, tasks in steps:
        for index, task in enumerate(tasks):
            if (receipt := receipts.get((step, index))) is None:
                yield PartitionReport(step=step, index=index, label=task.label, state="failed")
                continue
            outcomes = [latest[step, piece] for piece in task.pieces]
            differs = run.options.action == "verify" and any(outcome.differences for outcome in outcomes)
            yield PartitionReport(
                step=step,
                index=index,
                label=task.label,
                state="wrong" if differs or any(o.rejected or o.failure for o in outcomes) else "done",
                source_rows=sum(outcome.source_rows for outcome in outcomes),
                rejected=sum(outcome.rejected for outcome in outcomes),
                seconds=receipt.seconds,
            )


def _failed_tasks(
    partitions: Sequence[PartitionReport], failures: Mapping[tuple[str, int], str]
) -> Iterator[str]:
    failed = [partition for partition in partitions if partition.state == "failed"]
    # Partitions that could not start because staging failed say nothing new.
    failed = [partition for partition in failed if partition.step == "stage"] or failed
    by_cause: dict[str, list[PartitionReport]] = {}
    for partition in failed:
        by_cause.setdefault(failures.get((partition.step, partition.index), ""), []).append(partition)
    for cause, group in by_cause.items():
        yield f"No receipt from {_named(group)}{f': {cause}' if cause else ', which failed or did not run.'}"


def _named(partitions: Sequence[PartitionReport]) -> str:
    names = ", ".join(f"{p.step} {p.index} ({p.label})" for p in partitions[:_NAMED_RANGES])
    unnamed = len(partitions) - _NAMED_RANGES
    return f"{names} and {unnamed} more" if unnamed > 0 else names


def _rows(count: int) -> str:
    return "1 row is" if count == 1 else f"{count:,} rows are"


def _verdict(run: Run, problems: Sequence[str], source_rows: int, rejected: int, total: Tally) -> str:
    if problems:
        more = f" ({len(problems) - 1} more below.)" if len(problems) > 1 else ""
        return f"Not reconciled: {problems[0]}{more}"
    tolerated = f", apart from {rejected:,} rejected within max_rejected" if rejected else ""
    if run.options.action == "dry_run":
        changes = f"insert {total.inserted:,}, update {total.updated:,} and delete {total.deleted:,} rows"
        return f"Dry run: a sync would {changes}."
    if run.options.action == "verify" and not source_rows:
        return "Nothing was compared: the job reads no source rows."
    if run.options.action == "verify":
        return f"Verified: the target matches all {source_rows:,} source rows, field for field{tolerated}."
    changed = "changed " * any(table.since for table in run.plan.tables)
    return f"Reconciled: all {source_rows:,} {changed}source rows are accounted for in the target{tolerated}."
