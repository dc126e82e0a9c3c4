"""MongoDB: one server, a replica set, or a sharded cluster."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from pymongo import MongoClient

from devtools.servers.base import BIN, Server, Settings

Client = MongoClient[dict[str, Any]]


class MongoServer(Server):
    """What mongod and mongos share. Fail points are on, for tests that inject errors."""

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def common_flags(self) -> list[str]:
        network = [f"--bind_ip={self.host}", f"--port={self.port}", "--nounixsocket"]
        return [*network, "--setParameter=enableTestCommands=1"]

    def client(self, **options: Any) -> Client:
        return MongoClient(self.address, directConnection=True, **options)

    def settings(self, database: str) -> Settings:
        return {"conn_type": "mongo", "host": self.host, "port": self.port, "schema": database}


class Mongo(MongoServer):
    def __init__(self, *flags: str, cache_gb: float = 0.25) -> None:
        super().__init__()
        self.flags = [f"--wiredTigerCacheSizeGB={cache_gb}", *flags]

    def command(self) -> list[str | Path]:
        quiet = "--setParameter=diagnosticDataCollectionEnabled=false"
        return [BIN / "mongod", f"--dbpath={self.folder}", quiet, *self.common_flags(), *self.flags]


class ReplicaSet:
    def __init__(self, *flags: str, name: str = "rs", size: int = 3) -> None:
        self.name = name
        self.members = [Mongo(f"--replSet={name}", "--oplogSize=200", *flags) for _ in range(size)]
        self._running = ExitStack()

    @property
    def address(self) -> str:
        return f"{self.name}/{','.join(member.address for member in self.members)}"

    def client(self, **options: Any) -> Client:
        return MongoClient([member.address for member in self.members], replicaSet=self.name, **options)

    def settings(self, database: str) -> Settings:
        """Names every member, so that a client finds the set whichever one is down."""
        hosts = ",".join(member.address for member in self.members)
        return {"conn_type": "mongo", "host": hosts, "schema": database, "extra": {"replicaSet": self.name}}

    def primary(self) -> Mongo:
        """The primary, once there is one."""
        with self.client(serverSelectionTimeoutMS=120_000, heartbeatFrequencyMS=500) as client:
            address = client.admin.command("hello")["me"]
        return next(member for member in self.members if member.address == address)

    def step_down(self) -> None:
        with self.primary().client() as client:
            client.admin.command("replSetStepDown", 5, secondaryCatchUpPeriodSecs=4, force=True)

    def __enter__(self) -> Self:
        with ExitStack() as starting, ThreadPoolExecutor() as pool:
            list(pool.map(starting.enter_context, self.members))
            config = {
                "_id": self.name,
                "members": [{"_id": n, "host": member.address} for n, member in enumerate(self.members)],
                "settings": {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500},
            }
            with self.members[0].client() as client:
                client.admin.command("replSetInitiate", config)
            self.primary()
            self._running = starting.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()


class ShardedMongo(MongoServer):
    """A mongos, with a config server and the shards `shard0` and `shard1` behind it."""

    def __init__(self) -> None:
        super().__init__()
        self.config = ReplicaSet("--configsvr", name="config", size=1)
        self.shards = [ReplicaSet("--shardsvr", name=f"shard{n}", size=1) for n in range(2)]
        self._running = ExitStack()

    def command(self) -> list[str | Path]:
        prompt_stop = "--setParameter=mongosShutdownTimeoutMillisForSignaledShutdown=0"
        return [BIN / "mongos", f"--configdb={self.config.address}", prompt_stop, *self.common_flags()]

    def __enter__(self) -> Self:
        with ExitStack() as starting, ThreadPoolExecutor() as pool:
            list(pool.map(starting.enter_context, [self.config, *self.shards]))
            super().__enter__()
            starting.push(super().__exit__)
            with self.client() as client:
                for shard in self.shards:
                    client.admin.command("addShard", shard.address, name=shard.name)
            self._running = starting.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
