"""Bad rows cost little, and are easy to find afterwards."""

import json
import stat
from pathlib import Path

import pytest

from tests.hazards.jobs import job, rows
from tests.support.outcomes import counts
from tests.support.tables import fill

ROWS = 50_000
BAD = (7, 20_000, 49_999)


def fill_numbers(sqlite, value):
    fill(sqlite, "id INTEGER PRIMARY KEY, v TEXT")
    numbers = f"WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {ROWS})"
    sqlite.run(f"{numbers} INSERT INTO t SELECT id, {value} FROM n")


def statements(mysql):
    return int(mysql.rows("SHOW GLOBAL STATUS LIKE 'Questions'")[0][1])


def picky_target(mysql, column):
    fill(mysql, f"id INT PRIMARY KEY, v {column or 'TEXT'}")
    if not column:
        refuse = "IF NEW.v = 'wrong ' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'No.'; END IF"
        mysql.run(f"CREATE TRIGGER picky BEFORE INSERT ON t FOR EACH ROW {refuse}")


WAYS_TO_FAIL = {
    "too long": ("VARCHAR(5)", 100),
    "skipped": ("TEXT CHECK (v <> 'wrong ')", 150),
    "altered": ("CHAR(9)", 150),
    "an error": (None, 900),
}


@pytest.mark.parametrize("way", WAYS_TO_FAIL)
def test_a_few_bad_rows_cost_a_few_statements(haulage, sqlite, mysql, way):
    column, most = WAYS_TO_FAIL[way]
    fill_numbers(sqlite, f"iif(id IN {BAD}, 'wrong ', 'good')")
    picky_target(mysql, column)
    before = statements(mysql)
    outcome = haulage.run(job(sqlite, mysql, max_rejected=3))
    assert counts(outcome) == {"inserted": ROWS - 3, "rejected": 3}
    assert statements(mysql) - before < most
    assert rows(mysql, "COUNT(*), MAX(v)") == [(ROWS - 3, "good")]


@pytest.mark.parametrize("way", WAYS_TO_FAIL)
def test_a_table_of_bad_rows_fails_fast_with_one_reason(haulage, sqlite, mysql, way):
    fill_numbers(sqlite, "'wrong '")
    picky_target(mysql, WAYS_TO_FAIL[way][0])
    before = statements(mysql)
    outcome = haulage.run(job(sqlite, mysql, batch_rows=10_000))
    assert outcome.code == 1 and statements(mysql) - before < 300
    (problem,) = outcome.report["problems"]
    assert "the rest was not tried" in problem or "Every row that was tried" in problem
    assert rows(mysql) == []


def test_rejected_rows_are_private_json_lines_and_grouped_by_reason(haulage, sqlite, mysql):
    fill(
        sqlite,
        "id INTEGER PRIMARY KEY, v TEXT",
        [(n, ["ok", "secret", None, "secret"][n % 4]) for n in range(40)],
    )
    fill(mysql, "id INT PRIMARY KEY, v VARCHAR(2) NOT NULL")
    outcome = haulage.run(job(sqlite, mysql, partitions=2))
    assert counts(outcome, code=1) == {"inserted": 10, "rejected": 30}
    groups = [(group["rows"], group["reason"]) for group in outcome.report["tables"][0]["rejects"]]
    assert groups == [
        (20, "is longer than 2 characters"),
        (10, "is null, and the target does not allow that"),
    ]

    folder = Path(outcome.report["rejects_folder"])
    files = sorted(folder.iterdir())
    assert folder.is_relative_to(haulage.work_dir)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *files)] == [0o700, 0o600, 0o600]
    text = "".join(path.read_text() for path in files)
    records = [json.loads(line) for line in text.splitlines()]
    assert [(record["key"], record["field"]) for record in records] == [
        ({"id": n}, "v") for n in range(40) if n % 4
    ]
    assert "secret" not in text + outcome.output


@pytest.mark.parametrize(("allowed", "code"), [(1, 1), (2, 0), ("19%", 1), ("20%", 0)])
def test_max_rejected_decides_the_verdict(haulage, sqlite, sqlite2, allowed, code):
    fill(sqlite, "id INTEGER PRIMARY KEY, v INTEGER", [(n, n if n > 1 else "x") for n in range(10)])
    outcome = haulage.run(job(sqlite, sqlite2, max_rejected=allowed))
    assert counts(outcome, code) == {"inserted": 8, "rejected": 2}
