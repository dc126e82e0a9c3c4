"""Kafka. Partitions are read by offset, and the consumer group serves only to keep the position."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import polars as pl
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from haulage.data.keys import Key, Span
from haulage.data.schema import Column, Kind
from haulage.errors import JobError, TransientError
from haulage.job import SourceSpec
from haulage.stores.connection import Connection
from haulage.stores.protocol import BATCH_BYTES, Source, Store
from haulage.stores.queues.messages import Cells, as_text, json_cells
from haulage.stores.queues.paging import FIRST_PAGE, next_page
from haulage.stores.queues.source import MessageQueue

_PARTITION, _OFFSET, _ORDER = "source_partition", "source_offset", "source_order"
_TIMEOUT = 15
# A run reads only what is already there, so no request need wait for more.
_TUNING = {
    "queued.max.messages.kbytes": BATCH_BYTES >> 10,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 10,
    "log_level": 0,
}
_REQUIRED = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
}
_DENIED = {
    KafkaError._AUTHENTICATION,
    KafkaError._SSL,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
}
_REMOVED = {KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE}


class KafkaStore(Store):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._topics: list[Topic] = []

    def source(self, spec: SourceSpec) -> Source:
        if not spec.topic:
            raise JobError(
                f"`{self.connection.id}` is a Kafka connection: give the source `topic` and `group`."
            )
        self._topics.append(Topic(self.connection, spec))
        return self._topics[-1]

    def close(self) -> None:
        for topic in self._topics:
            topic.close()


class Topic(MessageQueue):
    """A position is the next offset to read, as Kafka commits it. A range's `part` is topic:partition."""

    place = (Column(_PARTITION, Kind.INT), Column(_OFFSET, Kind.INT), Column(_ORDER, Kind.INT))
    key = (_PARTITION, _OFFSET)
    divisible = False  # The order of a message depends on all before it in its partition.

    def __init__(self, connection: Connection, spec: SourceSpec) -> None:
        super().__init__(spec)
        self._connection = connection
        self._trouble: list[KafkaError] = []

    def close(self) -> None:
        if (consumer := vars(self).pop("_consumer", None)) is not None:
            consumer.close()

    def unread(self) -> list[Span]:
        spans = []
        for partition, position, oldest, end in self._positions():
            if position is not None and not oldest <= position <= end:
                fault = f"Retention removed {oldest - position:,} offsets that it never read"
                raise JobError(
                    f"The group {self.group} stands at offset {position} of {self.name}:{partition}. "
                    f"{fault if position < oldest else 'The partition has been cut or made anew'}. Send the "
                    "messages again if you can. To go on from the oldest that is left: "
                    f"kafka-consumer-groups.sh --group {self.group} --topic {self.name}:{partition} "
                    "--reset-offsets --to-earliest --execute"
                )
            start = oldest if position is None else position
            part = f"{self.name}:{partition}"
            spans.append(Span(after=(str(start),), upto=(str(end),), part=part, rows=end - start))
        return spans

    def fetch(self, span: Span, rows: int, most: int) -> Iterator[tuple[pl.DataFrame, Key]]:
        position, end, count, latest = _offset(span.after), _offset(span.upto), FIRST_PAGE, 0
        if not most or position >= end:
            return
        with self._client() as consumer:
            consumer.assign([TopicPartition(self.name, _partition(span), position)])
        while most and position < end:
            found = self._polled(min(count, rows, most), span)
            # Compaction and transactions leave gaps, so the last offsets may hold no message.
            stop = next((at for at, message in enumerate(found) if message.error()), None)
            reached = (found[-1].offset() or 0) + 1 if stop is None else found[stop].offset() or position
            messages = _frame(found[:stop], latest).filter(pl.col(_OFFSET) < end)
            latest = messages[-1, _ORDER] if messages.height else latest
            most -= messages.height
            yield messages, (str(min(reached, end)),)
            position, count = reached if stop is None else end, next_page(messages, count)

    def cells(self, messages: pl.DataFrame) -> Cells:
        return json_cells(messages[self.MESSAGE], pl.int_range(messages.height, dtype=pl.UInt32, eager=True))

    def places(self, messages: pl.DataFrame, span: Span) -> pl.DataFrame:
        partition = pl.lit(_partition(span), pl.Int64).alias(_PARTITION)
        return messages.select(partition, _OFFSET, _ORDER, as_text(messages[self.MESSAGE]))

    def is_past(self, spans: Sequence[Span]) -> bool:
        committed = self._committed([_partition(span) for span in spans])
        return any(committed.get(_partition(span), -1) > _offset(span.upto) for span in spans)

    def commit(self, spans: Sequence[Span]) -> None:
        ends = {_partition(span): _offset(span.upto) for span in spans}
        committed = self._committed(list(ends))
        moves = [
            TopicPartition(self.name, at, end) for at, end in ends.items() if end > committed.get(at, -1)
        ]
        with self._client() as consumer:
            _checked(consumer.commit(offsets=moves, asynchronous=False) if moves else [])

    def backlog(self) -> int:
        return sum(end - max(position or 0, oldest) for _, position, oldest, end in self._positions())

    def _positions(self) -> list[tuple[int, int | None, int, int]]:
        """Each partition, the group's position in it, its oldest offset and its end."""
        with self._client() as consumer:
            topic = consumer.list_topics(self.name, timeout=_TIMEOUT).topics[self.name]
            if topic.error:
                raise KafkaException(topic.error)
            committed = self._committed(list(topic.partitions))
            places = (TopicPartition(self.name, at) for at in sorted(topic.partitions))
            ends = {place.partition: consumer.get_watermark_offsets(place, _TIMEOUT) for place in places}
        return [(at, committed.get(at), oldest, end) for at, (oldest, end) in ends.items()]

    def _committed(self, partitions: list[int]) -> dict[int, int]:
        places = [TopicPartition(self.name, at) for at in partitions]
        with self._client() as consumer:
            found = _checked(consumer.committed(places, _TIMEOUT))
        return {place.partition: place.offset for place in found if place.offset >= 0}

    def _polled(self, count: int, span: Span) -> list[Message]:
        """At least one message or the end of the partition. Silence is an error, and never the end."""
        deadline = time.monotonic() + 4 * _TIMEOUT
        with self._client() as consumer:
            while not (messages := consumer.consume(count, 0.05)):
                if time.monotonic() > deadline:
                    raise TransientError(f"Kafka has sent nothing of {span.part} for {4 * _TIMEOUT} seconds.")
            for error in filter(None, map(Message.error, messages)):
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
        return messages

    @contextmanager
    def _client(self) -> Iterator[Consumer]:
        consumer = self._consumer
        try:
            yield consumer
        except KafkaException as failure:
            # A refused login shows as a time-out. Its cause arrives through the error callback.
            consumer.poll(0)
            error = next((found for found in self._trouble if found.code() in _DENIED), failure.args[0])
            self._trouble.clear()
            raise self._translated(error) from None

    def _translated(self, error: KafkaError) -> JobError | TransientError:
        code, name = error.code(), self._connection.id
        if code in _REMOVED:
            return JobError(
                f"Retention removed messages of {self.name} before this run read them. "
                "Keep messages for longer, and start a new run."
            )
        if code in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
            return JobError(f"`{name}` has no topic {self.name}. Create it, or correct `topic`.")
        if code == KafkaError.UNKNOWN_MEMBER_ID:
            return JobError(
                f"Another consumer is using the group {self.group}. Give this job one of its own."
            )
        if code in _DENIED:
            return JobError(f"Kafka refused `{name}`: {error.str()}. Check its credentials and rights.")
        return TransientError(f"Kafka cannot be reached through `{name}`: {error.str()}")

    @cached_property
    def _consumer(self) -> Consumer:
        extra, name = self._connection.extra, self._connection.id
        if not extra.get("bootstrap.servers"):
            raise JobError(f'The connection `{name}` needs "bootstrap.servers" in its extra.')
        if callbacks := [key for key in extra if key.endswith("_cb") or key == "on_commit"]:
            raise JobError(
                f"Haulage runs no callbacks from a connection: remove {callbacks[0]} from `{name}`."
            )
        ours = {"group.id": self.group, "error_cb": self._trouble.append}
        try:
            return Consumer({**_TUNING, **extra, **_REQUIRED, **ours})
        except KafkaException as error:
            raise JobError(f"The extra of the connection `{name}` is wrong: {error.args[0].str()}") from None


def _checked(places: list[TopicPartition]) -> list[TopicPartition]:
    for place in places:
        if place.error:
            raise KafkaException(place.error)
    return places


def _partition(span: Span) -> int:
    return int(span.part.rpartition(":")[2])


def _offset(position: Key | None) -> int:
    return int(position[0]) if position else 0


def _frame(messages: list[Message], latest: int) -> pl.DataFrame:
    # Time orders the partitions. It never falls within one, whatever a producer's clock did.
    stamps = pl.Series([stamp for _, stamp in map(Message.timestamp, messages)], dtype=pl.Int64)
    return pl.DataFrame(
        {
            _OFFSET: pl.Series(list(map(Message.offset, messages)), dtype=pl.Int64),
            _ORDER: stamps.clip(lower_bound=latest).cum_max(),
            Topic.MESSAGE: pl.Series(list(map(Message.value, messages)), dtype=pl.Binary),
        }
    )
