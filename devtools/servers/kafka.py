"""A stand-in for Kafka: librdkafka's mock cluster, which speaks the protocol on loopback, to any process.

It keeps about 5 MB of a partition and drops the rest. A topic appears when first named, in 4 partitions.
"""

from typing import Self

from confluent_kafka import Producer

from devtools.servers.base import Settings


class MockKafka:
    """The cluster lives in its producer, and ends with it."""

    def __enter__(self) -> Self:
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self.producer.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        return self

    def __exit__(self, *_: object) -> None:
        del self.producer

    def settings(self) -> Settings:
        return {"conn_type": "kafka", "extra": {"bootstrap.servers": self.address}}
