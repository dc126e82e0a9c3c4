"""MySQL and MariaDB differ in collations, JSON and the words of a definition."""

import pytest

from devtools.servers.mariadb import MariaDB
from devtools.servers.mysql import MySQL
from tests.hazards import every_type
from tests.hazards.jobs import bits, copied, rows
from tests.support.tables import fill

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def servers():
    with MySQL() as mysql, MariaDB() as mariadb:
        yield mysql, mariadb


def test_every_type_goes_to_mariadb_and_back(haulage, new_database, servers):
    home, away, back = (new_database(name, servers[name == "away"]) for name in ("home", "away", "back"))
    every_type.create(home, 60)
    for shift in (0, 1):
        every_type.write(home, 60, shift)
        copied(haulage, home, away)
        copied(haulage, away, back)
        assert bits(back) == bits(home)


@pytest.mark.parametrize("from_mariadb", [False, True])
def test_a_definition_keeps_what_both_understand(haulage, new_database, servers, from_mariadb):
    source, target = (
        new_database("one", servers[from_mariadb]),
        new_database("other", servers[not from_mariadb]),
    )
    own = (
        "u UUID DEFAULT uuid(), body TEXT COLLATE utf8mb4_nopad_bin DEFAULT 'x', "
        "s VARCHAR(9) COLLATE uca1400_ai_ci"
        if from_mariadb
        else "u CHAR(36) DEFAULT (uuid()), body TEXT DEFAULT ('x'), s VARCHAR(9), KEY ((n + 1))"
    )
    shared = "id INT AUTO_INCREMENT PRIMARY KEY, n INT DEFAULT 5, twice INT AS (2 * n), j JSON"
    fill(
        source, f"{shared}, at TIMESTAMP DEFAULT CURRENT_TIMESTAMP, {own}, UNIQUE KEY by_s (s), CHECK (n > 0)"
    )
    source.run("INSERT INTO t (s, j) VALUES ('é', '[1]')")
    copied(haulage, source, target)
    assert rows(target) == rows(source)

    target.run("INSERT INTO t (s) VALUES ('new')")
    assert target.rows("SELECT id, n, at IS NULL FROM t FORCE INDEX (by_s) WHERE s = 'NEW'") == [(2, 5, 0)]


@pytest.mark.parametrize("to_mariadb", [False, True])
def test_mariadbs_own_kinds_of_table_and_key(haulage, new_database, servers, to_mariadb):
    source, target = new_database("one", servers[True]), new_database("other", servers[to_mariadb])
    columns = "id UUID PRIMARY KEY, address INET6, body TEXT COMPRESSED"
    given = [(f"0000000{9 - n}-0000-1000-8000-00000000000{n}", f"::{n + 1}", "old") for n in range(6)]
    fill(source, columns, given, "WITH SYSTEM VERSIONING")
    for text in ("old", "new"):
        source.run(f"UPDATE t SET body = '{text}'")
        copied(haulage, source, target, partitions=2, batch_rows=2)
        assert set(rows(target)) == set(rows(source))
