"""The few calls of Airflow's REST API that demos and tests need."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

T = TypeVar("T")


def poll(look: Callable[[], T | None], what: str, seconds: float) -> T:
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.3)
    return found


class AirflowClient:
    def __init__(self, url: str, user: str, password: str) -> None:
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False)
        login = self.http.post("/auth/token", json={"username": user, "password": password})
        self.token: str = login.raise_for_status().json()["access_token"]
        self.http.headers.update({"Authorization": f"Bearer {self.token}", "Accept": "application/json"})

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        response = self.http.request(method, f"/api/v2/{path}", json=body, params=query)
        if response.is_error:
            message = f"{method} {path}: {response.status_code} {response.text}"
            raise httpx.HTTPStatusError(message, request=response.request, response=response)
        return response.json() if response.content else None

    def listing(self, path: str, field: str) -> list[dict[str, Any]]:
        """Every page of a collection."""
        items: list[dict[str, Any]] = []
        while True:
            page = self.call("GET", path, offset=len(items), limit=100)
            items += page[field]
            if not page[field] or len(items) >= page["total_entries"]:
                return items

    def set_connection(self, conn: str, settings: Mapping[str, Any]) -> None:
        entity = {**settings, "connection_id": conn, "extra": json.dumps(settings.get("extra", {}))}
        action = {"action": "create", "action_on_existence": "overwrite", "entities": [entity]}
        if errors := self.call("PATCH", "connections", {"actions": [action]})["create"]["errors"]:
            raise ValueError(f"Airflow refused the connection {conn}: {errors}")

    def dag_ids(self) -> set[str]:
        return {dag["dag_id"] for dag in self.listing("dags", "dags")}

    def import_errors(self) -> list[str]:
        return [error["stack_trace"] for error in self.listing("importErrors", "import_errors")]

    def wait_for_dag(self, dag_id: str, seconds: float = 120) -> None:
        try:
            poll(lambda: dag_id in self.dag_ids(), f"the DAG {dag_id}", seconds)
        except TimeoutError as error:
            error.add_note(f"Import errors: {self.import_errors()}")
            raise

    def unpause(self, dag_id: str) -> None:
        self.wait_for_dag(dag_id)
        self.call("PATCH", f"dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id: str, conf: Mapping[str, Any] | None = None) -> "DagRun":
        """Wait until the DAG is parsed, unpause it, and start a run."""
        self.unpause(dag_id)
        run = self.call("POST", f"dags/{dag_id}/dagRuns", {"logical_date": None, "conf": conf or {}})
        return DagRun(self, dag_id, run["dag_run_id"])

    def runs(self, dag_id: str) -> list["DagRun"]:
        found = self.listing(f"dags/{dag_id}/dagRuns", "dag_runs")
        return [DagRun(self, dag_id, run["dag_run_id"]) for run in found]


@dataclass(frozen=True)
class DagRun:
    client: AirflowClient
    dag_id: str
    run_id: str

    @property
    def path(self) -> str:
        return f"dags/{self.dag_id}/dagRuns/{quote(self.run_id, safe='')}"

    def state(self) -> str:
        return str(self.client.call("GET", self.path)["state"])

    def wait(self, seconds: float = 180) -> str:
        """Wait for the end, and return `success` or `failed`."""
        return poll(lambda: {self.state()} & {"success", "failed"}, f"{self.path} to end", seconds).pop()

    def tasks(self) -> dict[str, dict[str, Any]]:
        """Task instances, by names such as `plan` and `partition[3]`."""
        return {
            task["task_id"] + ("" if task["map_index"] < 0 else f"[{task['map_index']}]"): task
            for task in self.client.listing(f"{self.path}/taskInstances", "task_instances")
        }

    def task_states(self) -> dict[str, str | None]:
        return {name: task["state"] for name, task in self.tasks().items()}

    def log_events(self, task_id: str, map_index: int = -1) -> list[dict[str, Any]]:
        """The structured log of a task's latest try."""
        attempt = self.tasks()[task_id if map_index < 0 else f"{task_id}[{map_index}]"]["try_number"]
        path = f"{self.path}/taskInstances/{task_id}/logs/{attempt}"
        return list(self.client.call("GET", path, map_index=map_index, full_content=True)["content"])

    def log(self, task_id: str, map_index: int = -1) -> str:
        """That log as text, with any exception's type and message."""
        lines = []
        for event in self.log_events(task_id, map_index):
            lines.append(event["event"])
            lines += [f"{e['exc_type']}: {e['exc_value']}" for e in event.get("error_detail") or []]
        return "\n".join(lines)

    def xcom(self, task_id: str, key: str = "return_value", map_index: int = -1) -> Any:
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}"
        return self.client.call("GET", path, map_index=map_index, stringify=False)["value"]

    def clear(self, *, only_failed: bool = True) -> None:
        """By default, what "Clear only failed tasks" does in the UI."""
        self.client.call("POST", f"{self.path}/clear", {"dry_run": False, "only_failed": only_failed})

    def clear_task(self, task_id: str, *, downstream: bool = True) -> None:
        scope = {"dag_run_id": self.run_id, "task_ids": [task_id], "include_downstream": downstream}
        body = {"dry_run": False, "only_failed": False, **scope}
        self.client.call("POST", f"dags/{self.dag_id}/clearTaskInstances", body)
