"""MySQL, started from a copy of a data folder that is initialised only once."""

import getpass
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import MySQLdb

from devtools import DEV
from devtools.servers.base import BIN, Server, Settings
from devtools.servers.certificates import issue_certificates


class MySQL(Server):
    """Small and not durable against a power cut, unless `flags`, which come last, say otherwise.

    With `tls`, the server refuses plain connections and `ca` is the file that its certificate chains to.
    With `binlog`, it can have a `replica()`.
    """

    user = "haulage"
    program = BIN / "mysqld"
    own_flags: tuple[str, ...] = ("--mysqlx=OFF", "--innodb-redo-log-capacity=256M")

    def __init__(self, *flags: str, tls: bool = False, binlog: bool = False) -> None:
        super().__init__()
        self.password = secrets.token_hex(12)
        self._first_statements: list[str] = []
        self.flags = ["--log-bin=binlog" if binlog else "--skip-log-bin", *flags]
        self.ca = issue_certificates(self.folder) if tls else None
        if self.ca:
            self.flags += [
                f"--ssl-ca={self.ca}",
                f"--ssl-cert={self.folder / 'server.pem'}",
                f"--ssl-key={self.folder / 'server.key'}",
                "--require-secure-transport=ON",
            ]
        shutil.copytree(self._template(), self.folder / "data")
        (self.folder / "init.sql").write_text(
            "SET sql_log_bin = 0;\n"
            f"CREATE USER IF NOT EXISTS {self.user} IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {self.user} WITH GRANT OPTION;\n"
        )

    def initialise(self, data: Path) -> None:
        flags = [f"--user={getpass.getuser()}", f"--datadir={data}", "--innodb-redo-log-capacity=8M"]
        subprocess.run(
            [self.program, "--no-defaults", "--initialize-insecure", *flags], check=True, capture_output=True
        )

    def _template(self) -> Path:
        template = DEV / "templates" / f"{self.program.name}-{self.program.stat().st_size}"
        if not template.exists():
            template.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=template.parent) as scratch:
                data = Path(scratch, "data")
                self.initialise(data)
                (data / "auto.cnf").unlink(missing_ok=True)  # Each copy needs a UUID of its own.
                with suppress(OSError):  # Another process got there first.
                    data.rename(template)
        return template

    def command(self) -> list[str | Path]:
        return [
            self.program,
            "--no-defaults",
            f"--user={getpass.getuser()}",
            f"--datadir={self.folder / 'data'}",
            f"--tmpdir={self.folder}",
            f"--init-file={self.folder / 'init.sql'}",
            f"--bind-address={self.host}",
            f"--port={self.port}",
            f"--server-id={self.port}",
            "--socket=mysql.sock",
            "--skip-name-resolve",
            "--character-set-server=utf8mb4",
            "--local-infile=ON",
            "--performance-schema=OFF",
            "--innodb-flush-log-at-trx-commit=2",
            "--innodb-doublewrite=OFF",
            "--sync-binlog=0",
            *self.own_flags,
            *self.flags,
        ]

    def start(self) -> None:
        super().start()
        while self._first_statements:
            self.run(self._first_statements.pop(0))

    def ready(self) -> bool:
        try:
            self.run("SELECT 1")
        except MySQLdb.OperationalError:
            return False
        return True

    def connect(self, database: str = "", **options: Any) -> Any:
        return MySQLdb.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=database,
            **{"charset": "utf8mb4", "autocommit": True, **options},
        )

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        """Run one statement on a connection of its own."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def settings(self, database: str) -> Settings:
        return {
            "conn_type": "mysql",
            "host": self.host,
            "port": self.port,
            "login": self.user,
            "password": self.password,
            "schema": database,
        }

    def replica(self, *flags: str) -> "MySQL":
        """A server, not yet started, that replays everything in this one's binary log."""
        replica = type(self)("--relay-log=relay", *flags)
        replica._first_statements = [self.follow_statement(), "START REPLICA"]
        return replica

    def follow_statement(self) -> str:
        return (
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '{self.host}', SOURCE_PORT = {self.port}, "
            f"SOURCE_USER = '{self.user}', SOURCE_PASSWORD = '{self.password}', SOURCE_SSL = 1"
        )
