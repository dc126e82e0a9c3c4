"""MySQL alters, skips and replaces rows without an error. Haulage lets none of it pass."""

import pytest

from tests.hazards.jobs import bits, copied, job, rows
from tests.support.outcomes import refusal, rejects
from tests.support.tables import fill

BOTH_WAYS_IN = pytest.mark.parametrize("size", [20, 80], ids=["INSERT", "LOAD DATA"])

GOOD = ("ab", 1, 1, "1.50", "a", "2024-01-31 00:00:00", "x", b"ab", 0.5)
BAD = ("abcd", 128, None, "1.005", "c", "1960-01-01 00:00:00", "x ", b"a", 0.1)
WIDE = "a TEXT, b INT, c INT, d DECIMAL(9,3), e TEXT, f DATETIME, g TEXT, h BLOB, i DOUBLE"
NARROW = (
    "a VARCHAR(3), b TINYINT, c INT NOT NULL, d DECIMAL(4,2), e ENUM('a', 'b'), f TIMESTAMP NULL, "
    "g CHAR(3), h BINARY(2), i FLOAT"
)


@BOTH_WAYS_IN
@pytest.mark.parametrize("held", [False, True], ids=["insert", "update"])
def test_a_value_that_does_not_fit_is_rejected_and_leaves_no_altered_copy(haulage, mysql, mysql2, size, held):
    good = [(n, *GOOD) for n in range(size)]
    bad = [(n, *GOOD[:n], value, *GOOD[n + 1 :]) for n, value in enumerate(BAD)]
    fill(mysql, f"id INT PRIMARY KEY, {WIDE}", bad + good[len(bad) :])
    fill(mysql2, f"id INT PRIMARY KEY, {NARROW}", good[: len(bad)] if held else [])
    before = rows(mysql2)
    found = rejects(haulage.run(job(mysql, mysql2)))
    assert {key: reason[0] for key, reason in found.items()} == {str(n): f for n, f in enumerate("abcdefghi")}
    assert rows(mysql2)[: len(before)] == before
    assert rows(mysql2, "id")[len(before) :] == [(n,) for n in range(len(bad), size)]


@BOTH_WAYS_IN
def test_a_clash_on_another_unique_index_leaves_the_other_row_alone(haulage, mysql, mysql2, size):
    fill(mysql, "id INT PRIMARY KEY, mail VARCHAR(9), n INT", [(n, f"m{n}", n) for n in range(size)])
    others = [(1, "old", -1), (900, "m0", -2), (901, "m1", -3), (902, "x", 5)]
    fill(mysql2, "id INT PRIMARY KEY, mail VARCHAR(9), n INT, UNIQUE by_mail (mail), UNIQUE by_n (n)", others)
    found = rejects(haulage.run(job(mysql, mysql2)))
    assert {key: reason.split()[-1] for key, reason in found.items()} == {
        "0": "by_mail",
        "1": "by_mail",
        "5": "by_n",
    }
    assert set(others) <= set(rows(mysql2)) and len(rows(mysql2)) == size + 1


@BOTH_WAYS_IN
def test_checks_foreign_keys_triggers_and_partitions_reject_only_their_rows(haulage, mysql, mysql2, size):
    fill(mysql, "id INT PRIMARY KEY, v INT", [(n, n if n < 3 else 9) for n in range(size)])
    mysql2.run("CREATE TABLE parent (v INT PRIMARY KEY) SELECT 1 AS v UNION SELECT 2 UNION SELECT 9")
    fill(mysql2, "id INT PRIMARY KEY, v INT CHECK (v <> 1), FOREIGN KEY (v) REFERENCES parent (v)")
    refuse = "IF NEW.v = 2 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not two'; END IF"
    mysql2.run(f"CREATE TRIGGER picky BEFORE INSERT ON t FOR EACH ROW {refuse}")
    assert set(rejects(haulage.run(job(mysql, mysql2)))) == {"0", "1", "2"}
    assert rows(mysql2) == rows(mysql)[3:]

    mysql2.run("DROP TABLE t")
    options = f"PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN ({size - 2}))"
    fill(mysql2, "id INT PRIMARY KEY, v INT", options=options)
    found = rejects(haulage.run(job(mysql, mysql2)))
    assert len(found) == 2 and len(set(found.values())) == 1
    assert rows(mysql2) == rows(mysql)[:-2]


def test_an_update_leaves_children_and_unnamed_columns_alone(haulage, mysql, mysql2):
    fill(mysql, "id INT PRIMARY KEY, v INT", [(1, 2)])
    fill(mysql2, "id INT PRIMARY KEY, v INT, own TEXT", [(1, 1, "mine")])
    mysql2.run("CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)")
    mysql2.run("INSERT INTO child VALUES (1)")
    assert copied(haulage, mysql, mysql2)["updated"] == 1
    assert rows(mysql2) == [(1, 2, "mine")]
    assert mysql2.rows("SELECT * FROM child") == [(1,)]


@pytest.mark.parametrize("index", ["", ", KEY (id)", ", UNIQUE (id, v)"])
def test_a_target_without_a_unique_key_is_refused_with_a_statement_that_works(haulage, mysql, mysql2, index):
    fill(mysql, "id INT PRIMARY KEY, v INT", [(1, 2)])
    fill(mysql2, f"id INT, v INT{index}")
    statement = refusal(haulage.run(job(mysql, mysql2))).partition("Run: ")[2].partition(";")[0]
    assert rows(mysql2) == []
    mysql2.run(statement)
    assert copied(haulage, mysql, mysql2)["inserted"] == 1


def test_a_target_that_cannot_roll_back_is_refused(haulage, mysql, mysql2):
    fill(mysql, "id INT PRIMARY KEY", [(1,)], "ENGINE=MyISAM")
    fill(mysql2, "id INT PRIMARY KEY", options="ENGINE=MyISAM")
    assert "ENGINE=InnoDB" in refusal(haulage.run(job(mysql, mysql2)))


@BOTH_WAYS_IN
def test_generated_columns_are_compared_and_not_written(haulage, mysql, mysql2, size):
    fill(mysql, "id INT PRIMARY KEY, v INT, twice INT", [(n, n, 2 * n + (n == 3)) for n in range(size)])
    fill(mysql2, "id INT PRIMARY KEY, v INT, twice INT AS (2 * v)")
    assert rejects(haulage.run(job(mysql, mysql2))) == {
        "3": "twice would be stored as another value by the target"
    }
    assert len(rows(mysql2)) == size - 1


def test_a_value_that_a_trigger_alters_is_reported(haulage, mysql, mysql2):
    fill(mysql, "id INT PRIMARY KEY, v TEXT", [(1, "A"), (2, "b"), (3, "c")])
    fill(mysql2, "id INT PRIMARY KEY, v TEXT", [(3, "OLD")])
    for event in ("INSERT", "UPDATE"):
        mysql2.run(f"CREATE TRIGGER on_{event} BEFORE {event} ON t FOR EACH ROW SET NEW.v = UPPER(NEW.v)")
    assert set(rejects(haulage.run(job(mysql, mysql2)))) == {"2", "3"}
    assert rows(mysql2) == [(1, "A"), (3, "OLD")]


def test_on_update_current_timestamp_does_not_replace_the_sources_value(haulage, mysql, mysql2):
    stamp = "at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"
    fill(mysql, f"id INT PRIMARY KEY, v INT, {stamp}", [(1, 1, "2020-01-01 00:00:00")])
    copied(haulage, mysql, mysql2)
    mysql.run("UPDATE t SET v = 2, at = at")
    assert copied(haulage, mysql, mysql2)["updated"] == 1
    assert bits(mysql2) == bits(mysql)
