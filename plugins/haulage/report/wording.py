"""The words and number formats that the text and the page share."""

from haulage.engine.records import Action, Finding, Tally
from haulage.engine.verdict import Report

ACTIONS: dict[Action, str] = {"sync": "sync", "dry_run": "dry run", "verify": "verify"}

_TALLY_HEADINGS: dict[Action, dict[str, str]] = {
    "sync": {},
    "dry_run": {"inserted": "to insert", "updated": "to update", "deleted": "to delete"},
    "verify": {"inserted": "missing", "updated": "different", "unchanged": "equal", "deleted": "to delete"},
}


def run_kind(report: Report) -> str:
    return f"{'incremental ' if report.incremental else ''}{ACTIONS[report.action]}"


def shown_tallies(report: Report) -> dict[str, str]:
    """The counts of a target that are worth a column, with headings. Only a sync wrote what it counts."""
    targets = [target for table in report.tables for target in table.targets]
    return {
        name: _TALLY_HEADINGS[report.action].get(name, name)
        for name in (*Tally.model_fields, "stray")
        if name in ("inserted", "updated", "unchanged") or any(getattr(target, name) for target in targets)
    }


def all_notes(report: Report) -> list[str]:
    notes = [*report.notes, *(note for table in report.tables for note in table.notes)]
    targets = (target for table in report.tables for target in table.targets)
    findings = [target.sentence(about) for target in targets for about in target.findings]
    return list(dict.fromkeys(notes + findings))


def number(count: float | None) -> str:
    return "-" if count is None else f"{count:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def sample_keys(finding: Finding) -> str:
    return ", ".join([*finding.keys, *(["..."] if 0 < len(finding.keys) < finding.rows else [])])
