"""What every SQL store does as a source."""

import pytest

from tests.contract.stores import STORES, Sql
from tests.support.outcomes import counts, refusal
from tests.support.tables import fill


@pytest.fixture(params=[name for name, entry in STORES.items() if entry is Sql])
def source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def job(source, sqlite2):
    return {"source": {"conn": source.conn, "table": "t"}, "target": {"conn": sqlite2.conn, "table": "t"}}


@pytest.mark.parametrize("key", ["id", "name", "price", "name, id"])
def test_pages_cover_every_row_once(haulage, source, job, key):
    columns = f"id INTEGER, name VARCHAR(20), price DECIMAL(9,0), PRIMARY KEY ({key})"
    fill(source, columns, [(n, f"n{n}", n) for n in range(120)])
    job |= {"partitions": 3, "batch_rows": 7}
    assert counts(haulage.run(job)) == {"inserted": 120}
    # In the first run, `validate` would have made up for rows that paging skipped.
    assert counts(haulage.run(job)) == {"unchanged": 120}


def test_a_misspelt_table_is_named(haulage, source, job):
    source.run("CREATE TABLE tt (id INTEGER PRIMARY KEY)")
    assert "Did you mean `tt`?" in refusal(haulage.run(job))


def test_a_table_is_not_copied_onto_itself(haulage, source, job):
    fill(source, "id INTEGER PRIMARY KEY")
    assert "the same table" in refusal(haulage.run(job | {"target": job["source"]}))


def test_a_lookup_needs_an_index(haulage, source, job):
    fill(source, "id INTEGER PRIMARY KEY, parent INTEGER")
    lookups = {"children": {"table": "t", "match": {"id": "parent"}, "many": True}}
    assert "has no index on parent" in refusal(haulage.run(job | {"lookups": lookups}))
