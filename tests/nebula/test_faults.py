"""Whatever interrupts a batch, every good edge ends up walkable in both directions."""

import os
import signal

import pytest

from haulage.errors import BadRowsError, JobError, TransientError
from haulage.stores.nebula.refusals import refusal
from tests.nebula.jobs import counts, findings, job, rejects, table
from tests.nebula.stand_in.front import HangUp
from tests.nebula.stand_in.graph import reply

LINKS = job({"edge": "link", "select": ["id AS _src", "4 * id AS _dst", "w"]})
EDGES = [(n, 4 * n, 1) for n in range(1, 9)]
NOT_THE_LEADER = "Storage Error: Not the leader of 1. Please retry later."


@pytest.fixture
def links(graph, sqlite):
    graph.define("CREATE EDGE link (w int8)")
    table(sqlite, "id INTEGER, w INTEGER", [(source, w) for source, _, w in EDGES])
    return sqlite


def walks(graph):
    sources, destinations, _ = zip(*EDGES, strict=True)
    return graph.walks("link", sources, "", ", link.w"), graph.walks(
        "link", destinations, "REVERSELY", ", link.w"
    )


def write_half(call):
    """A value out of range fails its partition, which is that of every destination."""
    return call.forward(call.request + b",400->400:(999)")


def leader_change(call):
    write_half(call)
    return reply(code=-1005, message=NOT_THE_LEADER)


def lost_session(call):
    write_half(call)
    call.service.signout(call.session)
    return reply(code=-1002, message="Session not existed!")


def lost_connection(call):
    write_half(call)
    raise HangUp


@pytest.mark.parametrize("fault", [leader_change, lost_session, lost_connection, write_half])
def test_a_half_written_batch_is_completed(haulage, graph, links, fault):
    graph.front.on("INSERT", fault)
    outcome = haulage.run(LINKS)
    assert outcome.code == 0, outcome.output
    assert not graph.front.faults_left
    assert walks(graph) == (EDGES, EDGES)
    assert graph.front.abandoned_sessions() == (fault is lost_session)


def test_a_half_written_update_is_completed(haulage, graph, links):
    assert haulage.run(LINKS).code == 0
    links.run("UPDATE t SET w = 2")
    graph.front.on("INSERT", leader_change)
    assert haulage.run(LINKS).code == 0
    assert walks(graph) == ([(source, destination, 2) for source, destination, _ in EDGES],) * 2


def test_a_row_that_only_the_server_refuses_is_rejected_alone(haulage, graph, links):
    def refusing(call):
        graph.front.on("3->12:", refusing)
        return call.forward(call.request.replace(b"3->12:(1)", b"3->12:(999)"))

    graph.front.on("3->12:", refusing)
    assert rejects(haulage.run(LINKS)) == {"3": ("", "was refused by NebulaGraph")}
    good = [edge for edge in EDGES if edge[0] != 3]
    assert walks(graph) == (good, good)


def test_the_run_after_a_crash_repairs_edges_that_look_whole(haulage, graph, links):
    def crash(call):
        write_half(call)
        os.killpg(process.pid, signal.SIGKILL)
        raise HangUp

    graph.front.on("INSERT", crash)
    process = haulage.spawn("run", haulage.job(LINKS), "--workers", 1)
    assert process.wait() == -signal.SIGKILL
    forward, backward = walks(graph)
    assert len(forward) == 6 and not backward

    assert counts(haulage.run(LINKS)) == [(2, 0, 6)]
    assert walks(graph) == (EDGES, EDGES)


def test_a_failed_read_is_not_taken_for_missing_rows(haulage, graph, links):
    assert haulage.run(LINKS).code == 0
    graph.front.on("1->4", lambda call: reply(code=-1011, message="Got partial result"))
    assert counts(haulage.verify(LINKS)) == [(0, 0, 8)]
    assert not graph.front.faults_left


def test_edges_lost_after_their_read_back_are_written_again(haulage, graph, links):
    def losing(call):
        graph.run("DELETE EDGE link 1->4, 2->8")
        return call.forward()

    graph.front.on("SHOW JOBS", losing)
    outcome = haulage.run(LINKS | {"partitions": 2})
    assert outcome.code == 0 and "2 rows were not in the target" in outcome.output
    assert findings(outcome) == [{"rows in the target": 8}]
    assert walks(graph) == (EDGES, EDGES)


def failed_job(code):
    return lambda call: reply([[1, "STATS", "FAILED", "", "", code]])


def test_a_count_waits_until_a_new_spaces_leaders_are_known(haulage, graph, links):
    graph.front.on("SHOW JOB ", failed_job("E_JOB_HAS_NO_TARGET_STORAGE"))
    assert findings(haulage.run(LINKS)) == [{"rows in the target": 8}]


def test_without_the_stores_count_every_key_is_looked_for(haulage, graph, links):
    graph.front.on("SHOW JOB ", failed_job("E_TASK_EXECUTION_FAILED"))
    outcome = haulage.run(LINKS)
    assert counts(outcome) == [(8, 0, 0)] and findings(outcome) == [{}]


def test_a_count_that_began_before_the_writes_is_not_believed(haulage, graph, links):
    [(earlier,)] = graph.run("SUBMIT JOB STATS")
    graph.front.on("SUBMIT JOB STATS", lambda call: reply([[earlier]]))
    outcome = haulage.run(LINKS)
    assert outcome.code == 0, outcome.output
    assert len(graph.front.sent("SUBMIT JOB STATS")) > 1


def test_a_vertex_that_another_writer_inserts_first_keeps_its_other_properties(haulage, graph, sqlite):
    def racing(call):
        graph.run('INSERT VERTEX v(w, note) VALUES 1:(0, "theirs")')
        return call.forward()

    graph.define("CREATE TAG v (w int, note string)")
    table(sqlite, "id INTEGER, w INTEGER", [(1, 5)])
    graph.front.on("INSERT", racing)
    assert haulage.run(job({"tag": "v", "select": ["id AS _vid", "w"]})).code == 0
    assert graph.rows("FETCH PROP ON v 1 YIELD v.w, v.note") == [(5, "theirs")]


@pytest.mark.parametrize(
    ("code", "text", "kind"),
    [
        (-1005, "Storage Error: RPC failure, probably timeout.", TransientError),
        (-1005, "LeaderChanged: Leader changed!", TransientError),
        (-1005, "Storage Error: Part 3 raft buffer is full. Please retry later.", TransientError),
        (-1005, "Storage Error: More than one request trying to add/update/delete one edge", TransientError),
        (-1005, "Used memory hits the high watermark(0.800000) of total system memory.", TransientError),
        (-1005, "Storage Error: Tag prop not found.", TransientError),
        (-1009, "SemanticError: No schema found for `t'", TransientError),
        (-1009, "SemanticError: Unknown column `n' in schema", TransientError),
        (-1005, 'Wrong value type: date("Please retry later")', BadRowsError),
        (-1009, "SemanticError: The non-nullable property `req' could not be NULL.", BadRowsError),
        (-1005, "Storage Error: Write wal failed. Probably disk is almost full.", JobError),
        (-1004, "SyntaxError: syntax error near `leader'", JobError),
        (-1004, "SyntaxError: Query is too large (2048 > 1024).", JobError),
    ],
)
def test_errors_are_sorted_by_what_helps(code, text, kind):
    assert isinstance(refusal("graph", code, text), kind)
