"""The assets of a job: one that keeps its watermark, and one for each target, which others can follow."""

from typing import TYPE_CHECKING
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, Context

from haulage.job import Job

if TYPE_CHECKING:
    from haulage.engine.records import Watermark
    from haulage.engine.verdict import Report


def target_asset(conn: str, name: str = "") -> Asset:
    """What a green sync updates. A job with `tables` updates its connection's asset, which has no name."""
    return Asset(f"haulage://{quote(conn, safe='')}/{quote(name, safe='')}".rstrip("/"))


def targets_alias(dag_id: str, job: Job) -> AssetAlias:
    """Plain outlets would announce a dry run too. Through an alias, the task decides."""
    return AssetAlias(f"{_owner(dag_id, job)}.targets")


def announce(context: Context, job: Job, report: "Report") -> None:
    from haulage.engine.records import Tally

    events = context["outlet_events"][targets_alias(context["dag"].dag_id, job)]
    for position, target in enumerate(job.all_targets):
        tally = Tally()
        for table in report.tables:
            if position < len(table.targets):
                tally.add(table.targets[position])
        counts = {"source_rows": report.source_rows, "rejected": report.rejected, **tally.model_dump()}
        events.add(target_asset(target.conn, target.name), extra={"job": job.name, **counts})


def watermark_assets(dag_id: str, job: Job) -> list[Asset]:
    """One for an incremental job, else none. Airflow drops its state with it, which means a full run."""
    return [Asset(f"{_owner(dag_id, job)}.watermark", group="haulage")] if job.has_changed_at else []


def stored_watermark(context: Context, job: Job) -> "Watermark | None":
    from haulage.engine.records import Watermark

    for asset in watermark_assets(context["dag"].dag_id, job):
        if token := context["asset_state_store"][asset].get("watermark"):
            return Watermark.from_token(str(token))
    return None


def advance_watermark(context: Context, job: Job, token: str) -> None:
    """An old run that is cleared later leaves a newer run's watermark alone."""
    from haulage.engine.records import Watermark

    stored, new = stored_watermark(context, job), Watermark.from_token(token)
    if stored and stored.planned_at and new.planned_at and stored.planned_at > new.planned_at:
        return
    for asset in watermark_assets(context["dag"].dag_id, job):
        context["asset_state_store"][asset].set("watermark", token)


def _owner(dag_id: str, job: Job) -> str:
    return quote(dag_id if dag_id == job.name else f"{dag_id}.{job.name}")
