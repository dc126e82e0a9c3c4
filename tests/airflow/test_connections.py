import json
import os
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from haulage.airflow.connection_text import connection_of, parse_connection
from haulage.airflow.connections import resolve, secrets_of
from haulage.errors import JobError
from haulage.job import parse_job
from haulage.stores.connection import Connection

JOB = {"source": {"conn": "shop", "table": "t"}, "target": {"conn": "shop", "table": "u"}}


def as_airflow_reads(text):
    from airflow.models.connection import Connection as Stored

    stored = Stored.from_json(text, "c") if text.startswith("{") else Stored("c", uri=text)
    fields = ("conn_type", "host", "port", "login", "password", "schema", "extra")
    return connection_of("c", {name: getattr(stored, name) for name in fields})


@pytest.mark.parametrize(
    "text",
    [
        "mysql://me:p%40ss%2Fw%23rd@DB.example:3306/shop?charset=utf8mb4&local_infile=true&n=3&empty=",
        "mysql://root@127.0.0.1/shop",
        "mysql://me:a+b@[::1]:3306",
        "mongo://me:secret@host/db?__extra__=%7B%22tls%22%3A+true%7D",
        "sqlite:///%2Ftmp%2FShop.db",
        "sqlite:////tmp/Shop.db",
        "sqlite://%2Ftmp%2FShop.db",
        "aws://",
        "postgresql://me@host/shop",
        "some-type://https://me:secret@host:8/path",
        '{"conn_type": "mysql", "host": "h", "port": "3306", "password": "p@ss/w#rd", "extra": {"a": 1}}',
        '{"conn_type": "kafka", "port": null, "extra": "{\\"bootstrap.servers\\": \\"h:9092\\"}"}',
    ],
)
def test_a_variable_is_read_as_airflow_reads_it(text):
    assert parse_connection("c", text) == as_airflow_reads(text)


@settings(deadline=None, max_examples=50)
@given(st.lists(st.text(min_size=1).map(lambda text: quote(text, safe="")), min_size=4, max_size=4))
def test_any_encoded_text_in_a_uri_is_read_as_airflow_reads_it(parts):
    uri = "mysql://{}:{}@host:1/{}?note={}".format(*parts)
    assert repr(vars(parse_connection("c", uri))) == repr(vars(as_airflow_reads(uri)))


@pytest.mark.parametrize(
    "text", ["mysql://me:hunter2/x@db", "hunter2", '{"password": "hunter2"}', '{"password": "hunter2",']
)
def test_a_broken_variable_is_named_without_its_text(text):
    with pytest.raises(JobError, match="AIRFLOW_CONN_SHOP is not a connection") as caught:
        parse_connection("shop", text)
    assert "hunter2" not in str(caught.value)


def test_variables_are_resolved_without_airflow():
    script = f"""
import sys
from haulage.airflow.connections import resolve
from haulage.job import parse_job
print(sorted(resolve(parse_job({JOB!r}, "job"))), "airflow" in sys.modules)
"""
    variables = {
        "AIRFLOW_CONN_SHOP": "mysql://me@db/shop",
        "AIRFLOW_CONN_LAKE": '{"conn_type": "aws"}',
        "HAULAGE_WORK_DIR": "s3://lake@bucket/work",
    }
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables, text=True)
    assert printed == "['lake', 'shop'] False\n"


def test_a_secrets_backend_comes_before_a_variable(tmp_path, monkeypatch, capfd):
    (tmp_path / "secrets.env").write_text("shop=mysql://me@from-backend/shop\n")
    (tmp_path / "airflow.cfg").write_text(
        "[secrets]\nbackend = airflow.secrets.local_filesystem.LocalFilesystemBackend\n"
        f"backend_kwargs = {json.dumps({'connections_file_path': str(tmp_path / 'secrets.env')})}\n"
    )
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "mysql://me@from-variable/shop")
    assert resolve(parse_job(JOB, "job"))["shop"].host == "from-backend"
    assert capfd.readouterr().out == ""


def test_a_missing_connection_says_how_to_define_it(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    with pytest.raises(JobError, match=r"`shop` is not defined.*AIRFLOW_CONN_SHOP"):
        resolve(parse_job(JOB, "job"))


def test_secrets_are_known_in_every_spelling():
    extra = {
        "sasl.password": "kafka secret",
        "uri": "mongodb://me:in%2Furi@host",
        "nested": {"token": "t0ken"},
    }
    found = secrets_of(
        Connection("c", "mysql", login="me", password="p@ss w", extra=extra | {"db": "public"})
    )
    assert found >= {"p@ss w", "p%40ss%20w", "p%40ss+w", "kafka secret", "in/uri", "in%2Furi", "t0ken"}
    assert not found & {"me", "public"}
