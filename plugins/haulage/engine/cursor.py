"""The watermark: fixed in `plan`, and moved only by a green run that covered everything."""

from collections.abc import Sequence
from datetime import datetime

from haulage.engine.preflight import Preflight
from haulage.engine.records import RETRY_KEYS, Mark, Outcome, Plan, TablePlan, Watermark
from haulage.job import Job


def _may_skip_old_rows(job: Job) -> bool:
    """A staged job can leave out old rows only where the newest row wins anyway."""
    newest_wins = job.mode == "upsert" and all(target.duplicates == "last" for target in job.all_targets)
    return bool(job.source.changed_at) and (newest_wins or not job.staged)


def resume_from(watermark: Watermark | None, preflight: Preflight, now: datetime) -> None:
    """Sets where the run starts, and where the watermark goes after it. In any doubt it is a full run."""
    move, plan = preflight.move, preflight.move.plan
    if not _may_skip_old_rows(move.job) or move.options.action == "verify":
        return
    plan.until = move.table.settled_until()
    mark = watermark.tables.get(plan.name, watermark.tables.get("*")) if watermark else None
    if mark is None or move.options.full:
        return
    if mark.meaning and mark.meaning != plan.meaning:
        cause = "the job or the source's columns have changed"
    elif move.job.full_every and mark.last_full and now - mark.last_full >= move.job.full_every:
        cause = "`full_every` has passed since the last one"
    elif mark.meaning and not preflight.targets_hold_sample():
        cause = "a target was dropped or emptied"
    else:
        plan.since = mark
        return
    preflight.notes.append(f"This run reads all of {plan.name}, because {cause}.")


def moved_watermark(plan: Plan, outcomes: Sequence[Sequence[Outcome]]) -> str | None:
    """The token after a green sync. `outcomes` are each table's, of both steps."""
    marks = {
        table.name: mark
        for table, own in zip(plan.tables, outcomes, strict=True)
        if (mark := _moved_mark(plan, table, own))
    }
    return Watermark(planned_at=plan.planned_at, tables=marks).token if marks else None


def _moved_mark(plan: Plan, table: TablePlan, outcomes: Sequence[Outcome]) -> Mark | None:
    earlier = Watermark.from_token(plan.watermark).tables.get(table.name) if plan.watermark else None
    earlier = earlier if earlier and earlier.meaning == table.meaning else None
    retry_keys = [key for outcome in outcomes for key in outcome.retry_keys]
    unlisted = any(outcome.rejected and (table.key_ranges or not outcome.retry_keys) for outcome in outcomes)
    if table.until is None or unlisted or len(retry_keys) > RETRY_KEYS:
        # Rejected rows that the watermark cannot carry are read again because it stays.
        return table.since
    return Mark(
        changed_at=max(table.until, earlier.changed_at if earlier else ""),
        meaning=table.meaning,
        last_full=(table.since.last_full if table.since else None) or plan.planned_at,
        rows=table.since.rows if table.since else sum(span.rows for span in table.spans),
        retry_keys=retry_keys,
    )
