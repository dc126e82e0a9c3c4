"""The server's own limit: LOAD DATA from files that are already there, with no source and no check."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import MySQLdb

from benchmarks.scripts.parallel import WORKERS, settings


def load(path: Path) -> None:
    given = settings("target")
    login = given["host"], given["login"], given["password"], given["schema"], given["port"]
    with MySQLdb.connect(*login, charset="utf8mb4", local_infile=True, autocommit=True) as target:
        target.cursor().execute("LOAD DATA LOCAL INFILE %s INTO TABLE orders CHARACTER SET utf8mb4", [path])


if __name__ == "__main__":
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(load, Path(os.environ["BENCH_DIR"]).glob("orders-*.tsv")))
