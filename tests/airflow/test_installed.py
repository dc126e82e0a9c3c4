"""Haulage in an environment of its own, with an Airflow home of its own and no checkout."""

import os
import shutil
import subprocess

import MySQLdb
import pytest

from devtools import DEV, ROOT
from devtools import airflow_stack as stacks
from tests.airflow.project import report_of

ROWS = 5_000
UV = [DEV / "boot/bin/uv", "--quiet", "--system-certs"]
JOB = {"source": {"conn": "mysql", "table": "orders"}, "target": {"conn": "mongo", "collection": "orders"}}


def wheel(folder):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder / "dist", ROOT], check=True)
    return next((folder / "dist").glob("*.whl"))


def git_url(folder):
    return f"haulage @ git+file://{ROOT}"


def installed(folder, requirement):
    """A new environment, which takes only mysqlclient from ours, since building it needs a compiler."""
    subprocess.run([*UV, "venv", "--python", DEV / "python/bin/python", folder / "venv"], check=True)
    [packages] = (folder / "venv").glob("lib/python*/site-packages")
    (packages / "MySQLdb").symlink_to(MySQLdb.__path__[0])
    (folder / "excluded.txt").write_text("mysqlclient")
    flags = ["--compile-bytecode", "--excludes", "excluded.txt", "--python", "venv"]
    subprocess.run([*UV, "pip", "install", *flags, requirement], check=True, cwd=folder)
    return folder / "venv/bin"


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_package_runs_the_main_job_and_shows_the_tab(
    origin, tmp_path, monkeypatch, airflow, haulage, mysql, mongo, export_connection
):
    programs = installed(tmp_path, origin(tmp_path))
    monkeypatch.setattr(stacks, "AIRFLOW", programs / "airflow")
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.defpath}")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    mysql.run("CREATE TABLE orders (id INT PRIMARY KEY, note TEXT)")
    mysql.many("INSERT INTO orders VALUES (%s, %s)", [(n, f"note {n}") for n in range(ROWS)])
    haulage.job(JOB, "orders")
    shutil.copytree(ROOT / "dags", tmp_path / "dags")
    folders = {f"AIRFLOW__CORE__{name.upper()}_FOLDER": str(tmp_path / name) for name in ("dags", "plugins")}
    stack = airflow(haulage.jobs_dir, env=folders)
    api = stack.api

    run = api.trigger("orders")
    assert run.wait(400) == "success"
    assert mongo.db.orders.count_documents({}) == ROWS
    [plugin] = [plugin for plugin in api.listing("plugins", "plugins") if plugin["name"] == "haulage"]
    address = plugin["external_views"][0]["href"].format(
        DAG_ID="orders", RUN_ID=run.run_id.replace("+", "%2B")
    )
    assert report_of(run)["verdict"] in api.http.get(address).text

    export_connection("events", {"conn_type": "kafka", "extra": {"bootstrap.servers": "127.0.0.1:1"}})
    export_connection("stream", {"conn_type": "redis", "host": "127.0.0.1", "port": 1})
    export_connection("lake", {"conn_type": "aws", "extra": {"endpoint_url": "http://127.0.0.1:1"}})
    for extra, source in {
        "kafka": {"conn": "events", "topic": "t", "group": "g"},
        "redis": {"conn": "stream", "stream": "s", "group": "g"},
        "s3": {"file": "s3://lake@bucket/orders.csv"},
    }.items():
        job = haulage.job({"source": source, "target": {**JOB["target"], "key": "id"}}, extra)
        done = subprocess.run(
            [programs / "haulage", "check", job], capture_output=True, text=True, cwd=tmp_path
        )
        assert (done.returncode, f"haulage[{extra}]" in done.stderr) == (2, True), done.stderr

    # A copy of the plugins folder does instead of the package.
    subprocess.run([*UV, "pip", "uninstall", "--python", programs / "python", "haulage"], check=True)
    shutil.copytree(ROOT / "plugins", tmp_path / "plugins")
    assert "haulage-report" in stack.cli("plugins", "--output", "json")
    assert "orders" in stack.cli("dags", "list", "--local", "--output", "json")
