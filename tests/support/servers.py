"""Servers that the whole session shares, each started when a test first asks for it.

A test that stops or reconfigures a server starts its own: `with ChosenMySQL("--local-infile=OFF") as server`.
"""

import os

import pytest

from devtools.servers.mariadb import MariaDB
from devtools.servers.mongo import Mongo, ShardedMongo
from devtools.servers.mysql import MySQL
from devtools.servers.redis import Redis

ON_MARIADB = os.environ.get("HAULAGE_TEST_MARIADB") == "1"
ChosenMySQL = MariaDB if ON_MARIADB else MySQL


@pytest.fixture(scope="session")
def mysql_server():
    with ChosenMySQL() as server:
        yield server


@pytest.fixture(scope="session")
def mongo_server():
    with Mongo() as server:
        yield server


@pytest.fixture(scope="session")
def sharded_mongo():
    with ShardedMongo() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    from devtools.servers.s3 import S3  # boto3 is slow to import.

    with S3() as server:
        yield server
