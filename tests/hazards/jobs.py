"""Jobs from one table `t` to another, what their reports say, and how the two tables compare."""

import re

from tests.support.servers import ON_MARIADB

EXACT_COLLATION = "utf8mb4_nopad_bin" if ON_MARIADB else "utf8mb4_0900_bin"


def job(source, target, reading=None, writing=None, **settings):
    return {
        "source": {"conn": source.conn, **({} if "query" in (reading or {}) else {"table": "t"})}
        | (reading or {}),
        "target": {"conn": target.conn, "table": "t", **(writing or {})},
        **settings,
    }


def is_sqlite(database):
    return database.settings["conn_type"] == "sqlite"


def fill(database, columns, rows=(), options=""):
    if not is_sqlite(database):
        database.run("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'")
    database.run(f"CREATE TABLE t ({columns}) {options}")
    add(database, rows)


def add(database, rows):
    if rows := list(rows):
        marks = ", ".join(["?" if is_sqlite(database) else "%s"] * len(rows[0]))
        database.many(f"INSERT INTO t VALUES ({marks})", rows)


def counts(outcome, code=0):
    """The counts that are not zero."""
    assert outcome.code == code, outcome.output
    names = ("inserted", "updated", "unchanged", "deleted", "rejected")
    return {name: outcome.report[name] for name in names if outcome.report[name]}


def rejects(outcome):
    """{key: "field reason"}."""
    assert outcome.code == 1, outcome.output
    found = outcome.report["tables"][0]["rejects"]
    return {key: f"{reject['field']} {reject['reason']}" for reject in found for key in reject["keys"]}


def differences(outcome):
    """{key: "field reason"}."""
    found = outcome.report["tables"][0]["differences"]
    return {key: f"{each['field']} {each['reason']}".strip() for each in found for key in each["keys"]}


def refusal(outcome):
    assert outcome.code == 2, outcome.output
    return outcome.output


def rows(database, columns="*"):
    return database.rows(f"SELECT {columns} FROM t ORDER BY 1")


def bits(database):
    """A MySQL table's rows, each value as bytes that tell it from any other."""
    database.run("SET time_zone = '+00:00'")
    values = []
    for name, type_sql, *_ in database.rows("SHOW COLUMNS FROM t"):
        quoted = "`" + name.replace("`", "``") + "`"
        values.append(f"CAST({quoted}{' * 1e0' * type_sql.startswith(('float', 'double'))} AS BINARY)")
    return sorted(database.rows(f"SELECT {', '.join(values)} FROM t"), key=repr)


def definition(database):
    """The lines of a MySQL table's CREATE TABLE, without its counter."""
    create = database.rows("SHOW CREATE TABLE t")[0][1]
    # MySQL repeats the character set of a column that was given its collation by name.
    return sorted(
        re.sub(r"CHARACTER SET \w+ (?=COLLATE)|AUTO_INCREMENT=\d+|,$", "", line)
        for line in create.split("\n")
    )


def copied(haulage, source, target, **settings):
    """Copies the table, and proves that a second run finds nothing to do. Returns the first report."""
    first = haulage.run(job(source, target, **settings))
    assert first.code == 0, first.output
    total = first.report["source_rows"]
    assert counts(haulage.run(job(source, target, **settings))) == ({"unchanged": total} if total else {})
    return first.report
