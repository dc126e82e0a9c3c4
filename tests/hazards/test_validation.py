"""Green means equal, whatever happened between the steps of a run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from haulage.engine.validation import validate
from tests.hazards.jobs import copied, job, rows
from tests.support.outcomes import counts, differences
from tests.support.steps import planned, work
from tests.support.tables import add, fill


@pytest.fixture(params=["mysql2", "sqlite"])
def target(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["INT", "VARCHAR(9)"])
def source(request, mysql):
    """With a text key, SQLite's ranges cannot be compared with the source's."""
    fill(mysql, f"id {request.param} PRIMARY KEY, v INT", [(n, n) for n in range(100, 400, 2)])
    return mysql


def test_a_missing_row_is_found_although_a_stray_one_evens_the_counts(haulage, source, target):
    copied(haulage, source, target)
    target.run("UPDATE t SET id = '111' WHERE id = '110'")
    outcome = haulage.verify(job(source, target))
    assert outcome.code == 1
    assert set(differences(outcome)) == {"110", "111"} and "missing" in differences(outcome)["110"]

    assert counts(haulage.run(job(source, target))) == {"inserted": 1, "unchanged": 149}
    assert haulage.verify(job(source, target)).code == 0
    assert haulage.verify(job(source, target, mode="mirror")).code == 1


def test_a_row_deleted_from_the_target_before_validate_is_repaired(haulage, source, target):
    run = planned(haulage, job(source, target, partitions=2))
    receipts = work(run)
    target.run("DELETE FROM t WHERE id = '300'")
    assert validate(run, receipts).reconciled
    assert rows(target) == rows(source)


def test_a_partition_without_a_receipt_is_named_even_if_its_rows_are_there(haulage, source, target):
    run = planned(haulage, job(source, target, partitions=3))
    first, _, third = work(run)
    report = validate(run, [first, third])
    assert not report.reconciled and run.plan.partitions[1].label in report.verdict


def test_receipts_of_another_plan_do_not_count(haulage, source, target):
    receipts = work(planned(haulage, job(source, target)))
    assert not validate(planned(haulage, job(source, target)), receipts).reconciled


def test_two_attempts_of_the_only_partition_at_once(haulage, source, target):
    run = planned(haulage, job(source, target, partitions=1, batch_rows=50))
    with ThreadPoolExecutor(2) as pool:
        attempts = list(pool.map(work, [replace(run), replace(run)]))
    for receipts in attempts:
        report = validate(run, receipts)
        assert report.reconciled and (report.source_rows, report.rejected) == (150, 0)
    assert rows(target) == rows(source)


def test_a_source_that_changes_during_the_run_raises_no_alarm_and_loses_no_row(haulage, source, target):
    run = planned(haulage, job(source, target, partitions=2, batch_rows=25))
    untouched = set(rows(source)[20:-20])
    turns = iter(range(0, 40, 2))

    def change(_):
        n = next(turns)
        add(source, [(101 + n, 0), (399 - n, 0)])
        source.run(f"UPDATE t SET v = -1 WHERE id IN ('{100 + n}', '{398 - n}')")
        source.run(f"DELETE FROM t WHERE id IN ('{138 - n}', '{360 + n}')")

    report = validate(run, work(run, change))
    assert report.reconciled, report.verdict
    assert untouched <= set(rows(target))


def test_null_case_and_spaces_are_compared_exactly(haulage, mysql, target):
    fill(mysql, "id INT PRIMARY KEY, v VARCHAR(9)", enumerate([None, None, "a", "a", "", "é"]))
    caseless = "NOCASE" if target.conn == "sqlite" else "utf8mb4_general_ci"
    fill(
        target,
        f"id INT PRIMARY KEY, v VARCHAR(9) COLLATE {caseless}",
        enumerate([None, "NULL", "A", "a ", None, "e"]),
    )
    assert differences(haulage.verify(job(mysql, target))) == dict.fromkeys("12345", "v differs")
    assert copied(haulage, mysql, target)["updated"] == 5
    assert rows(target) == rows(mysql)


def test_json_is_compared_by_meaning_and_broken_json_as_text(haulage, sqlite, sqlite2):
    fill(sqlite, "id INTEGER PRIMARY KEY, v JSON", enumerate(['{"a":1,"b":2}', "[1]", "[true]", "{x", "{x"]))
    fill(
        sqlite2,
        "id INTEGER PRIMARY KEY, v JSON",
        enumerate(['{"b": 2, "a": 1.0}', '["1"]', "[1]", "{y", "{x"]),
    )
    assert set(differences(haulage.verify(job(sqlite, sqlite2)))) == {"1", "2", "3"}
