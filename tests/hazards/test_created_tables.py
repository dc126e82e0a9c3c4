"""A table that Haulage creates in MySQL keeps the source's definition, as far as it still applies."""

import pytest

from tests.hazards.jobs import bits, copied, definition, job, rows
from tests.support.outcomes import counts
from tests.support.servers import ON_MARIADB
from tests.support.steps import planned, work
from tests.support.tables import fill

ONLY_IN_MYSQL = """,
    KEY by_formula ((a + 1)), KEY by_element ((CAST(j->'$.n' AS UNSIGNED ARRAY))), KEY unused (a) INVISIBLE"""
ELABORATE = rf"""
    id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY COMMENT 'it''s `the`\nkey',
    a INT NOT NULL DEFAULT -1,
    hidden INT INVISIBLE DEFAULT 4,
    s VARCHAR(200) DEFAULT 'x,\n''y' COMMENT 'CHECK (json_valid(`s`))',
    exact VARCHAR(9) COLLATE utf8mb4_bin,
    raw VARBINARY(4) DEFAULT 'ab',
    flags BIT(3) DEFAULT b'101',
    body TEXT,
    j JSON,
    next INT DEFAULT (a + 1),
    made DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
    virtual_s VARCHAR(210) AS (CONCAT(s, '''')) VIRTUAL,
    stored_a BIGINT AS (a * 2) STORED,
    place POINT NOT NULL,
    UNIQUE KEY by_start (s(10), a DESC), KEY by_virtual (virtual_s), KEY by_body (body(20)) COMMENT 'start',
    FULLTEXT KEY words (body), FULLTEXT KEY more_words (s), SPATIAL KEY near (place), CHECK (a <> 99)
    {"" if ON_MARIADB else ONLY_IN_MYSQL}
"""


def fill_elaborate(database, options=""):
    fill(database, ELABORATE, options=options)
    database.run("SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'")
    given = (f"""({n}, {n}, {n}, 'é{n}', '{{"n": [{n}]}}', POINT({n}, 1))""" for n in range(60))
    database.run(f"INSERT INTO t (id, a, hidden, body, j, place) VALUES {', '.join(given)}")


@pytest.mark.parametrize("options", ["COMMENT='a ''b'''", "CHARSET=latin1", "COLLATE=utf8mb4_unicode_ci"])
def test_the_twin_has_the_same_definition(haulage, mysql, mysql2, options):
    fill_elaborate(mysql, options)
    copied(haulage, mysql, mysql2)
    assert definition(mysql2) == definition(mysql)
    mysql.run("UPDATE t SET a = a + 100, hidden = NULL, place = POINT(2, 2)")
    assert copied(haulage, mysql, mysql2)["updated"] == 60
    assert bits(mysql2) == bits(mysql)


def test_some_columns_keep_their_types_and_defaults_but_no_formula(haulage, mysql, mysql2):
    fill_elaborate(mysql)
    copied(haulage, mysql, mysql2, writing={"select": "id, s AS text, next, stored_a, made"})
    assert rows(mysql2) == rows(mysql, "id, s, next, stored_a, made")
    assert {row[0]: row[4] for row in mysql2.rows("SHOW COLUMNS FROM t")}["text"] == "x,\n'y"


def test_a_column_may_be_repeated_under_another_name(haulage, mysql, mysql2):
    fill_elaborate(mysql)
    copied(haulage, mysql, mysql2, writing={"select": "*, id AS old_id, stored_a AS again"})
    assert rows(mysql2, "old_id, again") == rows(mysql, "id, stored_a")


def test_an_added_column_keeps_its_own_character_set(haulage, mysql, mysql2):
    fill(mysql, "id INT PRIMARY KEY, v VARCHAR(3)", [(1, "😀")])
    fill(mysql2, "id INT PRIMARY KEY", [(1,)], "CHARSET=latin1")
    copied(haulage, mysql, mysql2, writing={"add_columns": True})
    assert rows(mysql2) == [(1, "😀")]


def test_a_primary_key_on_a_prefix_is_kept(haulage, mysql, mysql2):
    fill(mysql, "k TEXT, v INT, PRIMARY KEY (k(3))", [(start + "x" * 5000, 1) for start in "cab"])
    copied(haulage, mysql, mysql2, batch_rows=2)
    assert definition(mysql2) == definition(mysql)
    assert rows(mysql2) == rows(mysql)


def test_a_partitioned_source_is_copied_whole(haulage, mysql, mysql2):
    given = [(n, n % 7) for n in range(70)]
    fill(
        mysql,
        "id INT, day INT, PRIMARY KEY (id, day)",
        given,
        "COMMENT='c' PARTITION BY HASH (day) PARTITIONS 3",
    )
    copied(haulage, mysql, mysql2, partitions=2, batch_rows=20)
    assert rows(mysql2) == given


def test_the_next_run_builds_the_indexes_that_a_killed_one_left_out(haulage, mysql, mysql2, monkeypatch):
    monkeypatch.setattr("haulage.stores.mysql.target._BUFFER_SHARE", 10_000)
    fill(mysql, "id INT AUTO_INCREMENT PRIMARY KEY, v INT, KEY by_v (v)", [(1, 1)], "COMMENT='mine'")
    for _ in range(12):
        mysql.run("INSERT INTO t (v) SELECT id FROM t")
    mysql.run("ALTER TABLE t AUTO_INCREMENT = 9000000")
    run = planned(haulage, job(mysql, mysql2))
    work(run)
    assert definition(mysql2) != definition(mysql)

    assert counts(haulage.run(job(mysql, mysql2))) == {"unchanged": 2**12}
    assert definition(mysql2) == definition(mysql)
    mysql2.run("INSERT INTO t (v) VALUES (0)")
    assert mysql2.rows("SELECT MAX(id) FROM t")[0][0] >= 9_000_000


def test_members_and_defaults_outside_ascii_are_kept(haulage, mysql, mysql2):
    columns = "e ENUM('é', '名'), b BINARY(2) DEFAULT x'ff00', s VARCHAR(3) DEFAULT 'é'"
    fill(mysql, f"id INT PRIMARY KEY, {columns}", [(1, "é", b"ab", "x"), (2, "名", None, None)])
    copied(haulage, mysql, mysql2)
    for database in (mysql, mysql2):
        database.run("INSERT INTO t (id) VALUES (3)")
    assert rows(mysql2) == rows(mysql)


def test_an_emoji_in_an_enum_arrives_in_a_table_that_was_created_by_hand(haulage, mysql, mysql2):
    for database, given in ((mysql, [(1, "😀"), (2, "🙂")]), (mysql2, [(1, "🙂")])):
        fill(database, "id INT PRIMARY KEY, e ENUM('😀', '🙂') COLLATE utf8mb4_bin", given)
    copied(haulage, mysql, mysql2)
    assert rows(mysql2) == rows(mysql)


def test_a_key_that_the_server_made_invisible_is_copied(haulage, mysql, mysql2):
    fill(mysql, "my_row_id BIGINT UNSIGNED AUTO_INCREMENT INVISIBLE PRIMARY KEY, v INT", [(5,), (5,)])
    copied(haulage, mysql, mysql2)
    assert bits(mysql2) == bits(mysql)


def test_a_table_of_many_columns(haulage, mysql, mysql2, sqlite):
    columns = ", ".join(f"c{at} {['INT', 'VARCHAR(3)'][at % 2]}" for at in range(600))
    fill(mysql, f"id INT PRIMARY KEY, {columns}", [(n, *[n] * 600) for n in range(3)])
    for _ in range(2):
        for target in (mysql2, sqlite):
            assert haulage.run(job(mysql, target)).code == 0
            assert rows(target) == rows(mysql)
        mysql.run("UPDATE t SET c599 = 'new'")
