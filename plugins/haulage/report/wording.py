"""The words and number formats that the text and the page share."""

from haulage.engine.records import Action, Finding, Tally

ACTIONS: dict[Action, str] = {"sync": "sync", "dry_run": "dry run", "verify": "verify"}

_TALLY_HEADINGS: dict[Action, dict[str, str]] = {
    "sync": {},
    "dry_run": {"inserted": "to insert", "updated": "to update", "deleted": "to delete"},
    "verify": {"inserted": "missing", "updated": "different", "unchanged": "equal", "deleted": "to delete"},
}


def tally_headings(action: Action) -> dict[str, str]:
    """The heading of each of a tally's counts. Only a sync has written what it counts."""
    return {name: _TALLY_HEADINGS[action].get(name, name) for name in Tally.model_fields}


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
