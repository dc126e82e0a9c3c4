"""dlt's merge of `orders`, with its Arrow backend and mysqlclient. Runs in an environment of its own."""

import os

from benchmarks.scripts.parallel import WORKERS, settings


def url(conn: str) -> str:
    return "mysql+mysqldb://{login}:{password}@{host}:{port}/{schema}?charset=utf8mb4".format(
        **settings(conn)
    )


def main() -> None:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DLT_DATA_DIR"] = os.environ["BENCH_DIR"]
    os.environ["LOAD__WORKERS"] = os.environ["NORMALIZE__WORKERS"] = str(WORKERS)
    os.environ["DATA_WRITER__FILE_MAX_ITEMS"] = "100000"  # Workers share files, not rows.
    import dlt
    from dlt.sources.sql_database import sql_table

    destination = dlt.destinations.sqlalchemy(url("target"))
    orders = sql_table(url("source"), table="orders", backend="pyarrow")
    dlt.pipeline("bench", destination=destination, dataset_name="target").run(
        orders, write_disposition="merge", primary_key="id", loader_file_format="parquet"
    )


if __name__ == "__main__":
    main()
