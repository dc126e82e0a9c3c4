"""The table `t`, from which most tests' jobs read."""


def is_sqlite(database):
    return database.settings["conn_type"] == "sqlite"


def fill(database, columns, rows=(), options=""):
    if database.settings["conn_type"] == "mysql":
        database.run("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'")
    database.run(f"CREATE TABLE t ({columns}) {options}")
    add(database, rows)


def add(database, rows):
    if rows := list(rows):
        marks = ", ".join(["?" if is_sqlite(database) else "%s"] * len(rows[0]))
        database.many(f"INSERT INTO t VALUES ({marks})", rows)
