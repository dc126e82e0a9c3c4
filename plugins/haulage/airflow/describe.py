"""A job in plain words, for its DAG's page."""

import re
from collections.abc import Iterator
from datetime import timedelta

from haulage.job import Job, SourceSpec, TargetSpec
from haulage.job.model import TARGET_PLACES

_DUPLICATES = {
    "last": "the last wins",
    "first": "the first wins",
    "error": "those that disagree are rejected",
}


def summary(job: Job) -> str:
    """One line of plain text."""
    verb = "Mirrors" if job.mode == "mirror" else "Copies"
    return f"{verb} {_source(job.source)} to {' and '.join(map(_target, job.all_targets))}."


def documentation(job: Job) -> str:
    paragraphs = [_escaped(text) for text in (job.description, summary(job)) if text]
    facts = "\n".join(f"- {_escaped(fact)}" for fact in (*_reading(job), *_writing(job), *_pace(job)))
    after = (
        "Each run has a **Report** tab. If a run fails, fix the cause and press **Re-run failed partitions** "
        "there: finished partitions are not repeated. Running the job again is always safe."
    )
    return "\n\n".join([*paragraphs, facts, after])


def _escaped(text: str) -> str:
    """Markdown shows any punctuation after a backslash as it is."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def _source(source: SourceSpec) -> str:
    conns = ", ".join(source.conn or [])
    if source.file:
        return f"the file {source.file}"
    if source.is_queue:
        return f"the {'topic' if source.topic else 'stream'} {source.topic or source.stream} of {conns}"
    if source.tables:
        return f"the tables {', '.join(source.tables)} of {conns}"
    return f"the table {source.table} of {conns}" if source.table else f"a query on {conns}"


def _target(target: TargetSpec) -> str:
    kinds = target.given(*TARGET_PLACES)
    return f"the {kinds[0]} {target.name} of {target.conn}" if kinds else target.conn


def _period(length: timedelta) -> str:
    return str(length).removesuffix(", 0:00:00")


def _reading(job: Job) -> Iterator[str]:
    source = job.source
    if source.is_queue:
        yield f"A run takes up to {source.max_messages:,} messages as the group {source.group}."
    elif source.changed_at:
        yield f"It reads only the rows whose {source.changed_at} has moved since the last good run."
    else:
        yield "A run compares every row and writes only what differs."
    if job.full_every:
        yield f"It reads everything again every {_period(job.full_every)}."
    if source.where:
        yield f"It reads only rows where {source.where}."
    for name, lookup in job.lookups.items():
        yield f"It adds {name} from the table {lookup.table}."
    if job.transform:
        yield f"Rows pass through the function {job.transform}."


def _writing(job: Job) -> Iterator[str]:
    for target in job.all_targets:
        if target.where:
            yield f"{target.label} takes only rows where {target.where}."
        if target.duplicates:
            yield f"Of rows with the same key in {target.label}, {_DUPLICATES[target.duplicates]}."
        if target.lossy:
            yield f"In {target.label}, {', '.join(target.lossy)} may become the nearest value that fits."
        if target.children_of:
            yield f"In {target.label}, it deletes the rows that a source row no longer yields."
    if job.mode == "mirror":
        limit = job.max_deleted or "10%"
        yield f"It deletes target rows that the source no longer has, unless there are more than {limit}."
    elif not any(target.children_of for target in job.all_targets):
        yield "It never deletes a row."
    if job.source.mark_done:
        marks = ", ".join(f"{column} = {value}" for column, value in job.source.mark_done.items())
        yield f"It sets {marks} on each source row that it has finished."
    allowed = "any row is" if job.max_rejected == "0" else f"more than {job.max_rejected} of the rows are"
    yield f"A row that does not fit is set aside, and the run fails if {allowed}."


def _pace(job: Job) -> Iterator[str]:
    yield f"Partitions run {job.concurrency} at a time."
    if job.throttle.rows_per_second:
        yield f"It reads at most {job.throttle.rows_per_second:,} rows a second."
    if job.throttle.max_replica_lag is not None:
        lag = job.throttle.max_replica_lag.total_seconds()
        yield f"It pauses while a replica is more than {lag:g} s behind."
