"""CeleryExecutor with Redis, MySQL as Airflow's database, and two workers that share only an object store."""

import socket

import pytest

from devtools.airflow_client import poll
from tests.airflow.project import report_of

ROWS = 40_000
SOURCE = {"conn": "mysql", "table": "orders"}
# The throttle keeps a task running for long enough to be killed.
PACE = {"partitions": 4, "concurrency": 2, "batch_rows": 500, "throttle": {"rows_per_second": 2_000}}
JOBS = {
    "direct": {"source": SOURCE, "target": {"conn": "mysql2", "table": "direct"}, **PACE},
    "staged": {
        "source": SOURCE,
        "target": {"conn": "mysql2", "table": "staged", "key": "customer", "duplicates": "last"},
        **PACE,
    },
}
EXPECTED = {
    "direct": "SELECT * FROM orders ORDER BY id",
    "staged": "SELECT MAX(id), customer FROM orders GROUP BY customer ORDER BY 1",
}


def start_worker(stack, name):
    """With a home and a temporary folder that no other process knows."""
    home = stack.home / name
    home.mkdir()
    shared = stack.env
    stack.env = {**shared, "AIRFLOW_HOME": str(home), "TMPDIR": str(home), "HOME": str(home)}
    flags = ["--celery-hostname", f"{name}@{socket.gethostname()}", "--concurrency", "1", "--skip-serve-logs"]
    worker = stack.launch("celery", "worker", *flags)
    stack.env = shared
    return worker


def runs_task(worker, run, task_id):
    pids = {
        task["pid"]
        for task in run.tasks().values()
        if (task["task_id"], task["state"]) == (task_id, "running")
    }
    return pids & {process.pid for process in worker.family()}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_jobs_finish_although_a_worker_is_killed(
    airflow, haulage, new_database, mysql_server, mysql, mysql2, redis_server, s3_server
):
    mysql.run("CREATE TABLE orders (id INT PRIMARY KEY, customer INT NOT NULL)")
    mysql.many("INSERT INTO orders VALUES (%s, %s)", [(n, n * 7 % 9_999) for n in range(ROWS)])
    for name, job in JOBS.items():
        haulage.job(job, name)
    metadata = new_database("metadata", mysql_server)
    database = "mysql://{login}:{password}@{host}:{port}/{schema}".format(**metadata.settings)
    stack = airflow(
        haulage.jobs_dir,
        {"mysql": mysql.settings, "mysql2": mysql2.settings, "lake": s3_server.settings()},
        {
            "HAULAGE_WORK_DIR": f"s3://lake@{s3_server.bucket()}/work",
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database,
            "AIRFLOW__CELERY__BROKER_URL": redis_server.url(1),
            "AIRFLOW__CELERY__RESULT_BACKEND": f"db+{database}",
            # Five minutes by default.
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
        },
    )
    start_worker(stack, "survivor")
    for name, task_id in (("direct", "partition"), ("staged", "stage")):
        victim = start_worker(stack, f"victim_of_{name}")
        victim.wait_until(lambda: victim.log.read_text().count(f"victim_of_{name}@") > 1)  # noqa: B023
        run = stack.api.trigger(name)
        poll(lambda: runs_task(victim, run, task_id), "the victim to take a task", 300)  # noqa: B023
        victim.kill()
        assert run.wait(600) == "success", run.task_states()
        assert max(task["try_number"] for task in run.tasks().values()) > 1
        assert report_of(run)["source_rows"] == ROWS
        assert mysql2.rows(f"SELECT id, customer FROM {name} ORDER BY id") == mysql.rows(EXPECTED[name])
