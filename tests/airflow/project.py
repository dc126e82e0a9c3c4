"""An Airflow project with all the jobs and data that the scheduler's tests need, so that they share one."""

import secrets
import shutil
import socket

import yaml

from devtools import ROOT
from devtools.airflow_stack import AirflowStack
from devtools.process import LOOPBACK
from tests.support.databases import MySQLDatabase, SqliteDatabase

ROWS = 400
HOSTILE = "{{ 7*7 }}<img src=x onerror=alert(1)>"
PASSWORD = "p@ss/w#rd 1"

GATE = """
# A transform that changes nothing. While it loads in the third partition, that runs the code in `gate`.
import pathlib, time
from airflow.sdk import get_current_context

gate = pathlib.Path(__file__).with_name("gate")
if get_current_context()["ti"].map_index == 2:
    while gate.exists() and gate.read_text() == "wait":
        time.sleep(0.1)
    if gate.exists():
        exec(gate.read_text())

def unchanged(rows):
    return rows
"""

OWN_DAG = """
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException
from haulage import job_group

with DAG("own", max_active_runs=1, params={"last": "10", "skip": False}):

    @task
    def before(params):
        if params["skip"]:
            raise AirflowSkipException

    @task
    def after(ti):
        return ti.xcom_pull("copy.validate", key="report")["source_rows"]

    job = {"source": {"conn": "shop", "table": "orders"}, "target": {"conn": "warehouse", "table": "own"}}
    before() >> job_group(job, "copy", options={"to_id": "{{ params.last }}"}) >> after()
"""


def copy(target, source="orders", **keys):
    return {
        "source": {"conn": "shop", "table": source},
        "target": {"conn": "warehouse", "table": target},
        **keys,
    }


JOBS = {
    "plain": copy("plain", partitions=2),
    "gated": copy("gated", partitions=4, transform="gates:unchanged", retries=1),
    "leader": copy("leader"),
    "follower": copy("follower", schedule=["haulage://warehouse/leader"]),
    "strict": {
        "source": {"conn": "shop", "table": "messy"},
        "target": {"conn": "live", "table": "strict"},
        "partitions": 2,
    },
    "unplanned": copy("unplanned", "no_such_table"),
    "incremental": {
        "source": {"conn": "live", "table": "events", "changed_at": "changed"},
        "target": {"conn": "live", "table": "events_copy"},
    },
    "database": {
        "source": {"conn": "shop", "tables": ["orders", "messy", "later"]},
        "target": {"conn": "warehouse"},
        "overrides": {"messy": {"target": {"select": "note", "key": "note", "duplicates": "first"}}},
    },
    "uploads": {
        "source": {"file": "uploads/first.csv"},
        "target": {"conn": "warehouse", "table": "uploads", "key": "id"},
        "schedule": ["uploads"],
    },
}


class Project:
    def __init__(self, folder, mysql_server):
        self.folder, self.jobs = folder, folder / "elsewhere/deep/down/jobs"
        self.gate = folder / "gate"
        shutil.copytree(ROOT / "dags", folder / "dags")
        (folder / "dags/own.py").write_text(OWN_DAG)
        (folder / "gates.py").write_text(GATE)
        (self.jobs / "uploads").mkdir(parents=True)
        for name, job in JOBS.items():
            self.write_job(name, job)
        (self.jobs / "broken.yaml").write_text("source: {conn: shop, table: orders}\ntraget: {conn: shop}\n")

        self.shop, self.warehouse = (
            SqliteDatabase(conn, folder / f"{conn}.db") for conn in ("shop", "warehouse")
        )
        self.shop.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT)")
        self.shop.many("INSERT INTO orders VALUES (?, ?)", ((n, f"note {n}") for n in range(1, ROWS + 1)))
        self.live = MySQLDatabase("live", mysql_server)
        self.shop.run("CREATE TABLE messy (id TEXT PRIMARY KEY NOT NULL, note TEXT)")
        messy = [(f"{HOSTILE} {n:03}", "far too long" if n % 100 == 0 else "short") for n in range(ROWS)]
        self.shop.many("INSERT INTO messy VALUES (?, ?)", messy)
        self.live.run("CREATE TABLE strict (id VARCHAR(99) COLLATE utf8mb4_bin PRIMARY KEY, note VARCHAR(5))")
        login = f"user_{secrets.token_hex(4)}"
        self.live.run(f"CREATE USER {login} IDENTIFIED BY '{PASSWORD}'")
        self.live.run(f"GRANT ALL ON *.* TO {login}")

        self.metrics = socket.socket(type=socket.SOCK_DGRAM)
        self.metrics.bind((LOOPBACK, 0))
        self.metrics.settimeout(30)
        connections = {
            "shop": self.shop.settings,
            "warehouse": self.warehouse.settings,
            "live": {**self.live.settings, "login": login, "password": PASSWORD},
        }
        settings = {
            "AIRFLOW__CORE__DAGS_FOLDER": str(folder / "dags"),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer",
            "AIRFLOW__METRICS__STATSD_ON": "true",
            "AIRFLOW__METRICS__STATSD_HOST": LOOPBACK,
            "AIRFLOW__METRICS__STATSD_PORT": str(self.metrics.getsockname()[1]),
            "AIRFLOW__METRICS__METRICS_ALLOW_LIST": r"haulage\.plain\.",
        }
        self.stack = AirflowStack(self.jobs, connections, settings)

    def write_job(self, name, job):
        (self.jobs / f"{name}.yaml").write_text(yaml.safe_dump(job))

    def run(self, dag_id, expected="success", **conf):
        run = self.stack.api.trigger(dag_id, conf)
        assert run.wait(400) == expected, run.log(
            max(run.tasks(), key=lambda name: name.endswith("validate"))
        )
        return run

    def page(self, run):
        return self.stack.api.http.get(f"/haulage/report/{run.dag_id}", params={"run_id": run.run_id})

    def close(self):
        for resource in (self.shop, self.warehouse, self.live, self.metrics):
            resource.close()


def report_of(run):
    return run.xcom("validate", "report")


def tries(run):
    return {name: task["try_number"] for name, task in run.tasks().items()}
