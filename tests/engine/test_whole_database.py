import re

import pytest

from tests.engine.conftest import counts, refused

JOB = {"source": {"conn": "mysql", "tables": ["*"]}, "target": {"conn": "mysql2"}}
SCHEMA = """
CREATE TABLE teams (id INT AUTO_INCREMENT PRIMARY KEY, lead_id INT,
    name VARCHAR(20) NOT NULL DEFAULT 'it''s' COMMENT 'shown',
    size INT, CONSTRAINT has_size CHECK (size > 0), UNIQUE KEY (name), KEY by_size (size DESC))
    COMMENT 'Who works, together';
CREATE TABLE people (id INT PRIMARY KEY, team_id INT NOT NULL, boss INT, bio TEXT, FULLTEXT KEY (bio),
    CONSTRAINT in_team FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE,
    FOREIGN KEY (boss) REFERENCES people (id)) DEFAULT CHARSET latin1;
ALTER TABLE teams ADD CONSTRAINT led_by FOREIGN KEY (lead_id) REFERENCES people (id);
CREATE TABLE audit_log (id INT PRIMARY KEY);
CREATE VIEW leads AS SELECT lead_id FROM teams;
CREATE TRIGGER noted BEFORE INSERT ON audit_log FOR EACH ROW SET NEW.id = NEW.id;
SET foreign_key_checks = 0;
INSERT INTO teams VALUES (1, 2, 'a', 2), (70, NULL, 'b', 1);
INSERT INTO people VALUES (1, 1, 2, 'é'), (2, 1, NULL, NULL)"""


@pytest.fixture
def company(mysql, mysql2):
    for statement in SCHEMA.split(";"):
        mysql.run(statement)


def by_table(outcome):
    return {table["name"]: table["source_rows"] for table in outcome.report["tables"]}


def definition(database, table):
    return sorted(line.strip(" ,") for line in database.rows(f"SHOW CREATE TABLE {table}")[0][1].splitlines())


def test_every_table_keeps_its_definition_although_foreign_keys_form_a_cycle(
    haulage, planned, company, mysql, mysql2
):
    planned(JOB)  # A run that dies after creating the tables.
    outcome = haulage.run(JOB)
    assert counts(outcome, "inserted") == (4,)
    assert by_table(outcome) == {"audit_log": 0, "people": 2, "teams": 2}
    assert "Not moved: view leads, trigger noted." in outcome.report["notes"]
    assert len(outcome.report["partitions"]) == 1
    for table in by_table(outcome):
        assert definition(mysql2, table) == definition(mysql, table)
    assert haulage.verify(JOB).code == 0


def test_rows_without_a_parent_are_moved_and_reported(haulage, company, mysql):
    mysql.run("INSERT INTO people VALUES (3, 404, NULL, NULL)")
    outcome = haulage.run(JOB)
    assert counts(outcome, "inserted") == (5,)
    findings = outcome.report["tables"][1]["targets"][0]["findings"]
    assert findings == {"rows whose foreign key has no parent: team_id in teams": 1}


def test_patterns_overrides_and_a_new_table(haulage, company, mysql, mysql2):
    job = JOB | {
        "source": {"conn": "mysql", "tables": ["*", "!audit_*"]},
        "overrides": {"teams": {"source": {"where": "id = 1"}, "target": {"table": "groups"}}},
    }
    assert by_table(haulage.run(job)) == {"people": 2, "teams": 1}
    assert any("REFERENCES `groups`" in line for line in definition(mysql2, "people"))
    mysql.run("CREATE TABLE later (id INT PRIMARY KEY) SELECT 1 AS id")
    assert counts(haulage.run(job), "inserted", "unchanged") == (1, 3)
    assert refused(haulage.run(JOB | {"overrides": {"team": {}}}), "Did you mean `teams`")


def test_a_table_that_cannot_be_moved_fails_the_run_and_not_the_others(haulage, company, mysql):
    mysql.run("CREATE TABLE heap (n INT)")
    mysql.run("INSERT INTO heap VALUES (1)")
    outcome = haulage.run(JOB)
    assert (outcome.code, outcome.report["inserted"]) == (1, 4)
    assert re.search(r"heap: .* no primary key\. Set `source.key`", outcome.output)
    assert counts(haulage.run(JOB | {"overrides": {"heap": {"source": {"key": "n"}}}}), "inserted") == (1,)


def test_a_table_that_fails_in_a_shared_task_is_made_up_for_by_validate(planned, company, mysql):
    run = planned(JOB)
    mysql.run("RENAME TABLE people TO away")
    report = run.partition().validate()
    assert (report.reconciled, report.inserted) == (False, 2)
    assert "people" in report.verdict
    mysql.run("RENAME TABLE away TO people")
    report = run.validate()
    assert (report.reconciled, report.inserted) == (True, 4)


@pytest.mark.parametrize("store", ["mongo", "sqlite"])
def test_into_other_stores_with_one_table_staged(haulage, company, request, store):
    request.getfixturevalue(store)
    staged = {"people": {"target": {"select": "team_id, bio", "key": "team_id", "duplicates": "first"}}}
    job = JOB | {"target": {"conn": store}, "overrides": staged}
    assert counts(haulage.run(job), "source_rows", "inserted", "merged") == (4, 3, 1)
    assert haulage.verify(job).code == 0


def test_sqlite_keeps_its_foreign_keys_in_mysql(haulage, sqlite, mysql):
    sqlite.run(
        "CREATE TABLE child (id INTEGER PRIMARY KEY, code TEXT REFERENCES PARENT, "
        "n INT REFERENCES parent (n))"
    )
    sqlite.run("CREATE TABLE parent (code TEXT PRIMARY KEY, n INTEGER UNIQUE)")
    sqlite.run("INSERT INTO parent VALUES ('a', 1)")
    sqlite.run("INSERT INTO child VALUES (1, 'a', 1)")
    assert counts(
        haulage.run({"source": {"conn": "sqlite", "tables": "*"}, "target": {"conn": "mysql"}}), "inserted"
    ) == (2,)
    assert sum("REFERENCES `parent`" in line for line in definition(mysql, "child")) == 2


def test_many_tables_stay_under_the_limit_of_mapped_tasks(haulage, sqlite, sqlite2):
    from haulage.airflow.connections import resolve
    from haulage.engine.planning import make_plan
    from haulage.engine.records import Options
    from haulage.job import parse_job

    for n in range(30):
        sqlite.run(f"CREATE TABLE t{n} (id INTEGER PRIMARY KEY)")
        sqlite.run(f"INSERT INTO t{n} VALUES (1), (2), (3)")
    job = parse_job(
        {"source": {"conn": "sqlite", "tables": "*"}, "target": {"conn": "sqlite2"}, "partitions": 3}, "job"
    )
    plan = make_plan(job, resolve(job), Options(), max_tasks=8)
    assert len(plan.partitions) <= 8
    assert len({piece for task in plan.partitions for piece in task.pieces}) == 90


def test_since_is_taken_where_only_an_override_has_changed_at(haulage, company):
    job = JOB | {"overrides": {"teams": {"source": {"changed_at": "size"}}}}
    assert haulage.check(job, "--since", "2024-01-31").code == 0
