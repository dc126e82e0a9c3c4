"""The trigger form, and the options that a run takes from it or from the event that started it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context, Param
from pydantic import ValidationError

from haulage.errors import JobError, suggestion
from haulage.job import Job

if TYPE_CHECKING:
    from haulage.engine.records import Options


def trigger_form(job: Job) -> dict[str, Param]:
    fields = {
        "action": Param(
            "sync",
            type="string",
            title="Action",
            enum=["sync", "dry_run", "verify"],
            values_display={
                "sync": "Sync: write what differs",
                "dry_run": "Dry run: count what a sync would write",
                "verify": "Verify: compare every field, and fail on a difference",
            },
            description="A dry run and verify write nothing.",
        )
    }
    if job.source.is_table:
        usual = (
            "not only those changed since the last good run" if job.has_changed_at else "as every run does"
        )
        fields["full"] = Param(
            False, type="boolean", title="Full run", description=f"Read all rows, {usual}."
        )
        # As text, because the form rounds large numbers.
        fields["from_id"] = _optional("string", "First id", "Start at this source key. Empty: at the first.")
        fields["to_id"] = _optional("string", "Last id", "End with this source key. Empty: with the last.")
    if job.source.file:
        fields["file"] = _optional("string", "File", "Another file within the job's folder.")
    fields["partitions"] = _optional(
        "integer", "Partitions", "Empty: as the job says, or by size.", minimum=1
    )
    return fields


def _optional(kind: str, title: str, description: str, **limits: Any) -> Param:
    return Param(None, type=["null", kind], title=title, description=description, **limits)


def form_values(context: Context, job: Job) -> dict[str, Any]:
    """Airflow lets an unknown key pass, and a mistyped dry run would then write."""
    defaults = context["dag"].params
    values, known = {**defaults, **(context["dag_run"].conf or {})}, list(defaults)
    for name in values:
        if name not in known:
            raise JobError(
                f"The run's configuration has the key `{name}`, which this job does not know."
                f"{suggestion(name, known)} The keys are: {', '.join(known)}."
            )
    return {name: values[name] for name in trigger_form(job)}


def run_options(context: Context, job: Job, values: Mapping[str, Any]) -> "Options":
    from haulage.engine.records import Options

    given = {name: value for name, value in values.items() if value not in (None, "")}
    if job.source.file and "file" not in given:
        given["file"] = _uploaded_file(context)
    try:
        return Options.model_validate(given, extra="forbid")
    except ValidationError as error:
        problems = (f"`{detail['loc'][0]}`: {detail['msg']}" for detail in error.errors())
        raise JobError(f"The run's options are wrong. {'; '.join(problems)}.") from None


def _uploaded_file(context: Context) -> str | None:
    """Events that arrive while a run is active all start one next run, so there may be several."""
    events = [event for events in context["triggering_asset_events"].values() for event in events]
    in_order = sorted(events, key=lambda event: event.timestamp)
    files = list(dict.fromkeys(str(event.extra["file"]) for event in in_order if event.extra.get("file")))
    if len(files) > 1:
        raise JobError(
            f"The events that started this run name {len(files)} files, and a run takes one. "
            f"Trigger a run for each, in this order: {', '.join(files)}."
        )
    return files[0] if files else None
