"""The connections that the example jobs name, with the sample data behind them."""

from contextlib import closing
from pathlib import Path

from devtools import ROOT
from devtools.servers.base import Settings
from devtools.servers.mongo import Mongo
from devtools.servers.mysql import MySQL
from devtools.servers.redis import Redis
from include import sample_data

EXAMPLE_JOBS = ROOT / "include" / "jobs"


def in_sqlite(folder: Path) -> dict[str, Settings]:
    sample_data.write_sqlite(folder / "shop.db")
    (folder / "copy.db").touch()
    files = {"sample_shop": "shop.db", "hash_dump": "shop.db", "sample_copy": "copy.db"}
    return {conn: {"conn_type": "sqlite", "host": str(folder / name)} for conn, name in files.items()}


def on_servers(mysql: MySQL, mongo: Mongo, redis: Redis) -> dict[str, Settings]:
    mysql.run("CREATE DATABASE shop")
    mysql.run("CREATE DATABASE warehouse")
    with closing(mysql.connect("shop")) as connection:
        sample_data.load(connection, "%s")
    with redis.client() as events:
        for n in range(100):
            events.xadd("predictions", {"m_id": n % 40, "flag_value": "spam", "score": n / 100})
    return {
        "events": redis.settings(),
        "shop": mysql.settings("shop"),
        "crm": mysql.settings("shop"),
        "warehouse": mysql.settings("warehouse"),
        "docs": mongo.settings("docs"),
        "samples": mongo.settings("samples"),
    }
