"""Each queue behind one small interface, so that one suite tests both."""

import json
import secrets
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from devtools.servers.kafka import MockKafka
from haulage.job import SourceSpec
from haulage.stores import store_class
from haulage.stores.connection import Connection


class QueueUnderTest:
    conn = "events"

    def __init__(self, server, name):
        self.server, self.name, self.stores = server, name, []

    def spec(self, **keys):
        return {"conn": self.conn, self.word: self.name, "group": "loader"} | keys

    def open(self, settings=None, **keys):
        """The source, as the engine builds it."""
        settings = self.server.settings() | (settings or {})
        connection = Connection(self.conn, settings.pop("conn_type"), **settings)
        self.stores.append(store_class(connection)(connection))
        return self.stores[-1].source(SourceSpec(**self.spec(**keys)))

    def close(self):
        for store in self.stores:
            store.close()


def encoded(message):
    return json.dumps(message) if isinstance(message, dict) else message


class Stream(QueueUnderTest):
    word = "stream"

    def __init__(self, server, name):
        super().__init__(server, name)
        self.client = server.client()

    def send(self, *messages):
        self.add(*({"data": encoded(message)} for message in messages))

    def add(self, *entries):
        with self.client.pipeline(transaction=False) as pipeline:
            for entry in entries:
                pipeline.xadd(self.name, entry)
            pipeline.execute()

    def taken(self):
        return sum(group["entries-read"] for group in self.client.xinfo_groups(self.name))

    def lose_all(self):
        self.client.xtrim(self.name, 0, approximate=False)


class Topic(QueueUnderTest):
    word = "topic"

    def __init__(self, server, name):
        super().__init__(server, name)
        server.producer.list_topics(name, timeout=10)

    def send(self, *messages, partition=0, **options):
        for message in messages:
            self.server.producer.produce(self.name, encoded(message), partition=partition, **options)
        assert self.server.producer.flush(20) == 0

    def taken(self):
        with closing(Consumer({"bootstrap.servers": self.server.address, "group.id": "loader"})) as consumer:
            places = consumer.committed([TopicPartition(self.name, at) for at in range(4)], 10)
        return sum(max(place.offset, 0) for place in places)

    def lose_all(self):
        """The mock cluster's retention is by size."""
        for _ in range(8):
            self.send({"filler": "x" * 900_000})


@pytest.fixture(scope="session")
def kafka_server():
    with MockKafka() as server:
        yield server


@pytest.fixture
def stream(redis_server, export_connection):
    export_connection(Stream.conn, redis_server.settings())
    with closing(Stream(redis_server, f"stream-{secrets.token_hex(4)}")) as queue:
        yield queue


@pytest.fixture
def topic(kafka_server, export_connection):
    export_connection(Topic.conn, kafka_server.settings())
    with closing(Topic(kafka_server, f"topic-{secrets.token_hex(4)}")) as queue:
        yield queue


@pytest.fixture(params=["stream", "topic"])
def queue(request):
    return request.getfixturevalue(request.param)
