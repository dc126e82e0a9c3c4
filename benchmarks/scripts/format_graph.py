"""Reads `product_brand` and makes it into nGQL, which goes nowhere: with Haulage's code, or row by row."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.scripts.parallel import BATCH, connect, settings
from haulage.tuning import tune_process


def with_haulage(job_file: str) -> int:
    """As a partition does, except that it forgets which brands its earlier batches had."""
    tune_process()
    from haulage.airflow.connections import resolve
    from haulage.engine.planning import make_plan
    from haulage.engine.records import Options
    from haulage.engine.run import Run
    from haulage.job.loader import load_job
    from haulage.stores.nebula.ngql import REQUEST_BYTES, listed
    from haulage.stores.nebula.target import NebulaTarget

    job, size = load_job(Path(job_file)), 0
    connections = resolve(job)
    run = Run(job, connections, make_plan(job, connections, Options(partitions=1), create=False))
    with run.connected():
        move = run.move(0)
        for page in move.source.read(move.plan.spans[0], move.batch_rows):
            for leg in move.legs:
                assert isinstance(leg.target, NebulaTarget)
                rows = leg.target.encode(leg.projection.apply(page.batch)).frame
                rows = rows.unique(leg.key) if leg.presence_only else rows
                size += sum(map(len, listed(leg.target.layout.elements.values(rows, ()), REQUEST_BYTES)))
    return size


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def row_by_row(connection: Any) -> int:
    size = last = 0
    with closing(connection), closing(connection.cursor()) as cursor:
        while cursor.execute(f"SELECT * FROM product_brand WHERE id > {last} ORDER BY id LIMIT {BATCH}"):
            skus, brands, edges = set(), set(), []
            for last, sku_id, brand_id in cursor.fetchall():  # noqa: B007 - the next page starts there
                sku, brand = quoted(f"sku:{sku_id}"), quoted(f"brand:{brand_id}")
                skus.add(f"{sku}:()")
                brands.add(f"{brand}:()")
                edges.append(f"{sku}->{brand}:()")
            size += sum(len(",".join(values).encode()) for values in (skus, brands, edges))
    return size


def through_pymysql() -> Any:
    import pymysql  # type: ignore[import-untyped]

    given = settings("source")
    return pymysql.connect(
        host=given["host"],
        port=given["port"],
        user=given["login"],
        password=given["password"],
        db=given["schema"],
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["haulage", job_file]:
            print(with_haulage(job_file), "bytes")
        case [driver]:
            print(row_by_row(through_pymysql() if driver == "PyMySQL" else connect("source")), "bytes")
