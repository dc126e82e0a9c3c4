"""Addresses, logins and TLS, through the hook."""

import ssl
from contextlib import closing

import pytest

from devtools.process import LOOPBACK, free_port
from devtools.servers.certificates import issue_certificates
from haulage.airflow.nebula_form import CONNECTION_TYPE
from haulage.airflow.nebula_hook import NebulaHook
from haulage.stores.nebula.settings import Extras
from tests.nebula.stand_in.front import Front


@pytest.fixture
def tried(graph, export_connection):
    def try_connection(extra=None, **fields):
        return NebulaHook(export_connection("graph", graph.settings(extra, **fields))).test_connection()

    return try_connection


def test_the_hook_runs_statements_in_the_space_and_signs_out(graph):
    graph.define("CREATE TAG v (n int)")
    statements = "INSERT VERTEX v(n) VALUES 1:(5); FETCH PROP ON v 1 YIELD id(vertex), v.n"
    assert NebulaHook("graph").run(statements) == [(1, 5)]
    assert NebulaHook("graph").test_connection()[0]
    assert not graph.front.abandoned_sessions()


def test_an_address_that_is_down_is_passed_over(graph, tried):
    down = f"{LOOPBACK}:{free_port()}"
    assert all(tried(host=f"{down}, {LOOPBACK}")[0] for _ in range(8))
    assert f"is not reachable at {down}" in tried(host=down)[1]


def test_wrong_settings_say_what_to_change(tried):
    passed, message = tried(password="n0t-this")
    assert not passed and "check its user and password" in message and "n0t-this" not in message
    assert "wrong extra, `ssl`: use tls" in tried({"ssl": True})[1]
    assert "wrong extra, `timeout`" in tried({"timeout": "soon"})[1]
    assert "needs the addresses" in tried(host="")[1]
    assert "needs PEM files" in tried({"ca_file": "missing.pem"})[1]
    assert tried(dict.fromkeys(CONNECTION_TYPE["conn-fields"]))[0]


def test_tls_checks_the_certificate_and_its_name(graph, tried, tmp_path):
    trusting = {"ca_file": str(issue_certificates(tmp_path))}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    with closing(Front(graph.connect, context)) as secure:
        assert "is not trusted" in tried({"tls": True}, port=secure.port)[1]
        assert "mismatch" in tried(trusting, port=secure.port, host="localhost")[1]
        assert "`tls`" in tried(port=secure.port)[1]
        assert not secure.requests
        assert tried(trusting, port=secure.port)[0]


def test_the_form_has_a_field_for_each_extra():
    assert CONNECTION_TYPE["conn-fields"].keys() == Extras.model_fields.keys()
    assert CONNECTION_TYPE["hook-class-name"] == f"{NebulaHook.__module__}.{NebulaHook.__name__}"
