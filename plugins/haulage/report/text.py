"""Plans and reports as plain text, for a terminal and for a task's log."""

from collections.abc import Iterable, Sequence

from haulage.engine.records import Finding, Plan, TablePlan, Task
from haulage.engine.verdict import Report, TableReport
from haulage.report.wording import (
    ACTIONS,
    all_notes,
    counted,
    duration,
    number,
    run_kind,
    sample_keys,
    shown_tallies,
)

_LISTED = 20
"""The most partitions that are named. The JSON report has them all."""


def report_text(report: Report) -> str:
    kind = run_kind(report)
    pace = f", {number(report.source_rows / report.seconds)} rows/s" if report.seconds else ""
    unfinished = [
        f"{partition.step} {partition.index} ({partition.label}): {partition.state}"
        for partition in report.partitions
        if partition.state != "done"
    ]
    return _paragraphs(
        [f"{report.job}: {kind} of {counted(report.source_rows, 'row')} in {duration(report.seconds)}{pace}"],
        _counts(report),
        _section("Rejected rows", _findings(report.tables, "rejects")),
        _section("Differences", _findings(report.tables, "differences")),
        _section("Partitions to look at", _shortened(unfinished)),
        _section("Problems", report.problems),
        _section("Notes", all_notes(report)),
        [
            *([f"Rejected rows are listed in {report.rejects_folder}"] if report.rejects_folder else []),
            *([f"Messages left in the queue: {report.backlog:,}"] if report.backlog is not None else []),
            *([f"Watermark: {report.watermark}"] if report.watermark else []),
        ],
        [report.verdict],
    )


def plan_text(plan: Plan) -> str:
    rows = sum(task.rows for task in plan.stages or plan.partitions)
    size = f"about {counted(rows, 'row')} in {counted(len(plan.partitions), 'partition')}"
    return _paragraphs(
        [f"{plan.job}: {ACTIONS[plan.options.action]} of {size}"],
        _section("Tables", map(_table_line, plan.tables)),
        _section("Stages", _task_lines(plan.stages)),
        _section("Partitions", _task_lines(plan.partitions)),
        _section("Notes", plan.notes),
    )


def _table_line(table: TablePlan) -> str:
    if table.refusal:
        return f"{table.name} is refused: {table.refusal}"
    since = f", rows changed since {table.since.changed_at}" if table.since else ""
    return f"{table.name} -> {', '.join(table.targets)}{since}"


def _task_lines(tasks: Sequence[Task]) -> list[str]:
    return _shortened([f"{task.label} (about {counted(task.rows, 'row')})" for task in tasks])


def _counts(report: Report) -> list[str]:
    tallies = shown_tallies(report)
    rows = [
        [
            _printable(table.name),
            _printable(target.name),
            *map(number, (table.source_rows, target.target_rows)),
            *(number(getattr(target, name)) for name in tallies),
            number(table.rejected),
        ]
        for table in report.tables
        for target in table.targets
    ]
    headings = ["source", "target", "source rows", "target rows", *tallies.values(), "rejected"]
    return _aligned([headings, *rows], texts=2) if rows else []


def _aligned(rows: list[list[str]], texts: int) -> list[str]:
    """The first `texts` columns are set left, and the numbers after them right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if position < texts else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]


def _findings(tables: Sequence[TableReport], kind: str) -> list[str]:
    return [
        _finding_lines(finding, table.name if len(tables) > 1 else "")
        for table in tables
        for finding in getattr(table, kind)
    ]


def _finding_lines(finding: Finding, table: str) -> str:
    place = ", ".join(filter(None, (table, finding.target, finding.field and f"field {finding.field}")))
    lines = [
        f"{counted(finding.rows, 'row')}{f' ({place})' if place else ''}: {finding.reason}",
        *([f"keys: {sample_keys(finding)}"] if finding.keys else []),
        *([finding.detail] if finding.detail else []),
    ]
    return "\n".join(map(_printable, lines))


def _shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _LISTED else [*lines[:_LISTED], f"and {len(lines) - _LISTED:,} more"]


def _section(title: str, items: Iterable[str]) -> list[str]:
    lines = [
        f"{'    ' if continued else '  - '}{line}"
        for item in items
        for continued, line in enumerate(item.split("\n"))
    ]
    return [f"{title}:", *lines] if lines else []


def _paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(map(_printable, lines)) for lines in paragraphs if lines)


def _printable(text: str) -> str:
    """A key may hold a line break or a terminal's escape codes, which must not act."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
