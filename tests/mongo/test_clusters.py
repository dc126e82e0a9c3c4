"""Through a mongos with two shards, and into a replica set whose primary changes."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from devtools.servers.base import BIN
from devtools.servers.mongo import MongoServer, ReplicaSet
from haulage.errors import TransientError
from haulage.stores.mongo import commands
from tests.mongo.jobs import documents, job
from tests.support.outcomes import counts, refusal
from tests.support.tables import fill

FILES = "hash TEXT PRIMARY KEY, region TEXT, size INTEGER"
ROWS = sorted((hashlib.md5(bytes([n])).hexdigest(), "az"[n % 2], n) for n in range(200))


@pytest.fixture
def cluster(new_database, sharded_mongo):
    return new_database("cluster", sharded_mongo)


def shard(cluster, key, middle=None):
    admin, namespace = cluster.client.admin, cluster.db.c.full_name
    admin.command("enableSharding", cluster.name, primaryShard="shard0")
    admin.command("shardCollection", namespace, key=key)
    if middle:
        admin.command("split", namespace, middle=middle)
        admin.command("moveChunk", namespace, find=middle, to="shard1")


def on_each_shard(cluster, ask):
    answers = []
    for member in cluster.server.shards:
        with member.client() as client:
            answers.append(ask(client[cluster.name]))
    return answers


@pytest.mark.parametrize(
    ("key", "middle"),
    [({"_id": "hashed"}, None), ({"_id": 1}, {"_id": "8"}), ({"region": 1}, {"region": "m"})],
)
def test_every_update_carries_the_shard_key(haulage, sqlite, cluster, key, middle):
    shard(cluster, key, middle)
    fill(sqlite, FILES, ROWS)
    mirror = job(sqlite, cluster, "mirror") | {"partitions": 2}
    assert counts(haulage.run(mirror)) == {"inserted": 200}
    assert min(on_each_shard(cluster, lambda db: db.c.count_documents({}))) > 50
    sqlite.run("UPDATE t SET size = -1 WHERE size < 20")
    sqlite.run("DELETE FROM t WHERE size >= 195")
    on_each_shard(cluster, lambda db: db.command("profile", 2))

    assert counts(haulage.run(mirror)) == {"updated": 20, "unchanged": 175, "deleted": 5}

    filters = on_each_shard(
        cluster, lambda db: [op["command"]["q"] for op in db.system.profile.find({"op": "update"})]
    )
    assert [set(query) for some in filters for query in some] == [{"_id", *key}] * 20
    assert [tuple(document.values()) for document in documents(cluster)] == sqlite.rows(
        "SELECT * FROM t ORDER BY 1"
    )


def test_a_document_whose_shard_key_changes_moves_and_is_not_doubled(haulage, sqlite, cluster):
    shard(cluster, {"region": 1}, {"region": "m"})
    fill(sqlite, FILES, [("f", "z", 2)])
    cluster.db.c.insert_one({"_id": "f", "region": "a", "size": 1, "own": True})

    assert "does not yield" in refusal(haulage.run(job(sqlite, cluster, select=["size"])))
    assert counts(haulage.run(job(sqlite, cluster))) == {"updated": 1}
    assert documents(cluster) == [{"_id": "f", "region": "z", "size": 2, "own": True}]


def test_the_printed_commands_spread_an_empty_collection(haulage, sqlite, cluster):
    shard(cluster, {"_id": 1})
    fill(sqlite, FILES, ROWS)

    (note,) = haulage.check(job(sqlite, cluster)).report["notes"]

    split, move = (json.loads(f"[{arguments}]") for arguments in re.findall(r"sh\.\w+\((.*)\)", note))
    cluster.client.admin.command("split", split[0], middle=split[1])
    cluster.client.admin.command("moveChunk", move[0], find=move[1], to=move[2])
    assert haulage.check(job(sqlite, cluster)).report["notes"] == []
    counts(haulage.run(job(sqlite, cluster)))
    assert min(on_each_shard(cluster, lambda db: db.c.count_documents({}))) > 50


def test_a_cursor_stays_with_its_mongos(cluster, open_target, monkeypatch):
    class SecondRouter(MongoServer):
        def command(self):
            return [BIN / "mongos", f"--configdb={cluster.server.config.address}", *self.common_flags()]

    monkeypatch.setattr(commands, "_READ_DOCUMENTS", 1)
    with SecondRouter() as second:
        both = {
            "host": f"{cluster.server.address},{second.address}",
            "port": None,
            "extra": {"localThresholdMS": 9999},
        }
        target, rows = open_target(cluster.settings | both, {"id": range(50)})
        target.write(target.pending(rows))

        assert not target.compare(rows)


@pytest.fixture(scope="module")
def replicas():
    with ReplicaSet() as members:
        yield members


def test_a_row_that_only_the_primary_holds_is_neither_written_nor_found(new_database, replicas, open_target):
    database, primary = new_database("replicas", replicas), replicas.primary()
    settings = database.settings | {"extra": {"replicaSet": replicas.name, "w": 1, "wTimeoutMS": 200}}
    target, rows = open_target(settings, [{"id": 1}])

    def pause_replication(mode):
        for member in set(replicas.members) - {primary}:
            with member.client() as client:
                client.admin.command("configureFailPoint", "stopReplProducer", mode=mode)

    pause_replication("alwaysOn")
    try:
        for _ in range(2):
            with pytest.raises(TransientError):
                target.write(target.pending(rows))
        assert documents(database) == [{"_id": 1}]
    finally:
        pause_replication("off")


def test_an_election_in_mid_run_loses_no_row(haulage, sqlite, new_database, replicas):
    fill(sqlite, "id INTEGER PRIMARY KEY, v INTEGER", [(n, n) for n in range(2000)])
    with ThreadPoolExecutor() as pool:
        target, first = new_database("replicas", replicas), replicas.primary()
        with first.client() as client:
            # The third insert waits on the server until the step-down interrupts it.
            held = {"configureFailPoint": "hangDuringBatchInsert", "mode": {"skip": 8}}
            only_ours = {"nss": target.db.c.full_name, "shouldContinueOnInterrupt": True}
            entered = client.admin.command(held | {"data": only_ours})["count"]
            run = pool.submit(haulage.run, job(sqlite, target) | {"batch_rows": 200, "partitions": 1})
            client.admin.command(
                "waitForFailPoint", "hangDuringBatchInsert", timesEntered=entered + 1, maxTimeMS=60_000
            )
            assert 0 < client[target.name].c.count_documents({}) < 2000
            replicas.step_down()
            client.admin.command(held | {"mode": "off"})

        assert sum(counts(run.result()).values()) == 2000
        assert documents(target) == [{"_id": n, "v": n} for n in range(2000)]
