"""A fresh, empty database for each test, known to Haulage as an Airflow connection."""

import json
import secrets
import sqlite3
from contextlib import ExitStack, closing, suppress

import MySQLdb
import pymongo
import pytest
from pymongo.errors import PyMongoError

from devtools.servers.mysql import MySQL


class SqlDatabase:
    """Statements share one autocommit connection, so session settings last; `connect()` gives another."""

    def __init__(self, conn, settings):
        self.conn, self.settings = conn, settings
        self.connection = self.connect()

    def run(self, sql, params=None):
        self.rows(sql, params)

    def rows(self, sql, params=None):
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql) if params is None else cursor.execute(sql, params)
            return list(cursor.fetchall()) if cursor.description else []

    def many(self, sql, rows):
        self.run("BEGIN")
        try:
            with closing(self.connection.cursor()) as cursor:
                cursor.executemany(sql, list(rows))
        finally:
            self.connection.commit()


class SqliteDatabase(SqlDatabase):
    def __init__(self, conn, path):
        self.path = path
        super().__init__(conn, {"conn_type": "sqlite", "host": str(path)})

    def connect(self):
        return sqlite3.connect(self.path, isolation_level=None, check_same_thread=False, timeout=30)

    def close(self):
        self.connection.close()


class MySQLDatabase(SqlDatabase):
    def __init__(self, conn, server):
        self.server, self.name = server, f"test_{secrets.token_hex(4)}"
        server.run(f"CREATE DATABASE {self.name}")
        super().__init__(conn, server.settings(self.name))

    def connect(self):
        return self.server.connect(self.name)

    def close(self):
        self.connection.close()
        # A test may leave its server stopped, or a transaction open.
        with suppress(MySQLdb.OperationalError):
            impatient = "SET lock_wait_timeout = 2, foreign_key_checks = 0"
            with closing(self.server.connect(init_command=impatient)) as connection:
                connection.query(f"DROP DATABASE IF EXISTS {self.name}")


class MongoDatabase:
    def __init__(self, conn, server):
        self.conn, self.server, self.name = conn, server, f"test_{secrets.token_hex(4)}"
        self.settings = server.settings(self.name)
        self.client = server.client()
        self.db = self.client[self.name]

    def close(self):
        with self.client, suppress(PyMongoError), pymongo.timeout(3):
            self.client.drop_database(self.name)


@pytest.fixture
def export_connection(monkeypatch):
    """`export_connection("shop", settings)` defines or replaces an Airflow connection, and returns its id."""

    def export(conn, settings):
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn.upper()}", json.dumps(settings))
        return conn

    return export


@pytest.fixture
def new_database(export_connection, tmp_path):
    """`new_database("shop", server)` on any MySQL or MongoDB server or cluster; without one, in SQLite."""
    with ExitStack() as databases:

        def create(conn, server=None):
            if server is None:
                database = SqliteDatabase(conn, tmp_path / f"{conn}.db")
            elif isinstance(server, MySQL):
                database = MySQLDatabase(conn, server)
            else:
                database = MongoDatabase(conn, server)
            export_connection(conn, database.settings)
            return databases.enter_context(closing(database))

        yield create


@pytest.fixture
def mysql(new_database, mysql_server):
    return new_database("mysql", mysql_server)


@pytest.fixture
def mysql2(new_database, mysql_server):
    return new_database("mysql2", mysql_server)


@pytest.fixture
def mongo(new_database, mongo_server):
    return new_database("mongo", mongo_server)


@pytest.fixture
def sqlite(new_database):
    return new_database("sqlite")


@pytest.fixture
def sqlite2(new_database):
    return new_database("sqlite2")
