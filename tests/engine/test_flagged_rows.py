from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engine import transforms
from tests.engine.conftest import counts, refused, rows_read

SCORES = {
    "table": "scores",
    "select": "id AS filing, metric, score",
    "key": ["filing", "metric"],
    "children_of": "filing",
}
HEADERS = {"table": "headers", "select": "id, total"}


def job(scores="mysql", headers="mysql", **settings):
    return {
        "source": {"conn": "mysql", "table": "filings", "where": "pending = 1", "mark_done": {"pending": 0}},
        "lookups": {
            "figures": {
                "table": "figures",
                "match": {"id": "filing"},
                "many": True,
                "columns": ["metric", "amount"],
            }
        },
        "transform": "tests.engine.transforms:scores",
        "targets": [SCORES | {"conn": scores}, HEADERS | {"conn": headers}],
        "batch_rows": 4,
    } | settings


@pytest.fixture
def crm(mysql):
    mysql.run("CREATE TABLE filings (id INT PRIMARY KEY, pending TINYINT NOT NULL, KEY (pending))")
    mysql.run(
        "CREATE TABLE figures (filing INT, metric VARCHAR(9), amount INT, PRIMARY KEY (filing, metric))"
    )
    mysql.many("INSERT INTO filings VALUES (%s, 1)", [(i,) for i in range(10)])
    mysql.many("INSERT INTO figures VALUES (%s, %s, %s)", [(i, m, i) for i in range(10) for m in "ab"])
    return mysql


def flagged(crm):
    return [row for (row,) in crm.rows("SELECT id FROM filings WHERE pending ORDER BY id")]


def test_results_and_flag_land_and_stale_children_go(haulage, crm):
    assert counts(haulage.run(job(partitions=2), "--dry-run"), "inserted") == (30,)
    assert len(flagged(crm)) == 10
    assert counts(haulage.run(job(partitions=2)), "source_rows", "inserted") == (10, 30)
    assert flagged(crm) == []
    assert counts(haulage.run(job()), "source_rows") == (0,)

    crm.run("DELETE FROM figures WHERE (filing, metric) IN ((1, 'a'), (2, 'a'), (2, 'b'), (3, 'a'))")
    crm.run("UPDATE filings SET pending = 1 WHERE id IN (1, 2)")
    assert counts(haulage.run(job()), "source_rows", "deleted", "updated") == (2, 3, 1)
    assert crm.rows("SELECT filing, metric FROM scores WHERE filing IN (1, 2, 3)") == [
        (1, "b"),
        (3, "a"),
        (3, "b"),
    ]
    assert flagged(crm) == []


@pytest.mark.parametrize(
    "obstacle",
    [
        "ALTER TABLE scores MODIFY score TINYINT",
        "ALTER TABLE headers ADD CHECK (total < 500)",
        "CREATE TRIGGER no BEFORE UPDATE ON headers FOR EACH ROW IF NEW.total > 500 THEN SIGNAL SQLSTATE "
        "'45000'; END IF",
    ],
)
def test_one_bad_result_holds_back_all_of_its_own_row_and_no_other(haulage, crm, obstacle):
    haulage.run(job())
    crm.run(obstacle)
    crm.run("UPDATE figures SET metric = 'c', amount = IF(filing = 5, 1000, 50) WHERE metric = 'b'")
    crm.run("UPDATE filings SET pending = 1")
    outcome = haulage.run(job())
    assert (outcome.code, outcome.report["rejected"], flagged(crm)) == (1, 1, [5])
    assert crm.rows("SELECT filing, metric FROM scores WHERE metric = 'b' OR filing = 5") == [
        (5, "a"),
        (5, "b"),
    ]
    assert crm.rows("SELECT id FROM headers WHERE total < 50") == [(5,)]


def test_across_connections_a_header_never_shows_without_its_details(haulage, crm, sqlite, mysql2):
    sqlite.run(
        "CREATE TABLE scores (filing INT, metric TEXT, score INT CHECK (score <> 5), PRIMARY KEY (filing, "
        "metric))"
    )
    assert haulage.run(job("sqlite", "mysql2")).code == 1
    assert flagged(crm) == [5]
    assert mysql2.rows("SELECT COUNT(*), SUM(id = 5) FROM headers") == [(9, 0)]
    assert refused(haulage.run(job("mysql", "mysql2")), "List them after")


def test_a_flag_that_is_set_again_in_mid_batch_stays_set(planned, crm):
    def change():
        with crm.connect() as other:
            other.query("BEGIN")
            other.query("UPDATE figures SET amount = 77 WHERE filing = 1")
            other.query("UPDATE filings SET pending = 1 WHERE id = 1")
            other.query("COMMIT")

    def start_change():
        changes.append(application.submit(change))
        while not changes[0].done() and not crm.rows(
            "SELECT 1 FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'"
        ):
            crm.run("DO SLEEP(0.11)")

    run, changes = planned(job()), []
    with ThreadPoolExecutor(1) as application:
        transforms.on_call.append(start_change)
        run.partition()
        changes[0].result()
    assert run.validate().reconciled
    assert flagged(crm) == [1]


def test_a_few_flagged_rows_among_many_cost_what_they_cost(haulage, crm):
    haulage.run(job())
    crm.many("INSERT INTO filings VALUES (%s, 0)", [(i,) for i in range(10, 60_000)])
    crm.many("INSERT INTO headers VALUES (%s, 0)", [(i,) for i in range(10, 60_000)])
    crm.run("UPDATE filings SET pending = 1 WHERE id % 3000 = 0")
    crm.many("INSERT INTO figures VALUES (%s, 'a', 1)", [(i,) for i in range(3000, 60_000, 3000)])
    before = rows_read(crm)
    assert counts(haulage.run(job(batch_rows=1000)), "source_rows") == (20,)
    assert rows_read(crm) - before < 5000


def test_a_flag_that_does_not_exist_is_refused(haulage, crm):
    assert refused(
        haulage.check(job(source=job()["source"] | {"mark_done": {"pendng": 0}})), "Did you mean `pending`"
    )


def test_verify_says_that_it_passes_over_finished_rows(haulage, crm):
    assert haulage.run(job()).code == 0
    report = haulage.verify(job()).report
    assert report["verdict"].startswith("Nothing was compared")
    assert report["tables"][0]["differences"] == []
