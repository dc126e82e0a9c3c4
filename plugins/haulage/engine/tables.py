"""A job with `tables` as one job for each table."""

from collections.abc import Sequence

from haulage.errors import JobError, suggestion
from haulage.job import Job, parse_job
from haulage.job.model import TARGET_PLACES, Override
from haulage.job.values import matches


def chosen_tables(job: Job, existing: Sequence[str]) -> list[str]:
    patterns = job.source.tables or []
    wanted = [pattern for pattern in patterns if pattern[0] != "!"] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern[0] == "!"]

    def among(name: str, patterns: Sequence[str]) -> bool:
        return any(matches(name, pattern) for pattern in patterns)

    # A table that is named outright and is not there is kept, so that the run says so.
    named = [pattern for pattern in wanted if not set(pattern) & set("*?[") and pattern not in existing]
    chosen = [name for name in [*existing, *named] if among(name, wanted) and not among(name, unwanted)]
    if not chosen:
        raise JobError(f"No table of `{job.source.first_conn}` matches `tables`.")
    if unknown := [name for name in job.overrides if name not in existing]:
        name = unknown[0]
        raise JobError(f"`overrides` names `{name}`, and there is no such table.{suggestion(name, existing)}")
    return chosen


def parent_names(job: Job, tables: Sequence[str]) -> dict[str, str]:
    """The target's name for each table that keeps its columns, which foreign keys can then point to."""
    names = {}
    for table in tables:
        own = job.overrides.get(table, Override())
        if not {"select", "key", "duplicates"} & own.target.keys() and "columns" not in own.source:
            names[table] = str(own.target.get("table") or table)
    return names


def job_for(job: Job, table: str, place: dict[str, str]) -> Job:
    """`place` says for each connection which key names a target: `table` or `collection`."""
    if not job.source.tables:
        return job
    override = job.overrides.get(table, Override())
    renamed = any(key in override.target for key in TARGET_PLACES)
    settings = job.model_dump(
        exclude_unset=True, exclude={"name", "folder", "overrides", "target", "targets"}
    )
    settings["source"] = {**settings["source"], "tables": None, "table": table, **override.source}
    settings["targets"] = [
        {
            **target.model_dump(exclude_unset=True),
            **({} if renamed else {place[target.conn]: table}),
            **override.target,
        }
        for target in job.all_targets
    ]
    if not settings["source"].get("changed_at"):
        settings.pop("full_every", None)
    return parse_job(settings, job.name, job.folder, origin=f"`overrides` of `{table}`")
