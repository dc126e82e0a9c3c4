"""Upsert any MySQL table into an existing one. Arguments: the table, and the first column of its key."""

import sys
from contextlib import suppress
from functools import partial

import MySQLdb
from MySQLdb.constants import FIELD_TYPE

from benchmarks.scripts.parallel import connect, in_parallel, stream

AS_TEXT = FIELD_TYPE.NEWDECIMAL, FIELD_TYPE.DOUBLE, FIELD_TYPE.DATE, FIELD_TYPE.DATETIME


def copy(table: str, share: str) -> None:
    source, target = connect("source"), connect("target")
    source.converter.update(dict.fromkeys(AS_TEXT, str))
    cursor = target.cursor()
    cursor.max_stmt_length = 4 << 20
    for names, rows in stream(source, f"SELECT * FROM {table} WHERE {share}"):
        places, updates = ", ".join(["%s"] * len(names)), ", ".join(f"{n} = VALUES({n})" for n in names[1:])
        upsert = f"INSERT INTO {table} VALUES ({places}) ON DUPLICATE KEY UPDATE {updates}"
        try:
            cursor.executemany(upsert, rows)
        except MySQLdb.DataError:
            for row in rows:
                with suppress(MySQLdb.DataError):
                    cursor.execute(upsert, row)
        target.commit()


if __name__ == "__main__":
    in_parallel(partial(copy, sys.argv[1]), sys.argv[1], sys.argv[2])
