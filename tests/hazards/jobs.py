"""Jobs from one table `t` to another, and how the two tables compare."""

import re

from tests.support.outcomes import counts
from tests.support.servers import ON_MARIADB

EXACT_COLLATION = "utf8mb4_nopad_bin" if ON_MARIADB else "utf8mb4_0900_bin"


def job(source, target, reading=None, writing=None, **settings):
    return {
        "source": {"conn": source.conn, **({} if "query" in (reading or {}) else {"table": "t"})}
        | (reading or {}),
        "target": {"conn": target.conn, "table": "t", **(writing or {})},
        **settings,
    }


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
