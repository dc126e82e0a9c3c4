import pytest

from tests.engine.conftest import counts, refused


def job(function, **target):
    return {
        "source": {"conn": "sqlite", "table": "t"},
        "transform": f"tests.engine.transforms:{function}",
        "target": {"conn": "sqlite2", "table": "t", **target},
    }


@pytest.fixture(autouse=True)
def table(sqlite, sqlite2):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER)")
    sqlite.many("INSERT INTO t VALUES (?, ?)", [(i, i % 300) for i in range(1, 501)])


def test_a_row_that_makes_it_raise_is_rejected_with_the_place_in_the_code(haulage):
    outcome = haulage.run(job("divide"))
    assert (outcome.code, outcome.report["inserted"]) == (1, 499)
    (reject,) = outcome.report["tables"][0]["rejects"]
    assert reject["keys"] == ["300"]
    assert reject["reason"].startswith("the transform raised ZeroDivisionError at transforms.py, line ")


def test_one_that_raises_for_every_row_is_a_wrong_job(haulage, sqlite):
    sqlite.run("UPDATE t SET n = 0")
    assert refused(haulage.run(job("divide")), "Every row", "ZeroDivisionError")


def test_the_key_must_stay(haulage, sqlite2):
    assert refused(haulage.run(job("renumber")), "1001, which is outside its batch")
    assert refused(haulage.run(job("drop_key")), "must keep the source key id")
    assert refused(haulage.run(job("nothing")), "cannot be loaded")
    assert counts(haulage.run(job("drop_key", key="n", duplicates="last")), "inserted") == (300,)


def test_identical_results_collapse_and_conflicting_ones_reject_their_row(haulage, sqlite2):
    outcome = haulage.run(job("twice"))
    assert (outcome.report["inserted"], outcome.report["merged"], outcome.report["rejected"]) == (498, 498, 2)
    assert sqlite2.rows("SELECT id FROM t WHERE id IN (2, 302)") == []


def test_one_that_builds_its_frame_from_rows_also_runs_when_there_are_none(haulage):
    nothing = job("row_by_row") | {"source": {"conn": "sqlite", "table": "t", "where": "n < 0"}}
    assert counts(haulage.run(nothing), "source_rows") == (0,)
    assert counts(haulage.run(job("row_by_row")), "inserted") == (500,)
