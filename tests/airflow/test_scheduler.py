"""Jobs under a real scheduler, API server and DAG processor."""

import json
from urllib.parse import quote, quote_plus

import httpx
import pytest

from devtools.airflow_client import poll
from haulage.airflow.connections import resolve_ids
from haulage.engine.records import Watermark
from tests.airflow.project import JOBS, PASSWORD, ROWS, report_of, tries

pytestmark = pytest.mark.timeout(900)


def as_this_airflow(project, monkeypatch):
    for name, value in project.stack.env.items():
        monkeypatch.setenv(name, value)


def events_of(project, dag_id):
    return project.stack.api.call("GET", "assets/events", source_dag_id=dag_id)["asset_events"]


def test_a_broken_job_is_an_import_error_and_the_plugin_loads_once(project):
    api = project.stack.api
    api.wait_for_dag("plain")
    [error] = poll(api.import_errors, "the import error", 120)
    assert "broken.yaml, line 2: unknown key `traget`. Did you mean `target`?" in error
    assert api.dag_ids() >= set(JOBS)
    assert api.call("GET", "plugins/importErrors")["import_errors"] == []
    forms = api.http.get("/ui/connections/hook_meta").json()
    assert "ca_file" in next(form["extra_fields"] for form in forms if form["connection_type"] == "nebula")


def test_a_run_is_labelled_logged_counted_and_shown(project):
    run = project.run("plain", from_id="101", partitions=3)
    assert project.warehouse.rows("SELECT * FROM plain") == project.shop.rows(
        "SELECT * FROM orders WHERE id > 100"
    )
    labels = [task["label"] for task in run.xcom("plan", "plan")["partitions"]]
    assert [run.tasks()[f"partition[{index}]"]["rendered_map_index"] for index in range(3)] == labels
    assert f"{labels[0]}: done in" in run.log("partition", 0)
    assert "source rows  target rows" in run.log("validate")
    assert "airflow.haulage.plain.inserted:300|g" in iter(lambda: project.metrics.recv(999).decode(), "")
    assert report_of(run)["verdict"] in project.page(run).text


@pytest.mark.parametrize("path", ["report/plain?run_id=r", "rejects/plain?run_id=r&task_id=plan"])
def test_the_pages_need_a_login(project, path):
    url = f"{project.stack.url}/haulage/{path}"
    assert httpx.get(url, trust_env=False).status_code == 401
    assert httpx.get(url, headers={"Authorization": "Bearer wrong"}, trust_env=False).status_code == 403


def test_only_the_failed_partition_runs_again(project, haulage, monkeypatch):
    project.gate.write_text("raise OSError('The gate is shut.')")
    run = project.run("gated", "failed")
    [failed] = [part for part in report_of(run)["partitions"] if part["state"] == "failed"]
    name = f"partition[{failed['index']}]"
    assert {task for task, state in run.task_states().items() if state != "success"} == {name, "validate"}
    assert set(tries(run).values()) == {1}
    assert failed["label"] in run.log("validate")
    assert "The gate is shut." in run.log("validate")
    assert not any(event.get("error_detail") for event in run.log_events("partition", failed["index"]))
    assert "Re-run failed partitions" in project.page(run).text

    project.gate.unlink()
    as_this_airflow(project, monkeypatch)
    assert failed["label"] in haulage.invoke("retry", "gated").output
    assert run.wait() == "success"
    assert {task for task, count in tries(run).items() if count == 2} == {name, "validate"}
    assert project.warehouse.rows("SELECT * FROM gated") == project.shop.rows("SELECT * FROM orders")
    again = haulage.invoke("retry", "gated", run.run_id)
    assert (again.code, "has no failed task" in again.output) == (2, True)


def test_a_task_stops_when_its_run_is_marked_failed(project):
    project.gate.write_text("wait")
    run = project.stack.api.trigger("gated")
    poll(lambda: run.task_states().get("partition[2]") == "running", "the partition to start", 180)
    poll(lambda: "starting on about" in run.log("partition", 2), "the partition to work", 180)
    project.stack.api.call("PATCH", run.path, {"state": "failed"})
    poll(lambda: "asked to stop" in str(run.log_events("partition", 2)), "the partition to stop", 60)
    project.gate.unlink()
    assert "Not reconciled" in project.page(run).text


def test_clearing_plan_never_mixes_two_plans(project):
    run = project.run("plain")
    first = run.xcom("plan", "plan")
    project.write_job("plain", {**JOBS["plain"], "partitions": 1})
    run.clear_task("plan", downstream=False)
    assert (run.wait(), run.xcom("plan", "plan")) == ("success", first)

    # A job that now means something else is planned again, and the old receipts do not count for it.
    project.write_job(
        "plain", {**JOBS["plain"], "source": {"conn": "shop", "table": "orders", "where": "id < 9"}}
    )
    run.clear_task("plan", downstream=False)
    run.wait()
    run.clear_task("validate")
    assert run.wait() == "failed"
    assert {part["state"] for part in report_of(run)["partitions"]} == {"failed"}
    run.clear(only_failed=False)
    assert (run.wait(), report_of(run)["source_rows"]) == ("success", 8)
    project.write_job("plain", JOBS["plain"])


def test_a_wrong_job_or_option_fails_at_once_and_says_why(project):
    unplanned, mistyped = (
        project.run("unplanned", "failed"),
        project.run("unplanned", "failed", acton="dry_run"),
    )
    assert tries(unplanned)["plan"] == tries(unplanned)["validate"] == 1
    assert "no_such_table" in unplanned.log("validate")
    assert "no_such_table" in project.page(unplanned).text
    assert "Did you mean `action`?" in mistyped.log("plan")


def test_rejected_rows_can_be_downloaded(project):
    run = project.run("strict", "failed")
    query = {"run_id": run.run_id, "task_id": "plan"}
    download = project.stack.api.http.get("/haulage/rejects/strict", params=query)
    assert download.headers["Content-Disposition"].startswith("attachment")
    assert (
        len([json.loads(line)["reason"] for line in download.text.splitlines()])
        == report_of(run)["rejected"]
        == 4
    )


def test_only_a_green_sync_starts_the_dags_that_follow_its_target(project):
    project.stack.api.unpause("follower")
    project.run("leader", action="dry_run")
    assert events_of(project, "leader") == []
    project.run("leader")
    [followed] = poll(lambda: project.stack.api.runs("follower"), "the follower", 120)
    assert followed.wait() == "success"
    [event] = events_of(project, "leader")
    assert (event["uri"], event["extra"]["inserted"]) == ("haulage://warehouse/leader", ROWS)


def test_the_watermark_moves_only_forward_and_only_on_a_green_sync(project):
    api, live = project.stack.api, project.live
    live.run("CREATE TABLE events (id INT PRIMARY KEY, note VARCHAR(9), changed DATETIME(6), KEY (changed))")
    live.many(
        "INSERT INTO events VALUES (%s, 'old', '2020-01-01' + INTERVAL %s DAY)", [(n, n) for n in range(50)]
    )
    first = project.run("incremental")
    [asset] = api.call("GET", "assets", name_pattern="incremental.watermark")["assets"]
    place = f"assets/{asset['id']}/state-store/watermark"
    assert api.call("GET", place)["value"] == report_of(first)["watermark"]

    live.run("UPDATE events SET note = 'new', changed = '2021-01-01' WHERE id = 3")
    project.run("incremental", action="dry_run")
    assert api.call("GET", place)["value"] == report_of(first)["watermark"]
    second = report_of(project.run("incremental"))
    assert (second["incremental"], second["updated"], second["source_rows"] < 50) == (True, 1, True)
    first.clear_task("validate")
    assert first.wait() == "success"
    assert api.call("GET", place)["value"] == second["watermark"]
    assert Watermark.from_token(second["watermark"]) != Watermark.from_token(report_of(first)["watermark"])

    assert report_of(project.run("incremental", full=True))["source_rows"] == 50
    api.call("DELETE", place)
    assert report_of(project.run("incremental"))["source_rows"] == 50


def test_the_form_or_an_event_names_the_file_of_a_staged_job(project):
    api = project.stack.api
    for number, name in enumerate(["first", "{{ typed }}", "uploaded"]):
        (project.jobs / f"uploads/{name}.csv").write_text(f"id,name\n{number},{name}\n")
    typed = project.run("uploads", file="{{ typed }}.csv")
    assert {"stage[0]", "partition[0]"} <= set(typed.tasks())
    assert "{{ typed }}" in typed.tasks()["stage[0]"]["rendered_map_index"]

    [asset] = api.call("GET", "assets", name_pattern="uploads")["assets"]
    api.call("POST", "assets/events", {"asset_id": asset["id"], "extra": {"file": "uploaded.csv"}})
    [uploaded] = poll(lambda: api.runs("uploads")[1:], "the event's run", 120)
    assert uploaded.wait() == "success"
    assert project.warehouse.rows("SELECT name FROM uploads ORDER BY id") == [("{{ typed }}",), ("uploaded",)]


def test_a_whole_database_is_reported_by_table_and_takes_up_a_new_one(project):
    run = project.run("database", "failed")
    assert {table["name"]: table["source_rows"] for table in report_of(run)["tables"]} == {
        "messy": ROWS,
        "orders": ROWS,
        "later": 0,
    }
    assert "has no table `later`" in project.page(run).text
    assert project.warehouse.rows("SELECT count(*) FROM messy") == [(2,)]
    project.shop.run("CREATE TABLE later AS SELECT 1 AS n")
    assert report_of(project.run("database"))["inserted"] == 1


def test_a_job_runs_as_a_group_in_someone_s_own_dag(project):
    run = project.run("own", last="25")
    assert run.xcom("after") == 25
    assert "/tasks/copy.partition/mapped/0" in project.page(run).text
    assert set(project.run("own", skip=True).task_states().values()) == {"skipped"}


def test_a_passing_error_is_retried_and_its_secrets_are_masked(project):
    spellings = [PASSWORD, quote(PASSWORD, safe=""), quote_plus(PASSWORD)]
    project.write_job("gated", {**JOBS["gated"], "target": {"conn": "live", "table": "gated"}})
    project.gate.write_text(
        f"def lost(*_): raise ConnectionError('Lost ' + {' '.join(spellings)!r})\n"
        "import haulage.engine.steps\nhaulage.engine.steps.target_rows = lost"
    )
    run = project.stack.api.trigger("gated")
    poll(lambda: run.task_states().get("partition[2]") == "up_for_retry", "the first try to fail", 180)
    seen = [run.log("partition", 2), str(run.xcom("partition", "failure", 2)), project.page(run).text]
    project.gate.unlink()
    assert ["Lost *** *** ***" in text for text in seen] == [True] * 3
    assert not any(spelling in text for spelling in spellings for text in seen)
    assert run.wait() == "success"
    project.write_job("gated", JOBS["gated"])


def test_the_command_line_finds_connections_in_airflow_s_database(project, monkeypatch, capfd):
    as_this_airflow(project, monkeypatch)
    assert resolve_ids(["live"])["live"].password == PASSWORD
    assert capfd.readouterr().out == ""
