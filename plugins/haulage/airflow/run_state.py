"""Reads what Airflow's database holds of a run. Only the API server may: these models are not for tasks."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from airflow.models.task_state_store import TaskStateStoreModel as Stored
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.sdk.execution_time.xcom import XCom
from sqlalchemy import select
from sqlalchemy.orm import Session

from haulage.airflow.names import FAILURE, PLAN, PROGRESS, RECEIPT, REPORT, sibling


@dataclass
class TaskState:
    state: str | None = None
    started: datetime | None = None
    finished: datetime | None = None
    values: dict[str, Any] = field(default_factory=dict)
    """Its XComs and its progress, by key."""

    @property
    def ended(self) -> bool:
        return self.state in ("success", "failed", "upstream_failed", "skipped")

    def left(self, key: str) -> Any:
        """A cleared task keeps its XComs until it starts again, and they no longer hold."""
        return self.values.get(key) if self.state in ("success", "failed", "up_for_retry") else None


@dataclass
class JobState:
    """The tasks of one job in one run."""

    plan_task: str
    tasks: dict[tuple[str, int], TaskState]

    def task_id(self, step: str) -> str:
        return sibling(self.plan_task, step)

    def task(self, step: str, index: int = -1) -> TaskState:
        return self.tasks.get((self.task_id(step), index), TaskState())


def job_states(session: Session, dag_id: str, run_id: str) -> list[JobState]:
    """Three queries, however many partitions there are."""

    def rows(model: Any, *columns: str, keys: tuple[str, ...] = ()) -> Any:
        query = select(*(getattr(model, name).label(name) for name in ("task_id", *columns)))
        query = query.where(model.dag_id == dag_id, model.run_id == run_id)
        return session.execute(query.where(model.key.in_(keys), model.task_id.in_(ours)) if keys else query)

    instances = rows(TaskInstance, "map_index", "operator", "state", "start_date", "end_date").all()
    ours = {row.task_id: row.operator for row in instances if (row.operator or "").startswith("Haulage")}
    tasks: dict[tuple[str, int], TaskState] = defaultdict(TaskState)
    for row in instances:
        tasks[row.task_id, row.map_index] = TaskState(row.state, row.start_date, row.end_date)
    for row in rows(XComModel, "map_index", "key", "value", keys=(PLAN, RECEIPT, FAILURE, REPORT)):
        tasks[row.task_id, row.map_index].values[row.key] = XCom.deserialize_value(row)
    # The value holds the index, since Airflow's versions differ in that column's name.
    for row in rows(Stored, "value", keys=(PROGRESS,)):
        progress = json.loads(row.value)
        tasks[row.task_id, progress.get("index")].values[PROGRESS] = progress.get("rows")
    return [JobState(task_id, tasks) for task_id in sorted(ours) if ours[task_id] == "HaulagePlan"]
