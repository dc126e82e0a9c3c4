"""A report of a run that is still going: the sum of its receipts, with nothing checked."""

from collections import defaultdict
from collections.abc import Sequence

from haulage.engine.records import Outcome, Plan, Receipt, TablePlan, grouped
from haulage.engine.verdict import Report, TableReport, TargetReport


def report_so_far(plan: Plan, receipts: Sequence[Receipt], problems: list[str]) -> Report:
    reading = "stage" if plan.stages else "partition"
    outcomes: dict[int, list[Outcome]] = defaultdict(list)
    rows_read: dict[int, int] = defaultdict(int)
    for receipt in receipts:
        for outcome in receipt.outcomes:
            outcomes[outcome.piece.table].append(outcome)
            rows_read[outcome.piece.table] += outcome.source_rows if receipt.step == reading else 0
    tables = [_table(table, rows_read[index], outcomes[index]) for index, table in enumerate(plan.tables)]
    return Report(
        job=plan.job,
        action=plan.options.action,
        reconciled=False,
        verdict="",
        source_rows=sum(table.source_rows for table in tables),
        rejected=sum(table.rejected for table in tables),
        incremental=any(table.since for table in plan.tables),
        planned_at=plan.planned_at,
        seconds=0,
        problems=problems,
        notes=plan.notes,
        tables=tables,
        partitions=[],
    )


def _table(table: TablePlan, source_rows: int, outcomes: list[Outcome]) -> TableReport:
    targets = [TargetReport(name=name) for name in table.targets]
    for outcome in outcomes:
        for target, tally in zip(targets, outcome.tallies, strict=False):
            target.add(tally)
        for target, held in zip(targets, outcome.target_rows, strict=False):
            if held is not None:
                target.target_rows = (target.target_rows or 0) + held
    return TableReport(
        name=table.name,
        source_rows=source_rows,
        rejected=sum(outcome.rejected for outcome in outcomes),
        targets=targets,
        rejects=grouped(finding for outcome in outcomes for finding in outcome.rejects),
        differences=grouped(finding for outcome in outcomes for finding in outcome.differences),
    )
