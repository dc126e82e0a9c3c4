"""Connections, key ranges and the process pool that the scripts share."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import pairwise
from typing import Any

import MySQLdb
from MySQLdb.cursors import SSCursor

WORKERS = 2
BATCH = 10_000

Rows = Sequence[tuple[Any, ...]]


def settings(conn: str) -> Any:
    return json.loads(os.environ[f"AIRFLOW_CONN_{conn.upper()}"])


def connect(conn: str) -> Any:
    given = settings(conn)
    if given["conn_type"] == "sqlite":
        return sqlite3.connect(given["host"])
    login = given["host"], given["login"], given["password"], given["schema"], given["port"]
    return MySQLdb.connect(*login, charset="utf8mb4", binary_prefix=True)


def fetch(connection: Any, sql: str, *parameters: object) -> Rows:
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql, parameters)
        rows: Rows = cursor.fetchall()
    return rows


def stream(connection: Any, sql: str) -> Iterator[tuple[list[str], Rows]]:
    """Column names and a batch of rows at a time, without holding the whole result."""
    cursor = (
        connection.cursor() if isinstance(connection, sqlite3.Connection) else connection.cursor(SSCursor)
    )
    cursor.execute(sql)
    names = [column[0] for column in cursor.description]
    while rows := cursor.fetchmany(BATCH):
        yield names, rows


def in_parallel(work: Callable[[str], None], table: str, key: str, where: str = "TRUE") -> None:
    """Give each worker a condition that selects an equal share of the source's rows."""
    with closing(connect("source")) as source:
        rows = f"FROM {table} WHERE {where}"
        count = fetch(source, f"SELECT COUNT(*) {rows}")[0][0]
        offsets = [count * n // WORKERS for n in range(1, WORKERS)] if count else []
        cuts = [fetch(source, f"SELECT {key} {rows} ORDER BY 1 LIMIT {n}, 1")[0][0] for n in offsets]
    shares = [
        where
        + ("" if low is None else f" AND {key} >= {low!r}")
        + ("" if high is None else f" AND {key} < {high!r}")
        for low, high in pairwise([None, *cuts, None])
    ]
    with ProcessPoolExecutor(WORKERS) as pool:
        list(pool.map(work, shares))
