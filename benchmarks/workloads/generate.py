"""Tables that MySQL fills by itself, and a checksum to compare them by."""

from collections.abc import Mapping

from benchmarks.lab import Lab

CHUNK = 100_000


def generate(lab: Lab, table: str, columns: Mapping[str, str], keys: str, rows: int | None = None) -> None:
    """Create a table in the source. `columns` maps a definition to the SQL for its value.

    That SQL sees `n`, which counts from 1, and `r`, a 32-bit number that looks random.
    """
    if "source" not in lab.connections:
        lab.empty_mysql("source")
    rows = rows or lab.rows
    counter = f"WITH RECURSIVE c (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < {min(rows, CHUNK)})"
    inserts = [
        f"INSERT INTO {table} SELECT {', '.join(columns.values())} FROM "
        f"(SELECT i + {done} AS n, CRC32(CONCAT('{table}', i + {done})) AS r FROM counter "
        f"WHERE i <= {rows - done}) AS numbers"
        for done in range(0, rows, CHUNK)
    ]
    lab.sql(
        f"SET cte_max_recursion_depth = {CHUNK}",
        f"CREATE TEMPORARY TABLE counter {counter} SELECT i FROM c",
        f"CREATE TABLE {table} ({', '.join(columns)}, {keys})",
        *inserts,
        f"ANALYZE TABLE {table}",
    )


def checksums(lab: Lab, table: str, where: str = "TRUE") -> tuple[object, object]:
    """Row count and checksum of the source's rows that match `where`, and of all the target's."""
    values = ", ".join(f"IFNULL(CRC32({name}), '-')" for name, *_ in lab.sql(f"DESCRIBE {table}"))
    query = f"SELECT COUNT(*), SUM(CRC32(CONCAT_WS(',', {values}))) FROM {table}"
    return lab.sql(f"{query} WHERE {where}"), lab.sql(query, database="target")
