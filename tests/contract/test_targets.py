"""What every target store does, as a job sees it and as the engine does."""

import polars as pl
import pytest

from haulage.data.keys import Span
from haulage.engine.validation import validate
from haulage.stores.protocol import Difference
from tests.support.outcomes import counts, differences, rejects
from tests.support.steps import planned, work
from tests.support.tables import fill

NAMES = ["Ann", "", "NULL", None, 'it\'s "so" \\N\t\r\n', "😀 名", " padded ", "$set"]
PEOPLE = {n: (NAMES[n % len(NAMES)], [None, -(2**63), 2**63 - 1, n][n % 4]) for n in range(1, 61)}


@pytest.fixture
def source(sqlite2):
    fill(
        sqlite2, "id INTEGER PRIMARY KEY, name TEXT, age INTEGER", [(n, *rest) for n, rest in PEOPLE.items()]
    )
    return sqlite2


@pytest.fixture
def job(source, store):
    return lambda writing=None, **settings: {
        "source": {"conn": source.conn, "table": "t"},
        "target": store.target | (writing or {}),
        **settings,
    }


def test_a_first_run_creates_the_target_and_a_second_changes_nothing(haulage, store, job):
    assert counts(haulage.run(job(partitions=3, batch_rows=7))) == {"inserted": 60}
    assert store.people() == PEOPLE
    assert counts(haulage.run(job())) == {"unchanged": 60}
    assert haulage.verify(job()).code == 0


def test_check_dry_run_and_verify_write_nothing(haulage, job):
    assert haulage.check(job()).code == 0
    assert counts(haulage.run(job(), "--dry-run")) == {"inserted": 60}
    assert counts(haulage.verify(job()), code=1) == {"inserted": 60}
    assert counts(haulage.run(job())) == {"inserted": 60}


def test_verify_finds_what_differs_and_the_next_run_repairs_it(haulage, store, job):
    haulage.run(job())
    store.remove(5)
    store.put(11, "NULL", 11)
    assert differences(haulage.verify(job())) == {"5": "is missing from the target", "11": "name differs"}
    assert counts(haulage.run(job())) == {"inserted": 1, "updated": 1, "unchanged": 58}
    assert store.people() == PEOPLE


def test_other_rows_and_other_fields_are_left_alone(haulage, source, store, job):
    haulage.run(job())
    store.put(100, "Other", 1)
    store.put(7, "Old", 1)
    store.annotate(7, "mine")
    source.run("UPDATE t SET name = NULL WHERE id = 7")
    assert counts(haulage.run(job())) == {"updated": 1, "unchanged": 59}
    assert store.people() == PEOPLE | {7: (None, 7), 100: ("Other", 1)}
    assert store.note(7) == "mine"


def test_a_mirror_deletes_what_the_source_lacks_at_either_end(haulage, source, store, job):
    haulage.run(job(mode="mirror"))
    source.run("DELETE FROM t WHERE id IN (1, 30, 60)")
    assert counts(haulage.run(job(mode="mirror", partitions=2))) == {"unchanged": 57, "deleted": 3}
    assert set(store.people()) == set(PEOPLE) - {1, 30, 60}

    source.run("DELETE FROM t")
    assert counts(haulage.run(job(mode="mirror")), code=1) == {}
    assert len(store.people()) == 57


def test_a_bad_row_is_set_aside_and_its_old_copy_stays(haulage, source, store, job):
    haulage.run(job(mode="mirror"))
    source.run("UPDATE t SET name = 'New', age = iif(id = 3, 'three', 0) WHERE id IN (3, 4)")
    assert list(rejects(haulage.run(job(mode="mirror")))) == ["3"]
    assert store.people() == PEOPLE | {4: ("New", 0)}


def test_an_id_range_touches_nothing_outside_it(haulage, store, job):
    assert counts(haulage.run(job(), "--from-id", 10, "--to-id", 19)) == {"inserted": 10}
    assert set(store.people()) == set(range(10, 20))


def test_merge_rules_respect_what_the_target_holds(haulage, store, job):
    haulage.run(job())
    store.put(7, "Kept", 1)
    store.put(11, "Kept", 99)
    merging = job({"merge": {"name": "keep", "age": "max"}})
    assert counts(haulage.run(merging)) == {"updated": 1, "unchanged": 59}
    assert store.people() == PEOPLE | {7: ("Kept", 7), 11: ("Kept", 99)}


def test_rows_that_share_a_key_are_staged_and_the_last_wins(haulage, store, job):
    select = store.target["select"].replace("id AS", "id % 4 AS")
    assert counts(haulage.run(job({"select": select, "duplicates": "last"}, partitions=2))) == {"inserted": 4}
    assert store.people() == {n % 4: PEOPLE[n] for n in range(57, 61)}


def test_a_row_lost_before_validate_is_repaired(haulage, store, job):
    run = planned(haulage, job(partitions=2))
    receipts = work(run)
    store.remove(40)
    assert validate(run, receipts).reconciled
    assert store.people() == PEOPLE


def test_the_methods_that_the_engine_calls_agree_with_each_other(haulage, store, job):
    run = planned(haulage, job(mode="mirror"))
    with run.connected():
        move = run.move(0)
        (leg,) = move.legs
        target, key = leg.target, leg.key[0]
        rows = target.encode(leg.projection.apply(next(move.source.read(Span(), 10)).batch)).frame
        assert target.exists() and target.absent(rows).equals(rows)

        assert target.write(target.pending(rows[:6])).is_empty()
        store.put(2, "Other", 2)
        difference = target.compare(rows)
        assert difference.missing[key].to_list() == [7, 8, 9, 10]
        assert difference.changed.select(key, Difference.FIELD).rows() == [(2, "name")]

        # Writing one difference twice is what a retry after a lost answer does.
        for _ in range(2):
            with leg.store.transaction():
                assert target.write(difference).is_empty()
        assert len(target.compare(rows)) == 0 and not target.is_empty()

        target.delete(rows[:3][leg.key])
        assert target.absent(rows)[key].to_list() == [1, 2, 3]
        assert sorted(pl.concat(target.keys())[key]) == list(range(4, 11))
        assert target.count() in (7, None)
