"""Random tables arrive equal, as the databases' own drivers see them.

The examples are the same in every run. HAULAGE_TEST_EXAMPLES=500 tries more of them.
"""

import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.properties.columns import types
from tests.support.outcomes import counts, differences
from tests.support.tables import is_sqlite

EXAMPLES = int(os.environ.get("HAULAGE_TEST_EXAMPLES", "8"))
LIMITS = {"mysql2": {}, "sqlite": {}, "mongo": {"digits": 34, "second_digits": 3}}


@dataclass
class Table:
    key: dict
    fields: dict

    @property
    def columns(self):
        return self.key | self.fields

    def create(self, mysql):
        lines = [
            f"{name} {column.sql} {'NOT NULL' if name in self.key else 'NULL'}"
            for name, column in self.columns.items()
        ]
        mysql.run("DROP TABLE IF EXISTS t")
        mysql.run(f"CREATE TABLE t ({', '.join(lines)}, PRIMARY KEY ({', '.join(self.key)}))")

    def values(self, columns):
        return st.tuples(
            *(c.literals if n in self.key else st.just("NULL") | c.literals for n, c in columns.items())
        )

    def plain(self, rows):
        """{key: fields}, each value in one form whichever driver gave it."""
        found = [
            [
                value if value is None else column.plain(value)
                for column, value in zip(self.columns.values(), row, strict=True)
            ]
            for row in rows
        ]
        by_key = {tuple(row[: len(self.key)]): row[len(self.key) :] for row in found}
        assert len(by_key) == len(found)
        return by_key


class SqlCopy:
    place = "table"

    def __init__(self, database, table):
        self.database, self.table = database, table

    def drop(self):
        self.database.run("DROP TABLE IF EXISTS t")

    def read(self):
        columns = self.table.columns.items()
        selected = (
            name if is_sqlite(self.database) else column.selected.format(name) for name, column in columns
        )
        return self.table.plain(self.database.rows(f"SELECT {', '.join(selected)} FROM t"))

    def change(self, position, field, donor):
        """Deletes a row, or sets its field to another row's value or to NULL."""
        key = ", ".join(self.table.key)

        def nth(columns, offset):
            return f"(SELECT * FROM (SELECT {columns} FROM t ORDER BY {key} LIMIT 1 OFFSET {offset}) AS nth)"

        action = f"UPDATE t SET {field} = {nth(field, donor)}" if field else "DELETE FROM t"
        chosen = " AND ".join(f"{name} = {nth(name, position)}" for name in self.table.key)
        self.database.run(f"{action} WHERE {chosen}")


class MongoCopy:
    place = "collection"

    def __init__(self, database, table):
        self.collection, self.table = database.db.t, table

    def drop(self):
        self.collection.drop()

    def read(self):
        def row(document):
            key = document["_id"]
            return [
                *(key.values() if len(self.table.key) > 1 else [key]),
                *(document[name] for name in self.table.fields),
            ]

        return self.table.plain(map(row, self.collection.find()))

    def change(self, position, field, donor):
        documents = [*self.collection.find().sort("_id"), {field: None}]
        chosen = {"_id": documents[position]["_id"]}
        if field:
            self.collection.update_one(chosen, {"$set": {field: documents[donor][field]}})
        else:
            self.collection.delete_one(chosen)


def tables(limits):
    def named(letter, columns):
        return {f"{letter}{at}": column for at, column in enumerate(columns)}

    keys = st.lists(types(**limits).filter(lambda column: column.can_be_key), min_size=1, max_size=3)
    fields = st.lists(types(**limits), min_size=1, max_size=8)
    return st.builds(lambda key, rest: Table(named("k", key), named("f", rest)), keys, fields)


@pytest.mark.timeout(240 + 10 * EXAMPLES)
@pytest.mark.parametrize("into", LIMITS)
@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # Shrinking against real servers takes many minutes.
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_a_random_table_arrives_equal_and_any_change_is_found(
    haulage, mysql, request, monkeypatch, into, data
):
    database = request.getfixturevalue(into)
    table = data.draw(tables(LIMITS[into]), label="table")
    source, copy = SqlCopy(mysql, table), (MongoCopy if into == "mongo" else SqlCopy)(database, table)
    # Small batches take both ways into MySQL.
    monkeypatch.setattr("haulage.stores.mysql.target._LOAD_DATA_FROM", 2)
    table.create(mysql)
    copy.drop()

    def job():
        return {
            "source": {"conn": mysql.conn, "table": "t"},
            "target": {"conn": database.conn, copy.place: "t"},
            "partitions": data.draw(st.integers(1, 4), label="partitions"),
            "batch_rows": data.draw(st.integers(1, 12), label="batch_rows"),
        }

    for row in data.draw(st.lists(table.values(table.columns), min_size=3, max_size=16), label="rows"):
        mysql.run(f"INSERT INTO t VALUES ({', '.join(row)}) ON DUPLICATE KEY UPDATE k0 = k0")
    expected = source.read()
    assert counts(haulage.run(job())) == {"inserted": len(expected)}
    assert copy.read() == expected
    assert counts(haulage.run(job())) == {"unchanged": len(expected)}

    position, donor = data.draw(st.tuples(st.integers(0, len(expected) - 1), st.integers(0, len(expected))))
    copy.change(position, data.draw(st.sampled_from([*table.fields, None]), label="changed field"), donor)
    changed = copy.read() != expected
    verified = haulage.verify(job())
    assert (verified.code, len(differences(verified))) == (changed, changed)

    assigned = zip(table.fields, data.draw(table.values(table.fields), label="new values"), strict=True)
    mysql.run(f"UPDATE t SET {', '.join(map(' = '.join, assigned))} LIMIT {1 + donor}")
    assert "rejected" not in counts(haulage.run(job()))
    assert copy.read() == source.read()
