"""The servers, files and connections of one benchmark."""

import json
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pymongo.database import Database

from benchmarks.measure import cpu_seconds
from devtools.process import Process
from devtools.servers.base import Server, Settings
from devtools.servers.mongo import Client, Mongo
from devtools.servers.mysql import MySQL
from devtools.servers.proxy import Proxy

T = TypeVar("T")

_LOOK_SECONDS, _PATIENCE, _IDLE_SHARE = 1.1, 30, 0.04

# As a production server: MySQL's default durability, with the binary log, and memory for the tables.
MYSQL_FLAGS = [
    "--innodb-buffer-pool-size=3G",
    "--innodb-redo-log-capacity=1G",
    "--innodb-flush-log-at-trx-commit=1",
    "--innodb-doublewrite=ON",
    "--sync-binlog=1",
]


class Lab(ExitStack):
    """Servers start when first used, and end with the lab. A database has the name of its connection."""

    def __init__(
        self, folder: Path, rows: int, delay: float, mysql_flags: Sequence[str], mongo_cache_gb: float
    ) -> None:
        super().__init__()
        self.folder, self.rows = folder, rows
        self.connections: dict[str, Settings] = {}
        self.server_processes: list[Process] = []
        self._delay, self._mysql_flags, self._mongo_cache_gb = delay, mysql_flags, mongo_cache_gb
        self._proxies: dict[int, Proxy] = {}

    def start(self, server: AbstractContextManager[T]) -> T:
        started = self.enter_context(server)
        if isinstance(started, Server):
            self.server_processes.append(started.process)
        return started

    @cached_property
    def mysql(self) -> MySQL:
        return self.start(MySQL(*MYSQL_FLAGS, *self._mysql_flags, binlog=True))

    @cached_property
    def mongo(self) -> Mongo:
        return self.start(Mongo(cache_gb=self._mongo_cache_gb))

    @cached_property
    def _mongo_client(self) -> Client:
        return self.enter_context(self.mongo.client())

    def sql(self, *statements: str, database: str = "source") -> list[tuple[Any, ...]]:
        """Run statements in MySQL, outside the binary log, and return the last one's rows."""
        with closing(self.mysql.connect(database)) as connection, connection.cursor() as cursor:
            for statement in "SET sql_log_bin = 0", *statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def documents(self, database: str = "target") -> Database[dict[str, Any]]:
        return self._mongo_client[database]

    def empty_mysql(self, conn: str = "target") -> None:
        self.sql(f"DROP DATABASE IF EXISTS {conn}", f"CREATE DATABASE {conn}", database="")
        self.sql("RESET BINARY LOGS AND GTIDS", database="")
        self.connections[conn] = self.mysql.settings(conn)

    def empty_mongo(self, conn: str = "target") -> None:
        self._mongo_client.drop_database(conn)
        self.connections[conn] = self.mongo.settings(conn)

    def settle(self) -> None:
        """Lets the servers finish writing out the last step's changes, which the next must not pay for."""
        if "mongo" in vars(self):
            self._mongo_client.admin.command("fsync")
        for _ in range(_PATIENCE):
            before = cpu_seconds(self.server_processes)
            time.sleep(_LOOK_SECONDS)
            if cpu_seconds(self.server_processes) - before < _IDLE_SHARE * _LOOK_SECONDS:
                return

    def _as_clients_see(self, settings: Settings) -> Settings:
        if not self._delay or "port" not in settings:
            return settings
        port = settings["port"]
        if port not in self._proxies:
            self._proxies[port] = self.enter_context(Proxy(port, self._delay))
        return {**settings, "port": self._proxies[port].port}

    def environment(self) -> dict[str, str]:
        """What every timed command is given."""
        return {
            "BENCH_DIR": str(self.folder),
            "AIRFLOW_HOME": str(self.folder / "airflow"),
            **{
                f"AIRFLOW_CONN_{conn.upper()}": json.dumps(self._as_clients_see(settings))
                for conn, settings in self.connections.items()
            },
        }
