"""What Airflow sees when it parses the DAG files."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from devtools import ROOT
from haulage import job_dag, job_dags, job_group
from haulage.airflow.form import form_values, run_options
from haulage.errors import JobError
from haulage.job import parse_job

JOB = {"source": {"conn": "shop", "table": "orders"}, "target": {"conn": "warehouse", "table": "orders"}}
STAGED = {**JOB, "target": {**JOB["target"], "duplicates": "last"}}


def parsed(folder=ROOT / "dags"):
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(folder)
    return bag.dags, "\n".join(bag.import_errors.values())


def test_every_example_job_has_a_dag():
    dags, errors = parsed()
    assert (set(dags), errors) == ({path.stem for path in (ROOT / "include/jobs").glob("*.yaml")}, "")


def test_broken_jobs_are_import_errors_and_the_others_stay(haulage):
    haulage.job(JOB, "sound")
    typo = haulage.job("source: {conn: a, table: t}\ntarget:\n  conn: b\n  tabel: t\n", "typo")
    haulage.job({**JOB, "schedule": "every day"}, "bad_schedule")
    haulage.job(JOB, "bad name")
    haulage.job(JOB, "twice").with_suffix(".yml").write_text("")
    dags, errors = parsed()
    assert set(dags) == {"sound"}
    assert f"{typo}, line 4: unknown key `target.tabel`. Did you mean `table`?" in errors
    assert "bad_schedule.yaml: `schedule` is wrong" in errors
    assert "bad name.yaml: Airflow refuses its name" in errors
    assert "twice.yml: another job file has the name `twice`" in errors


def test_a_missing_jobs_folder_is_an_import_error(monkeypatch, tmp_path):
    monkeypatch.setenv("HAULAGE_JOBS_DIR", str(tmp_path / "nowhere"))
    assert "nowhere. Put the job files there, or set HAULAGE_JOBS_DIR" in parsed()[1]


def test_parsing_and_the_plugin_load_no_driver_and_no_polars(haulage):
    for number in range(100):
        haulage.job(STAGED if number % 2 else JOB, f"job_{number}")
    script = """
import runpy, sys
import haulage.airflow.plugin
names = [name for path in sys.argv[1:] for name in runpy.run_path(path)]
heavy = {"polars", "pyarrow", "numpy", "MySQLdb", "pymongo", "nebula3", "redis", "confluent_kafka"}
print(sum(name.startswith("dag:") for name in names), heavy & set(sys.modules))
"""
    command = [sys.executable, "-c", script, *(ROOT / "dags").glob("*.py")]
    assert subprocess.check_output(command, text=True).endswith("100 set()\n")


def test_a_task_builds_only_its_own_dag(haulage, monkeypatch):
    haulage.job(JOB, "one")
    haulage.job(JOB, "other")
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "one")
    assert [dag.dag_id for dag in job_dags(haulage.jobs_dir).values()] == ["one"]


def test_the_job_s_settings_reach_its_tasks():
    settings = {"concurrency": 24, "retries": 1, "pool": "shop", "tags": ["sales"], "schedule": "@hourly"}
    dag = job_dag(JOB | settings, "orders")
    assert set(dag.task_ids) == {"plan", "partition", "validate"}
    assert {(task.retries, task.pool) for task in dag.tasks} == {(1, "shop")}
    assert dag.get_task("partition").max_active_tis_per_dagrun == dag.max_active_tasks == 24
    assert (dag.tags, dag.catchup, dag.schedule) == ({"haulage", "sales"}, False, "@hourly")


def test_validate_is_the_only_leaf_and_waits_for_every_stage():
    dag = job_dag(STAGED, "orders")
    assert [task.task_id for task in dag.leaves] == ["validate"]
    assert dag.get_task("validate").upstream_task_ids == {"stage", "partition"}


def test_runs_cannot_overlap():
    from airflow.sdk import DAG

    dag = job_dag(JOB, "orders")
    assert dag.max_active_runs == 1
    assert "backfill" not in dag.allowed_run_types
    with DAG("mine"), pytest.raises(JobError, match="give the DAG `mine` max_active_runs=1"):
        job_group(JOB, "orders")


def test_the_form_offers_what_the_source_allows():
    from_file = {**JOB, "source": {"file": "in/*.csv"}}
    table_form = job_dag(JOB, "orders").params
    assert list(table_form) == ["action", "full", "from_id", "to_id", "partitions"]
    assert table_form.get_param("from_id").schema["type"] == ["null", "string"]
    assert list(job_dag(from_file, "orders").params) == ["action", "file", "partitions"]


def test_a_dag_s_own_params_set_defaults_and_may_be_given():
    dag = job_dag(JOB, "orders", params={"action": "verify", "owner": "me"})
    context = {"dag": dag, "dag_run": SimpleNamespace(conf={"owner": "you", "to_id": "9"})}
    options = run_options(context, parse_job(JOB, "orders"), form_values(context, parse_job(JOB, "orders")))
    assert (options.action, options.to_id) == ("verify", "9")


def test_no_uploaded_file_is_passed_over():
    def options_after(*files):
        events = [SimpleNamespace(timestamp=at, extra={"file": file}) for at, file in enumerate(files)]
        job = parse_job({**JOB, "source": {"file": "in/*.csv"}}, "job")
        return run_options({"triggering_asset_events": {"uploads": events}}, job, {})

    assert options_after("a.csv", None, "a.csv").file == "a.csv"
    with pytest.raises(JobError, match=r"Trigger a run for each, in this order: b\.csv, a\.csv"):
        options_after("b.csv", "a.csv")


def test_a_dag_from_a_file_or_from_code_needs_no_variable(haulage, tmp_path):
    (tmp_path / "mine.py").write_text(
        f"import haulage  # An Airflow DAG.\nhaulage.job_dag({str(haulage.job(JOB, 'filed'))!r})\n"
        f"haulage.job_dag({JOB!r}, 'coded', tags={{'mine'}})\n"
    )
    dags, errors = parsed(tmp_path / "mine.py")
    assert (set(dags), errors, dags["coded"].tags) == ({"filed", "coded"}, "", {"mine"})


def test_the_page_describes_the_job_and_keeps_its_text_as_text():
    hostile = "<img src=x> [link](http://x) ![i](y) **b** `c`\n# h"
    source = {**JOB["source"], "where": hostile, "changed_at": "updated_at"}
    job = {**JOB, "source": source, "description": hostile, "mode": "mirror", "full_every": "7d"}
    page = MarkdownIt().render(job_dag(job, "orders").doc_md)
    assert "Mirrors the table orders of shop to the table orders of warehouse." in page
    assert "It reads everything again every 7 days." in page
    assert page.count("&lt;img src=x&gt; [link](http://x) ![i](y) **b** `c` # h") == 2


@pytest.mark.parametrize(
    ("job", "variables", "refused"),
    [
        (STAGED, {}, True),
        (STAGED, {"HAULAGE_WORK_DIR": "file:///work"}, True),
        (STAGED, {"AIRFLOW__CORE__EXECUTOR": "LocalExecutor", "AIRFLOW_IS_K8S_EXECUTOR_POD": "True"}, True),
        (STAGED, {"AIRFLOW__CORE__EXECUTOR": "LocalExecutor,CeleryExecutor"}, False),
        (STAGED, {"HAULAGE_WORK_DIR_SHARED": "true"}, False),
        (STAGED, {"HAULAGE_WORK_DIR": "s3://lake@bucket/work"}, False),
        (JOB, {}, False),
    ],
)
def test_staging_on_many_machines_needs_a_shared_folder(haulage, monkeypatch, job, variables, refused):
    from haulage.airflow.tasks import refuse_private_work_folder

    for name, value in {"AIRFLOW__CORE__EXECUTOR": "CeleryExecutor", **variables}.items():
        monkeypatch.setenv(name, value)
    try:
        refuse_private_work_folder(parse_job(job, "job"), None)
        message = ""
    except JobError as error:
        message = str(error)
    assert ("HAULAGE_WORK_DIR_SHARED=true" in message) == refused


def test_a_copied_plugins_folder_registers_the_plugin_without_an_installation():
    script = """
import importlib.metadata, runpy, sys
import haulage.airflow.plugin
importlib.metadata.entry_points = lambda **_: []
print(runpy.run_path(sys.argv[1])["HaulagePlugin"].name)
"""
    command = [sys.executable, "-c", script, ROOT / "plugins/haulage_plugin.py"]
    assert subprocess.check_output(command, text=True).endswith("haulage\n")
