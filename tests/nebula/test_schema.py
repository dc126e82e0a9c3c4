"""Creating what is missing, and checking what is there before any write."""

import pytest

from tests.nebula.jobs import counts, findings, job, table
from tests.support.outcomes import refusal

ITEM = {"tag": "item", "select": ["id AS _vid", "name"]}


@pytest.fixture(autouse=True)
def items(sqlite):
    table(
        sqlite,
        "id INTEGER, name TEXT, maker INTEGER",
        [(1, "a", 7), (2, "b", 7)],
    )


def writes(graph):
    return [request for word in ("INSERT", "CREATE", "ALTER") for request in graph.front.sent(word)]


def test_one_request_creates_a_space_whose_ids_suit_every_target(haulage, graph):
    graph.memory.heartbeat = 10
    loading = job(
        ITEM,
        {"tag": "item", "select": ["id AS _vid", "maker"]},
        {"edge": "made_by", "select": ["id AS _src", "'maker:' || maker AS _dst"]},
    )
    checked = haulage.check(loading)
    assert checked.code == 0 and "vid_type = FIXED_STRING(64)" in checked.output
    assert counts(haulage.run(loading, "--dry-run")) == [(2, 0, 0)] * 3
    assert haulage.verify(loading).code == 1
    assert not writes(graph)

    assert haulage.run(loading).code == 0

    assert len(graph.front.sent("CREATE")) == 1
    assert graph.rows('FETCH PROP ON item "1", "2" YIELD item.name, item.maker') == [("a", 7), ("b", 7)]
    assert graph.walks("made_by", ["maker:7"], "REVERSELY") == [("1", "maker:7"), ("2", "maker:7")]


@pytest.mark.parametrize("dropped", ["TAG item", "SPACE IF EXISTS {space}"])
def test_rows_are_not_written_to_a_dropped_namesake(haulage, graph, dropped):
    assert haulage.run(job(ITEM)).code == 0
    graph.memory.heartbeat = 12
    graph.run(f"DROP {dropped.format(space=graph.space)}")
    assert counts(haulage.run(job(ITEM))) == [(2, 0, 0)]
    graph.memory.stale_for = 0
    assert graph.rows("FETCH PROP ON item 1, 2 YIELD item.name") == [("a",), ("b",)]


def test_a_new_column_is_refused_with_its_statement_or_added(haulage, graph):
    assert haulage.run(job(ITEM)).code == 0
    wider = {"tag": "item", "select": [*ITEM["select"], "maker"]}
    assert "ALTER TAG `item` ADD (`maker` int64);" in refusal(haulage.run(job(wider)))

    adding = job(wider | {"add_columns": True})
    assert counts(haulage.run(adding, "--dry-run")) == counts(haulage.run(adding)) == [(0, 2, 0)]
    assert graph.rows("FETCH PROP ON item 1, 2 YIELD item.name, item.maker") == [("a", 7), ("b", 7)]


def test_a_job_that_does_not_suit_the_space_is_refused(haulage, graph):
    graph.define(
        "CREATE TAG item (name string, made int, home geography)",
        "CREATE TAG strict (name string, code int NOT NULL)",
        "CREATE EDGE link (`_rank` int)",
    )
    wrong = {
        "ids of `{space}` are INT64, and the job's `_vid` is text": ITEM | {"select": ["'i' || id AS _vid"]},
        "is of type int64, which cannot take the job's datetime": ITEM
        | {"select": ["id AS _vid", "run_time AS made"]},
        "is of type geography": ITEM | {"select": ["id AS _vid", "name AS home"]},
        "Did you mean `name`?": ITEM | {"select": ["id AS _vid", "name AS nmae"]},
        "`code` of the tag `strict` in `{space}` is NOT NULL": ITEM | {"tag": "strict"},
        "cannot both be called `link`": ITEM | {"tag": "link"},
        "keeps the name `_rank`": {"edge": "link", "select": ["id AS _src", "maker AS _dst"]},
        "holds a dot": ITEM | {"select": ["id AS _vid", 'name AS "a.b"']},
        "needs _vid from `select`": {"tag": "item"},
        "needs _dst from `select`": {"edge": "link", "select": ["id AS _src"]},
        "needs `tag` or `edge`": {"table": "item"},
        "remove `key`": ITEM | {"key": "name"},
        "`vid_type` is INT64 or FIXED_STRING": ITEM | {"vid_type": "INT64); DROP SPACE x"},
    }
    for message, target in wrong.items():
        good_first = job({"tag": "fresh", "select": ["id AS _vid"]}, target)
        assert message.format(space=graph.space) in refusal(haulage.run(good_first))
    assert not writes(graph)


def test_more_replicas_than_hosts_are_refused(haulage, graph, export_connection):
    export_connection("graph", graph.settings({"replica_factor": 99}))
    assert "too few storage hosts" in refusal(haulage.run(job(ITEM)))


def test_the_job_may_name_the_space(haulage, graph, export_connection):
    export_connection("graph", graph.settings(schema=None))
    assert "names no space" in refusal(haulage.run(job(ITEM)))
    assert counts(haulage.run(job(ITEM | {"tag": f"{graph.space}.item"}))) == [(2, 0, 0)]


def test_a_writer_needs_no_right_to_create_and_a_reader_can_verify(haulage, graph, export_connection):
    graph.define("CREATE TAG item (name string)")
    export_connection("graph", graph.user("USER"))
    assert counts(haulage.run(job(ITEM))) == [(2, 0, 0)]
    assert "takes DBA" in refusal(haulage.run(job(ITEM | {"tag": "other"})))

    export_connection("graph", graph.user("GUEST"))
    verified = haulage.verify(job(ITEM))
    assert counts(verified) == [(0, 0, 2)] and findings(verified) == [{}]
