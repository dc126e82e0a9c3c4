"""Redis, with a random password."""

import secrets
from pathlib import Path

import redis

from devtools.servers.base import BIN, Server, Settings


class Redis(Server):
    def __init__(self, *flags: str) -> None:
        super().__init__()
        self.password = secrets.token_hex(12)
        self.flags = flags

    def command(self) -> list[str | Path]:
        network = ["--bind", self.host, "--port", str(self.port), "--requirepass", self.password]
        return [BIN / "redis-server", *network, "--dir", self.folder, *self.flags]

    def client(self, database: int = 0) -> redis.Redis:
        return redis.Redis(self.host, self.port, database, self.password)

    def url(self, database: int = 0) -> str:
        return f"redis://:{self.password}@{self.host}:{self.port}/{database}"

    def settings(self, database: int = 0) -> Settings:
        return {
            "conn_type": "redis",
            "host": self.host,
            "port": self.port,
            "password": self.password,
            "extra": {"db": database},
        }
