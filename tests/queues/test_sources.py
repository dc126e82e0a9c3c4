import json
import time

import polars as pl
import pytest

from devtools.process import free_port
from devtools.servers.redis import Redis
from haulage.data.keys import Span
from haulage.errors import JobError, TransientError
from haulage.stores import kafka
from haulage.stores.protocol import BATCH_BYTES


def planned(source, parts=1):
    return source.split(lambda _: parts, Span())


def pages_of(queue, spans, **keys):
    source = queue.open(**keys)
    source.pin(spans)
    return [page for span in spans for page in source.read(span, 1000)]


def read(queue, **keys):
    """The rows without their hidden columns, and the rejects as (field, reason, message)."""
    rows, rejects = [], []
    for page in pages_of(queue, planned(queue.open(**keys)), **keys):
        rows += page.batch.frame.select(set(page.schema.names) - page.schema.hidden).to_dicts()
        rejects += [
            (field, why, page.frame["source_message"][at]) for at, field, why, _ in page.rejects.rows()
        ]
    return rows, rejects


def test_json_values_arrive_exactly(queue):
    text = 'a"\\\n\0é😀'
    queue.send(
        '{"big": 123456789012345678901, "exact": 0.10, "nested": {"a": [1, null]}, "no": null, "t": "null", '
        f'"empty": "", "yes": true, "text": {json.dumps(text)}}}'
    )
    values = {"big": "123456789012345678901", "exact": "0.10", "nested": '{"a": [1, null]}', "no": None}
    assert read(queue) == ([values | {"t": "null", "empty": "", "yes": "true", "text": text}], [])


def test_a_field_has_the_type_of_most_values_unless_the_job_says(queue):
    queue.send({"a": 1, "b": 1, "c": 1, "d": [1]}, {"a": 2, "b": 2.5, "c": 2, "d": {}}, {"a": "x", "d": "x"})
    schema = queue.open(types={"c": "text"}).schema
    assert [schema[name].kind for name in "abcd"] == ["integer", "float", "text", "JSON"]
    assert [row["d"] for row in read(queue)[0]] == ["[1]", "{}", '"x"']


def test_a_field_that_only_a_late_message_has_is_a_column(queue):
    queue.send(*({"id": n} for n in range(600)), {"id": 600, "late": "here"})
    rows, _ = read(queue)
    assert (rows[0], rows[-1]) == ({"id": "0", "late": None}, {"id": "600", "late": "here"})
    assert read(queue, columns=["id"])[0][-1] == {"id": "600"}


@pytest.mark.parametrize(
    ("message", "kept"),
    [("not json", "not json"), ("[1]", "[1]"), (b'{"id": "\xff"}', "xff"), ('{"id": 1', "id")],
)
def test_an_unreadable_message_is_rejected_with_its_text(queue, message, kept):
    queue.send({"id": 1}, message, {"id": 2})
    rows, [(_, _, text)] = read(queue)
    assert rows == [{"id": "1"}, {"id": "2"}]
    assert kept in text


def test_ranges_hold_what_the_plan_saw_once_each_and_in_order(queue):
    queue.send(*({"id": n} for n in range(700)))
    spans = planned(queue.open(max_messages=650), parts=3)
    queue.send({"id": -1})
    ids = pl.concat(page.frame["id"] for page in pages_of(queue, spans))
    assert ids.cast(pl.Int64).to_list() == list(range(650))
    assert queue.taken() == 0


def test_the_position_never_moves_back_and_an_old_run_is_stopped(queue):
    queue.send({"id": 1})
    old = planned(queue.open())
    queue.send({"id": 2})
    source = queue.open()
    source.commit(planned(source))
    source.commit(old)
    assert (queue.taken(), source.backlog()) == (2, 0)
    with pytest.raises(JobError, match="has taken newer messages"):
        pages_of(queue, old)


def test_messages_that_go_between_plan_and_read_fail_the_run(queue):
    queue.send({"id": 1}, {"id": 2})
    spans = planned(queue.open())
    queue.lose_all()
    with pytest.raises(JobError, match=r"(?i)retention"):
        pages_of(queue, spans)


def test_an_entry_is_fields_or_one_json_object(stream):
    stream.add({"id": "1", "code": "007"}, {"body": '{"id": 2}'}, {"id": "3"}, {"id": "4", "code": b"\xff"})
    stream.client.execute_command("XADD", stream.name, "*", "id", "5", "id", "6")
    rows, rejects = read(stream, key="id")
    assert rows == [{"id": "1", "code": "007"}, {"id": "2", "code": None}, {"id": "3", "code": None}]
    assert rejects == [
        ("code", "is not UTF-8 text", r'{"fields":["id","4","code","\\xff"]}'),
        ("id", "occurs twice in the message", '{"fields":["id","5","id","6"]}'),
    ]


def test_large_entries_come_in_small_pages(stream):
    stream.add(*({"id": n, "blob": "x" * 500_000} for n in range(60)))
    pages = pages_of(stream, planned(stream.open()))
    assert max(page.frame["blob"].str.len_bytes().sum() for page in pages) < 1.1 * BATCH_BYTES


def test_trimming_what_was_read_is_no_loss(stream):
    stream.send(*({"id": n} for n in range(5)))
    source = stream.open(max_messages=3)
    source.commit(planned(source))
    stream.client.xtrim(stream.name, 2, approximate=False)
    assert read(stream) == ([{"id": "3"}, {"id": "4"}], [])
    stream.client.xtrim(stream.name, 1, approximate=False)
    with pytest.raises(JobError, match=f"removed 1 entries.*XGROUP SETID {stream.name} loader 0"):
        read(stream)
    stream.client.xgroup_setid(stream.name, "loader", "0")
    assert read(stream) == ([{"id": "4"}], [])


def test_a_group_that_another_consumer_uses_is_refused(stream):
    stream.send({"id": 1})
    stream.client.xgroup_create(stream.name, "loader", "0")
    stream.client.xreadgroup("loader", "other", {stream.name: ">"})
    with pytest.raises(JobError, match="1 unacknowledged entries"):
        read(stream)


def test_redis_errors_say_whether_to_try_again_and_hold_no_password(stream):
    with pytest.raises(JobError, match="Check its login and password") as refusal:
        planned(stream.open({"password": "hunter2"}))
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(TransientError, match="cannot be reached"):
        planned(stream.open({"port": free_port()}))
    stream.client.set(stream.name, "no stream")
    with pytest.raises(JobError, match="Check `stream`"):
        planned(stream.open())


def test_a_redis_cluster_is_read_and_committed(stream):
    flags = (
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        str(free_port()),
        "--cluster-announce-ip",
        "127.0.0.1",
    )
    with Redis(*flags) as node:
        stream.server, stream.client = node, node.client()
        stream.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        while stream.client.execute_command("CLUSTER INFO")["cluster_state"] != "ok":
            time.sleep(0.05)
        stream.send({"id": 1})
        source = stream.open({"extra": {"cluster": True}})
        source.commit(planned(source))
        assert ("id" in source.schema, stream.taken()) == (True, 1)


def test_partitions_share_the_most_for_a_run(topic):
    for partition, count in enumerate((1, 20, 20)):
        topic.send(*({"id": n} for n in range(count)), partition=partition)
    assert [span.rows for span in planned(topic.open(max_messages=11))] == [1, 5, 5, 0]


def test_a_tombstone_is_rejected(topic):
    topic.send({"id": 1}, None)
    assert read(topic) == ([{"id": "1"}], [("", "is not a JSON object", None)])


def test_kafka_errors_say_whether_to_try_again(topic, monkeypatch):
    with pytest.raises(JobError, match=r"needs \"bootstrap\.servers\""):
        planned(topic.open({"extra": {}}))
    with pytest.raises(JobError, match="No such configuration property"):
        planned(topic.open({"extra": {"bootstrap.servers": topic.server.address, "colour": "red"}}))
    monkeypatch.setattr(kafka, "_TIMEOUT", 0.2)
    with pytest.raises(TransientError, match="cannot be reached"):
        planned(topic.open({"extra": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}}))
