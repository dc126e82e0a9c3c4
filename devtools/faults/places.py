"""The databases of a round, reached through their drivers alone."""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any

from devtools.servers.base import Settings
from devtools.servers.mongo import Mongo, ReplicaSet
from devtools.servers.mysql import MySQL

Row = tuple[Any, ...]
Columns = dict[str, str]
"""Each column's SQL type. The first column is the key."""

DATABASE = "faults"
_IMPATIENT = "--innodb-lock-wait-timeout=1"


class Servers(ExitStack):
    """Each starts when a round first needs it. Rounds take turns, since they stop servers."""

    @cached_property
    def source(self) -> MySQL:
        return self.enter_context(MySQL(_IMPATIENT))

    @cached_property
    def mysql(self) -> MySQL:
        return self.enter_context(MySQL(_IMPATIENT))

    @cached_property
    def mongo(self) -> Mongo:
        return self.enter_context(Mongo())

    @cached_property
    def replica_set(self) -> ReplicaSet:
        return self.enter_context(ReplicaSet())


class Place(ABC):
    """An empty database."""

    word = "table"
    settings: Settings

    @abstractmethod
    def create(self, table: str, columns: Columns, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def read(self, table: str, columns: Columns) -> list[Row]: ...


def _create_sql(table: str, columns: Columns) -> str:
    definitions = ", ".join(f"{name} {kind}" for name, kind in columns.items())
    return f"CREATE TABLE {table} ({definitions}, PRIMARY KEY ({next(iter(columns))}))"


def _flat(rows: Sequence[Row]) -> list[Row]:
    return [tuple(json.dumps(value) if isinstance(value, list) else value for value in row) for row in rows]


def _parsed(rows: Sequence[Row], columns: Columns) -> list[Row]:
    kinds = list(columns.values())
    return [
        tuple(json.loads(value) if kind == "JSON" else value for value, kind in zip(row, kinds, strict=True))
        for row in rows
    ]


class MySQLPlace(Place):
    def __init__(self, server: MySQL) -> None:
        self.server, self.settings = server, server.settings(DATABASE)
        server.run(f"DROP DATABASE IF EXISTS {DATABASE}")
        server.run(f"CREATE DATABASE {DATABASE}")

    def connect(self) -> Any:
        return self.server.connect(DATABASE, init_command="SET innodb_lock_wait_timeout = 60")

    def run(self, *statements: str) -> list[list[Row]]:
        """In one transaction."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            results = []
            for sql in ("BEGIN", *statements, "COMMIT"):
                cursor.execute(sql)
                results.append(list(cursor.fetchall()))
            return results[1:-1]

    def create(self, table: str, columns: Columns, rows: Sequence[Row]) -> None:
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(_create_sql(table, columns))
            cursor.executemany(f"INSERT INTO {table} VALUES ({','.join(['%s'] * len(columns))})", _flat(rows))

    def read(self, table: str, columns: Columns) -> list[Row]:
        return _parsed(self.run(f"SELECT {', '.join(columns)} FROM {table}")[0], columns)


class SQLitePlace(Place):
    def __init__(self, path: Path) -> None:
        self._path, self.settings = path, {"conn_type": "sqlite", "host": str(path)}

    def create(self, table: str, columns: Columns, rows: Sequence[Row]) -> None:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.execute(_create_sql(table, columns))
            connection.executemany(
                f"INSERT INTO {table} VALUES ({','.join('?' * len(columns))})", _flat(rows)
            )

    def read(self, table: str, columns: Columns) -> list[Row]:
        with closing(sqlite3.connect(self._path)) as connection:
            return _parsed(
                connection.execute(f"SELECT {', '.join(columns)} FROM {table}").fetchall(), columns
            )


class MongoPlace(Place):
    word = "collection"

    def __init__(self, server: Mongo | ReplicaSet) -> None:
        self.server, self.settings = server, server.settings(DATABASE)
        with server.client() as client:
            client.drop_database(DATABASE)

    def create(self, table: str, columns: Columns, rows: Sequence[Row]) -> None:
        with self.server.client() as client:
            client[DATABASE][table].insert_many(dict(zip(_fields(columns), row, strict=True)) for row in rows)

    def read(self, table: str, columns: Columns) -> list[Row]:
        with self.server.client() as client:
            return [tuple(map(document.get, _fields(columns))) for document in client[DATABASE][table].find()]


def _fields(columns: Columns) -> list[str]:
    return ["_id", *list(columns)[1:]]
