"""Accounts, TLS and server settings as they are found in the field."""

import secrets
from urllib.parse import quote

import pytest

from devtools.servers.certificates import issue_certificates
from tests.hazards import every_type
from tests.hazards.dishonest_server import DishonestServer
from tests.hazards.jobs import bits, copied, definition, job, rows
from tests.support.outcomes import counts, refusal
from tests.support.servers import ChosenMySQL
from tests.support.tables import fill

PASSWORD = "p@ss/w#rd:%41 é"


def account(database, privileges, password=PASSWORD):
    """The settings of a new account."""
    name = f"user_{secrets.token_hex(4)}"
    database.run(f"CREATE USER {name} IDENTIFIED BY '{password}'")
    database.run(f"GRANT {privileges} ON {database.name}.* TO {name}")
    return database.settings | {"login": name, "password": password}


@pytest.fixture(scope="module")
def strict_server():
    modes = "ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"
    flags = ("--local-infile=OFF", f"--sql-mode={modes}", "--character-set-server=latin1", "--autocommit=OFF")
    with ChosenMySQL(*flags, "--default-time-zone=-07:00", tls=True) as server:
        yield server


@pytest.fixture
def strict(new_database, strict_server):
    return new_database("strict", strict_server)


def test_every_type_on_a_server_with_no_local_infile_and_other_modes(haulage, mysql, strict, mysql2):
    every_type.create(mysql, 60)
    assert "local_infile is off" in " ".join(copied(haulage, mysql, strict)["notes"])
    copied(haulage, strict, mysql2, reading={"where": '"id" >= 0'})
    assert bits(mysql2) == bits(mysql)
    assert definition(mysql2) == definition(mysql)


def test_load_data_is_used_where_it_is_on(haulage, sqlite, mysql):
    fill(sqlite, "id INTEGER PRIMARY KEY", [(n,) for n in range(60)])
    before = mysql.rows("SHOW GLOBAL STATUS LIKE 'Com_load'")
    assert "local_infile" not in " ".join(copied(haulage, sqlite, mysql)["notes"])
    assert mysql.rows("SHOW GLOBAL STATUS LIKE 'Com_load'") != before


@pytest.mark.parametrize("path", ["{secret}", "{folder}/../{beside}"])
def test_the_server_can_ask_for_no_file_but_the_batch(
    haulage, sqlite, mysql, export_connection, tmp_path, monkeypatch, path
):
    secret = tmp_path / "secret"
    secret.write_text("987654321\n")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    fill(sqlite, "id INTEGER PRIMARY KEY", [(n,) for n in range(60)])

    def choose_file(batch):
        return path.format(secret=secret, folder=batch.rpartition("/")[0], beside=secret.name)

    with DishonestServer(mysql.server, choose_file) as server:
        export_connection(mysql.conn, mysql.settings | {"port": server.port})
        outcome = haulage.run(job(sqlite, mysql))
    assert server.asked and b"987654321" not in server.received
    assert outcome.code == 1 and rows(mysql) == []


def test_tls_with_a_ca_and_an_odd_password(haulage, strict, sqlite, monkeypatch):
    fill(sqlite, "id INTEGER PRIMARY KEY", [(1,)])
    login, server = account(strict, "ALL")["login"], strict.server
    address = f"{login}:{quote(PASSWORD, safe='')}@{server.host}:{server.port}/{strict.name}"
    monkeypatch.setenv("AIRFLOW_CONN_STRICT", f"mysql://{address}?ssl=" + quote(f'{{"ca": "{server.ca}"}}'))
    outcome = haulage.run(job(sqlite, strict))
    assert counts(outcome) == {"inserted": 1} and "w#rd" not in outcome.output


def test_a_certificate_from_another_ca_is_refused(haulage, strict, sqlite, export_connection, tmp_path):
    fill(sqlite, "id INTEGER PRIMARY KEY", [(1,)])
    export_connection(
        strict.conn, strict.settings | {"extra": {"ssl": {"ca": str(issue_certificates(tmp_path))}}}
    )
    assert "ssl" in refusal(haulage.run(job(sqlite, strict)))


def test_tls_never_falls_back_to_plain_text(haulage, strict, sqlite, export_connection):
    fill(sqlite, "id INTEGER PRIMARY KEY", [(1,)])
    with DishonestServer(strict.server) as server:
        for extra in ({"ssl": {"ca": str(strict.server.ca)}}, {"ssl_mode": "required"}):
            export_connection(strict.conn, strict.settings | {"port": server.port, "extra": extra})
            assert "ssl" in refusal(haulage.run(job(sqlite, strict)))
    assert strict.server.user.encode() not in server.received


def test_a_wrong_password_is_refused_and_not_shown(haulage, mysql, sqlite, export_connection):
    export_connection(mysql.conn, account(mysql, "SELECT") | {"password": "not/the#one"})
    message = refusal(haulage.run(job(mysql, sqlite)))
    assert "login and password" in message and "the#one" not in message


@pytest.mark.parametrize(
    "reading", [{}, {"table": "v", "key": "id"}, {"query": "SELECT * FROM t", "key": "id"}]
)
def test_a_source_needs_only_select_on_a_read_only_server(haulage, mysql, sqlite, export_connection, reading):
    fill(mysql, "id INT PRIMARY KEY, v TEXT", [(1, "a"), (2, "b")])
    mysql.run("CREATE VIEW v AS SELECT * FROM t")
    export_connection(mysql.conn, account(mysql, "SELECT"))
    mysql.run("SET GLOBAL read_only = ON")
    try:
        copied(haulage, mysql, sqlite, reading=reading, partitions=2)
    finally:
        mysql.run("SET GLOBAL read_only = OFF")
    assert rows(sqlite) == rows(mysql)


def test_a_target_needs_only_select_insert_and_update(haulage, sqlite, mysql, export_connection):
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT", [(n, "new") for n in range(60)])
    fill(mysql, "id INT PRIMARY KEY, v TEXT", [(0, "old")])
    export_connection(mysql.conn, account(mysql, "SELECT"))
    outcome = haulage.run(job(sqlite, mysql))
    assert outcome.code != 0 and "denied" in outcome.output

    export_connection(mysql.conn, account(mysql, "SELECT, INSERT, UPDATE"))
    assert counts(haulage.run(job(sqlite, mysql))) == {"inserted": 59, "updated": 1}
