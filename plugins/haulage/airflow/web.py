"""The pages behind the Report tab. Whoever may read a DAG's XComs may read them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import quote

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, StreamingResponse
from upath import UPath

from haulage.airflow.connections import from_airflow_home
from haulage.airflow.names import PLAN
from haulage.airflow.run_state import JobState, job_states
from haulage.errors import JobError

# Airflow finds the DAG to check in the parameter named `dag_id`.
app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))])

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PLAIN_NAME = re.compile(r"(?!\.+$)[\w.-]+")


@app.get("/report/{dag_id}")
def report(dag_id: str, run_id: str) -> Response:
    # These load Polars, which an API server that never shows a report can do without.
    from haulage.airflow.run_view import Links, run_view
    from haulage.report.html import page_html

    links = Links(quote(dag_id, safe=""), quote(run_id, safe=""))
    views = [run_view(job, links, datetime.now(UTC)) for job in _jobs(dag_id, run_id)]
    return HTMLResponse(page_html(views, live=True, retry_url=links.retry), headers=_PRIVATE)


@app.get("/rejects/{dag_id}")
def rejects(dag_id: str, run_id: str, task_id: str) -> Response:
    try:
        files = _reject_files([job for job in _jobs(dag_id, run_id) if job.plan_task == task_id])
    except JobError as error:
        return PlainTextResponse(str(error), 404, _PRIVATE)
    attachment = {"Content-Disposition": 'attachment; filename="rejected-rows.jsonl"'}
    return StreamingResponse(_chunks(files), media_type="application/x-ndjson", headers=_PRIVATE | attachment)


def _jobs(dag_id: str, run_id: str) -> list[JobState]:
    with create_session(scoped=False) as session:
        return job_states(session, dag_id, run_id)


def _reject_files(jobs: list[JobState]) -> list[UPath]:
    from haulage.engine.work import rejects_folder, work_location
    from haulage.stores.paths import connection_in

    plan = jobs[0].task("plan").values.get(PLAN) if jobs else None
    # An XCom can be edited, so it must not be able to name any other folder.
    if not plan or not all(_PLAIN_NAME.fullmatch(plan[name]) for name in ("job", "id")):
        raise JobError("This run has no plan, and so no rejected rows.")
    conn_id = connection_in(work_location())
    folder = rejects_folder(plan["job"], plan["id"], from_airflow_home([conn_id] if conn_id else []))
    if files := sorted(folder.glob("**/*.jsonl")):
        return files
    raise JobError(
        f"Airflow's API server finds no rejected rows in {folder}. If the workers wrote them to disks of "
        "their own, set HAULAGE_WORK_DIR, for them and for the API server, to a place that all can reach."
    )


def _chunks(files: list[UPath]) -> Iterator[bytes]:
    for file in files:
        with file.open("rb") as content:
            while chunk := content.read(1 << 20):
                yield chunk
