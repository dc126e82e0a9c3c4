"""Loading, syncing again, verifying and mirroring."""

import pytest

from haulage.stores.nebula import elements
from tests.nebula.jobs import counts, findings, job, table
from tests.support.outcomes import refusal

PERSON = {"tag": "person", "select": ["id AS _vid", "name"]}
KNOWS = {"edge": "knows", "select": ["id AS _src", "friend AS _dst", "since"]}


@pytest.fixture
def people(sqlite):
    rows = [(1, "Ann", 2, 2001), (2, "Bo", 3, 2002), (3, "Cy", 1, None)]
    table(sqlite, "id INTEGER, name TEXT, friend INTEGER, since INTEGER", rows)
    return sqlite


@pytest.mark.parametrize(("prefix", "vid"), [("", int), ("'p' || ", "p{}".format)], ids=["integers", "text"])
def test_ranked_edges_and_vertices_load_sync_again_and_verify(haulage, graph, people, prefix, vid):
    loading = job(
        {"tag": "person", "select": [f"{prefix}id AS _vid", "name"]},
        {
            "edge": "knows",
            "select": [f"{prefix}id AS _src", f"{prefix}friend AS _dst", "-id AS _rank", "since"],
        },
    )
    assert counts(haulage.run(loading)) == [(3, 0, 0)] * 2

    people.run("UPDATE t SET name = 'Bob', since = 1999 WHERE id = 2")
    people.run("INSERT INTO t VALUES (4, NULL, 4, 2004)")
    assert haulage.verify(loading).code == 1
    assert counts(haulage.run(loading, "--dry-run")) == counts(haulage.run(loading)) == [(1, 1, 2)] * 2

    ids = [vid(n) for n in (1, 2, 3, 4)]
    listed = ", ".join(map(repr, ids)).replace("'", '"')
    names = graph.rows(f"FETCH PROP ON person {listed} YIELD id(vertex), person.name")
    assert names == list(zip(ids, ["Ann", "Bob", "Cy", None], strict=True))
    edges = [(vid(a), vid(b), -a, since) for a, b, since in people.rows("SELECT id, friend, since FROM t")]
    for direction in "", "REVERSELY":
        assert graph.walks("knows", ids, direction, ", rank(edge), knows.since") == edges
    assert counts(haulage.verify(loading)) == [(0, 0, 4)] * 2


def test_unnamed_properties_and_other_tags_survive(haulage, graph, people):
    graph.define(
        'CREATE TAG person (name string, note string DEFAULT "new", score double, born datetime, '
        "home geography, stay duration, seen timestamp)",
        "CREATE TAG staff (desk int)",
        "CREATE EDGE knows (since int, weight float NOT NULL DEFAULT 1.0)",
    )
    graph.run(
        'INSERT VERTEX person(name, note, score, born, home, stay, seen) VALUES 1:("old", "\\377\\"\\n", '
        'toFloat("NaN"), datetime("0987-01-02T03:04:05.000006+00:00"), ST_GeogFromText("POINT(1.5 2)"), '
        "duration({months: -1, seconds: -2, microseconds: -3}), 7), "
        '2:("old", NULL, -0.0, NULL, NULL, NULL, 8); '
        "INSERT VERTEX staff(desk) VALUES 1:(11), 3:(13); "
        "INSERT EDGE knows(since, weight) VALUES 1->2:(0, 0.25), 2->3:(2002, 0.5), 1->2@9:(9, 9.0)"
    )
    others = (
        "FETCH PROP ON person 1, 2 YIELD id(vertex), person.note, toString(person.score), person.born, "
        "ST_ASText(person.home), person.stay, person.seen"
    )
    before = graph.rows(others)

    assert counts(haulage.run(job(PERSON, KNOWS))) == [(1, 2, 0), (1, 1, 1)]

    assert graph.rows(others) == before
    assert graph.rows("FETCH PROP ON person 3 YIELD person.name, person.note") == [("Cy", "new")]
    assert graph.rows("FETCH PROP ON staff 1, 3 YIELD staff.desk") == [(11,), (13,)]
    for direction in "", "REVERSELY":
        assert graph.walks("knows", [1, 2, 3], direction, ", knows.since, knows.weight") == [
            (1, 2, 2001, 0.25),
            (1, 2, 9, 9),
            (2, 3, 2002, 0.5),
            (3, 1, None, 1),
        ]


def test_merge_rules_meet_what_an_edge_holds(haulage, graph, people):
    graph.define("CREATE EDGE knows (since int, name string, stamp int)")
    graph.run('INSERT EDGE knows(since, name, stamp) VALUES 1->2:(1990, "first", 1), 2->3:(2020, "first", 1)')
    merging = {
        "edge": "knows",
        "select": [*KNOWS["select"], "name", "5 AS stamp"],
        "merge": {"since": "min", "name": "keep", "stamp": "touch"},
    }
    assert counts(haulage.run(job(merging))) == [(1, 1, 1)]
    assert graph.walks("knows", [1, 2, 3], "REVERSELY", ", knows.since, knows.name, knows.stamp") == [
        (1, 2, 1990, "first", 1),
        (2, 3, 2002, "first", 5),
        (3, 1, None, "Cy", 5),
    ]


def test_rows_with_one_id_are_merged_into_a_vertex(haulage, graph, sqlite):
    table(sqlite, "id INTEGER, owner INTEGER, pet TEXT", [(1, 7, "cat"), (2, 7, "dog"), (3, 7, "cat")])
    owners = {
        "tag": "owner",
        "select": ["owner AS _vid", "pet"],
        "duplicates": "last",
        "merge": {"pet": "union"},
    }
    assert counts(haulage.run(job(owners))) == [(1, 0, 0)]
    assert graph.rows("FETCH PROP ON owner 7 YIELD owner.pet") == [('["cat", "dog"]',)]
    assert counts(haulage.run(job(owners))) == [(0, 0, 1)]


def test_a_large_new_batch_is_not_read_first_and_a_known_one_is_counted_exactly(haulage, graph, sqlite):
    table(sqlite, "id INTEGER, friend INTEGER, since INTEGER", [(n, n + 1, n) for n in range(3000)])
    assert counts(haulage.run(job(KNOWS))) == [(3000, 0, 0)]
    before_the_write = graph.front.requests[: graph.front.requests.index(graph.front.sent("INSERT")[0])]
    reads = [request for request in before_the_write if b" 0->1," in request]
    assert [request.count(b"->") for request in reads] == [1000]

    graph.run("DELETE EDGE knows 1->2")
    assert counts(haulage.run(job(KNOWS))) == [(1, 0, 2999)]


def test_verify_counts_edges_with_a_missing_end(haulage, graph, people):
    people.run("INSERT INTO t VALUES (4, 'Di', 99, 2004)")
    loading = job(PERSON, KNOWS, partitions=2)
    assert findings(haulage.run(loading)) == [{"rows in the target": 4}] * 2
    assert findings(haulage.verify(loading))[1]["edges with a missing end"] == 1

    graph.run("DELETE TAG person FROM 2")
    verified = haulage.verify(loading)
    assert verified.code == 1
    assert [target["target_rows"] for target in verified.report["tables"][0]["targets"]] == [3, 4]
    assert "graph/knows, edges with a missing end: 3." in verified.report["tables"][0]["notes"]
    assert findings(verified) == [
        {"rows in the target": 3},
        {"rows in the target": 4, "edges with a missing end": 3},
    ]


def test_an_incremental_run_sends_only_changed_rows_unless_the_graph_lost_its_rows(haulage, graph, mysql):
    table(mysql, "id INT, name TEXT, at DATETIME", [(n, "old", f"2020-01-0{n}") for n in (1, 2, 3)])
    recurring = job(PERSON) | {"source": {"conn": "mysql", "table": "t", "changed_at": "at"}}
    watermark = haulage.run(recurring).report["watermark"]
    mysql.run("UPDATE t SET name = 'new', at = NOW() + INTERVAL 1 DAY WHERE id = 3")
    assert counts(haulage.run(recurring, "--since", watermark)) == [(0, 1, 0)]

    graph.run("DELETE TAG person FROM 1, 2, 3")
    assert counts(haulage.run(recurring, "--since", watermark)) == [(3, 0, 0)]


def test_a_mirror_deletes_only_its_own_tag_and_edges(haulage, graph, people, monkeypatch):
    monkeypatch.setattr(elements, "KEY_PAGE_ROWS", 2)
    mirror = job(PERSON, KNOWS, mode="mirror")
    assert haulage.run(mirror).code == 0
    graph.run("CREATE TAG staff (desk int)")
    graph.run("INSERT VERTEX staff(desk) VALUES 3:(13); INSERT EDGE knows(since) VALUES 1->2@9:(9)")
    people.run("DELETE FROM t WHERE id = 3")

    assert haulage.run(mirror).report["deleted"] == 2

    assert graph.rows("LOOKUP ON person YIELD id(vertex)") == [(1,), (2,)]
    assert graph.rows("FETCH PROP ON staff 3 YIELD staff.desk") == [(13,)]
    assert graph.walks("knows", [1, 2, 3], "REVERSELY", ", rank(edge)") == [(1, 2, 0), (1, 2, 9), (2, 3, 0)]


def test_a_mirror_without_an_index_is_refused_with_the_statement(haulage, graph, people):
    graph.define("CREATE EDGE knows (since int)")
    message = refusal(haulage.run(job(KNOWS, mode="mirror")))
    assert "CREATE EDGE INDEX IF NOT EXISTS `knows_keys` ON `knows`();" in message
    assert not graph.front.sent("INSERT")


def test_children_of_deletes_the_edges_that_a_row_no_longer_yields(haulage, graph, people):
    loading = job({**KNOWS, "children_of": ["_src"]})
    assert haulage.run(loading).code == 0
    people.run("UPDATE t SET friend = 3 WHERE id = 1")
    assert haulage.run(loading).report["deleted"] == 1
    assert graph.walks("knows", [1, 2, 3], "REVERSELY") == [(1, 3), (2, 3), (3, 1)]
