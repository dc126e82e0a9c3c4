"""What each task does: the engine's step, with its inputs and results kept in Airflow."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from airflow.sdk import Context, conf
from airflow.sdk.exceptions import AirflowSkipException
from airflow.sdk.observability import stats

from haulage.airflow import assets
from haulage.airflow.connections import resolve
from haulage.airflow.form import form_values, run_options
from haulage.airflow.names import FAILURE, PLAN, RECEIPT, REPORT, sibling
from haulage.airflow.progress import Progress
from haulage.engine import steps, validation
from haulage.engine.planning import make_plan
from haulage.engine.records import Plan, Receipt, Tally, Task
from haulage.engine.run import Run
from haulage.engine.verdict import Report
from haulage.engine.work import work_location
from haulage.errors import JobError
from haulage.job import Job
from haulage.report.text import plan_text, report_text

log = logging.getLogger(__name__)

_LABEL_LENGTH = 250
"""What Airflow's database holds."""


def plan(context: Context, job: Job) -> list[str]:
    """A cleared `plan` gives its first plan again, so that finished partitions still count."""
    refuse_private_work_folder(job, context["task"].executor)
    kept = context["task_state_store"].get(PLAN)
    made = Plan.model_validate(kept) if kept else None
    if made and made.meaning == job.meaning:
        log.info("This run keeps the plan that it made first. Trigger a new run to plan afresh.")
    else:
        given = context["task"].options  # type: ignore[union-attr]
        options = run_options(context, job, form_values(context, job) if given is None else given)
        watermark = assets.stored_watermark(context, job)
        max_tasks = conf.getint("core", "max_map_length")
        made = make_plan(job, resolve(job), options, watermark, max_tasks=max_tasks)
        context["task_state_store"].set(PLAN, made.model_dump(mode="json"))
    context["ti"].xcom_push(PLAN, made.model_dump(mode="json"))
    log.info("%s", plan_text(made))
    return _labels(made.stages if job.staged else made.partitions)


def stage(context: Context, job: Job) -> None:
    planned = _plan(context)
    _work(context, Run(job, resolve(job), planned), steps.stage, planned.stages)


def list_partitions(context: Context, job: Job) -> list[str]:
    return _labels(_plan(context).partitions)


def partition(context: Context, job: Job) -> None:
    planned = _plan(context)
    _work(context, Run(job, resolve(job), planned), steps.partition, planned.partitions)


def validate(context: Context, job: Job) -> None:
    planned = _plan(context)
    mapped = ("stage", "partition") if job.staged else ("partition",)
    receipts = [Receipt.model_validate(value) for step in mapped for value in _pulled(context, step, RECEIPT)]
    failures = {
        (step, failure["index"]): failure["message"]
        for step in mapped
        for failure in _pulled(context, step, FAILURE)
    }
    report = validation.validate(Run(job, resolve(job), planned), receipts, failures)
    context["ti"].xcom_push(REPORT, report.model_dump(mode="json"))
    log.info("%s", report_text(report))
    if report.action == "sync":
        _publish_metrics(report)
    if not report.reconciled:
        raise JobError(report.verdict)
    if report.action == "sync":
        if report.watermark:
            assets.advance_watermark(context, job, report.watermark)
        assets.announce(context, job, report)


def refuse_private_work_folder(job: Job, executor: str | None) -> None:
    executor = executor or conf.get("core", "executor").split(",")[0].strip()
    # A pod of the Kubernetes executor is told that its executor is the local one.
    one_machine = executor.endswith("LocalExecutor") and "AIRFLOW_IS_K8S_EXECUTOR_POD" not in os.environ
    declared = os.environ.get("HAULAGE_WORK_DIR_SHARED", "").lower() in ("true", "1", "yes")
    in_object_store = "://" in work_location().removeprefix("file://")
    if job.staged and not (one_machine or declared or in_object_store):
        raise JobError(
            f"This job stages its rows in {work_location()}, but its tasks may run on different machines. "
            "Set HAULAGE_WORK_DIR to an object store, such as s3://aws_default@bucket/haulage, or set "
            "HAULAGE_WORK_DIR_SHARED=true if every worker mounts that folder."
        )


def _work(context: Context, run: Run, step: Callable[..., Receipt], planned: Sequence[Task]) -> None:
    index = context["ti"].map_index or 0
    progress = Progress(context["task_state_store"], index, planned[index])
    receipt = step(run, index, progress)
    context["ti"].xcom_push(RECEIPT, receipt.model_dump(mode="json"))
    progress.finish(receipt)
    # Only a failed task is run again by "Clear only failed tasks".
    if failures := [outcome.failure for outcome in receipt.outcomes if outcome.failure]:
        raise JobError("\n".join(failures))


def _labels(tasks: Sequence[Task]) -> list[str]:
    return [task.label[:_LABEL_LENGTH] for task in tasks]


def _plan(context: Context) -> Plan:
    if found := _pulled(context, "plan", PLAN):
        return Plan.model_validate(found[0])
    ti = context["ti"]
    plan_id = sibling(ti.task_id, "plan")
    states = ti.get_task_states(ti.dag_id, task_ids=[plan_id], run_ids=[ti.run_id])
    if states[ti.run_id][plan_id] == "skipped":
        raise AirflowSkipException("`plan` was skipped.")
    causes = [failure["message"] for failure in _pulled(context, "plan", FAILURE)]
    raise JobError(" ".join(["Nothing was moved, because `plan` did not finish.", *causes]))


def _pulled(context: Context, step: str, key: str) -> list[Any]:
    """The values of all of a step's instances, in one request."""
    ti = context["ti"]
    return [value for value in ti.xcom_pull([sibling(ti.task_id, step)], key=key) if value is not None]


def _publish_metrics(report: Report) -> None:
    """Gauges, since a `validate` that runs again reports the same rows again."""
    job = stats.normalize_name_for_stats(report.job.replace(".", "_"), log_warning=False)
    for name in ("source_rows", "rejected", *Tally.model_fields, "backlog", "seconds", "reconciled"):
        if (value := getattr(report, name)) is not None:
            stats.gauge(f"haulage.{job}.{name}", int(value))
