import socket
import subprocess
import sys
import time
from contextlib import closing

import MySQLdb
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from devtools.airflow_stack import AirflowStack
from devtools.process import accepts_connections
from devtools.servers.proxy import Proxy


def eventually():
    return Retrying(stop=stop_after_delay(20), wait=wait_fixed(0.05), reraise=True)


def test_each_database_starts_empty_and_apart(mysql, mysql2, sqlite, mongo):
    mysql.run("CREATE TABLE t (name TEXT)")
    mysql.many("INSERT INTO t VALUES (%s)", [("🚚",)])
    assert mysql.rows("SELECT name FROM t WHERE name LIKE '%'") == [("🚚",)]
    assert mysql2.rows("SHOW TABLES") == []
    assert sqlite.rows("SELECT * FROM sqlite_master") == []
    assert mongo.db.list_collection_names() == []


def test_a_server_dies_with_the_process_that_started_it(tmp_path):
    script = (
        "import os; from devtools.servers.redis import Redis\n"
        "server = Redis(); server.start(); print(server.port, flush=True); os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, env={"TMPDIR": str(tmp_path)}
    )
    for attempt in eventually():
        with attempt:
            assert not accepts_connections(int(killed.stdout))


def test_the_proxy_delays_counts_and_cuts(mysql_server):
    with Proxy(mysql_server.port, delay=0.02) as proxy:
        login = {"user": mysql_server.user, "password": mysql_server.password}
        with closing(MySQLdb.connect(host=proxy.host, port=proxy.port, **login)) as connection:
            cursor, started = connection.cursor(), time.monotonic()
            cursor.execute("SELECT REPEAT('x', 100000)")
            assert time.monotonic() - started >= 0.02
            assert proxy.received > 100_000 > proxy.sent > 0

            proxy.cut_after(50_000)
            with pytest.raises(MySQLdb.OperationalError):
                cursor.execute("SELECT REPEAT('x', 100000)")
        with socket.create_connection((proxy.host, proxy.port)) as again:
            assert again.recv(1)
        assert proxy.cuts == 1


def test_a_shell_variable_cannot_point_a_sample_connection_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "sqlite:///mine.db")
    monkeypatch.setenv("AIRFLOW_CONN_MINE", "sqlite:///mine.db")
    stack = AirflowStack(tmp_path, {"shop": {"conn_type": "sqlite", "host": "sample.db"}})
    stack.home.rmdir()

    assert ("AIRFLOW_CONN_SHOP" in stack.env, "AIRFLOW_CONN_MINE" in stack.env) == (False, True)
