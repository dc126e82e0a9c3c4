"""Builds a job's tasks, as a DAG of their own or as a group within someone else's."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, TaskGroup, TriggerRule, conf

from haulage.airflow.assets import targets_alias, watermark_assets
from haulage.airflow.describe import documentation, summary
from haulage.airflow.form import trigger_form
from haulage.airflow.operators import (
    RETRY_POLICY,
    HaulageListPartitions,
    HaulagePartition,
    HaulagePlan,
    HaulageStage,
    HaulageValidate,
)
from haulage.errors import JobError
from haulage.job import Job, load_job, parse_job

JobLike = str | Path | Mapping[str, Any] | Job
"""A job file's path, or what the file would hold. Relative paths start in the DAGs folder."""

# No backfill: its runs would overlap, and a job has no past intervals to fill.
_RUN_TYPES = ["manual", "scheduled", "asset_triggered", "operator_triggered", "asset_materialization"]


def job_dag(job: JobLike, name: str | None = None, **dag_arguments: Any) -> DAG:
    """The DAG that a job file gets. `name` is its id, and `dag_arguments` go to Airflow's `DAG`."""
    dag = build_dag(_loaded(job, name), **dag_arguments)
    # Leaving a DAG's block makes it known to Airflow, whether or not the caller keeps it.
    dag.auto_register = True
    with dag:
        return dag


def job_group(job: JobLike, name: str | None = None, *, options: Mapping[str, Any] = {}) -> TaskGroup:
    """A job's tasks within the current DAG. `options` has the trigger form's keys, and is templated."""
    loaded = _loaded(job, name)
    with TaskGroup(loaded.name, tooltip=summary(loaded)) as group:
        _add_tasks(group.dag, loaded, dict(options))
    return group


def build_dag(job: Job, **dag_arguments: Any) -> DAG:
    arguments: dict[str, Any] = {
        "schedule": [Asset(uri) for uri in job.schedule] if isinstance(job.schedule, list) else job.schedule,
        "description": (job.description or summary(job))[:1000],
        "doc_md": documentation(job),
        "tags": {"haulage", *job.tags},
        # Without a start in the past, `@continuous` runs only once. Naive, to keep Airflow's time zone.
        "start_date": datetime(2025, 1, 1),
        "catchup": False,
        "max_active_runs": 1,
        "allowed_run_types": _RUN_TYPES,
        "max_active_tasks": job.concurrency,
        **dag_arguments,
        "params": {**trigger_form(job), **dag_arguments.get("params", {})},
    }
    with DAG(job.name, auto_register=False, **arguments) as dag:
        _add_tasks(dag, job, None)
    dag.validate()  # type: ignore[no-untyped-call]
    return dag


def _loaded(job: JobLike, name: str | None) -> Job:
    dags_folder = Path(conf.get("core", "dags_folder"))
    if isinstance(job, Mapping):
        if not name:
            raise JobError('A job given in code needs a name, as in job_dag({...}, "orders").')
        return parse_job(job, name, dags_folder)
    loaded = job if isinstance(job, Job) else load_job(dags_folder / job)
    return loaded.model_copy(update={"name": name or loaded.name})


def _add_tasks(dag: DAG, job: Job, options: dict[str, Any] | None) -> None:
    if dag.max_active_runs != 1:
        raise JobError(
            f"Runs of `{job.name}` must not overlap: give the DAG `{dag.dag_id}` max_active_runs=1."
        )
    every: dict[str, Any] = {
        "job": job,
        "retries": job.retries,
        "retry_policy": RETRY_POLICY,
        "retry_delay": dag.default_args.get("retry_delay", timedelta(seconds=10)),
        "retry_exponential_backoff": 2,
        **({"pool": job.pool} if job.pool else {}),
    }
    mapped = {**every, "max_active_tis_per_dagrun": job.concurrency, "map_index_template": "{{ task.range }}"}
    watermark = watermark_assets(dag.dag_id, job)

    plan = HaulagePlan(task_id="plan", options=options, inlets=watermark, **every)
    # It runs whatever happened, to give the verdict, and being the only leaf it decides the run's state.
    validate = HaulageValidate(
        task_id="validate",
        trigger_rule=TriggerRule.ALL_DONE,
        inlets=watermark,
        outlets=[targets_alias(dag.dag_id, job)],
        **every,
    )
    ranges = plan.output
    if job.staged:
        stage = HaulageStage.partial(task_id="stage", **mapped).expand(range=ranges)
        # A task maps only over another's return value, and that of `plan` is taken.
        listing = HaulageListPartitions(
            task_id="list_partitions",
            # One table of many that cannot be staged does not hold up the others.
            trigger_rule=TriggerRule.ALL_DONE if job.source.tables else TriggerRule.ALL_SUCCESS,
            **every,
        )
        listing.set_upstream(stage)
        validate.set_upstream(stage)
        ranges = listing.output
    validate.set_upstream(HaulagePartition.partial(task_id="partition", **mapped).expand(range=ranges))
