"""The first load of `orders` against other tools."""

import csv
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import islice

from MySQLdb.cursors import SSCursor

from benchmarks.case import FIRST_LOAD, Command, Rival, script
from benchmarks.cases.orders import J1, J2
from benchmarks.lab import Lab
from benchmarks.scripts.parallel import WORKERS
from benchmarks.workloads.orders import totals_in_mysql
from devtools import DEV
from devtools.servers.base import BIN

DLT = "dlt[sql-database,sqlalchemy,parquet]==1.31.*"
DLT_PYTHON = DEV / "dlt" / "bin" / "python"
CSV_FIELDS = (
    "_id.int64(),customer_id.int32(),status.string(),email.string(),amount.decimal(),quantity.int32(),"
    "weight.double(),note.string(),ordered_on.date_go(2006-01-02),updated_at.date_go(2006-01-02 15:04:05)"
)


def install_dlt(_: Lab) -> None:
    """Its own environment, which sees ours only for mysqlclient."""
    uv: Command = [DEV / "boot/bin/uv", "--quiet", "--system-certs", "--no-config"]
    venv: Command = [
        "venv",
        "--allow-existing",
        "--system-site-packages",
        "--python",
        sys.executable,
        DEV / "dlt",
    ]
    subprocess.run([*uv, *venv], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", DLT_PYTHON, DLT], check=True)


def export_csv(lab: Lab) -> None:
    with (
        closing(lab.mysql.connect("source")) as source,
        source.cursor(SSCursor) as cursor,
        (lab.folder / "orders.csv").open("w", newline="") as file,
    ):
        cursor.execute("SELECT * FROM orders")
        csv.writer(file).writerows(cursor)


def export_tsv(lab: Lab) -> None:
    """A file for each worker. No value of this workload holds a tab, a newline or a backslash."""
    lab.sql("CREATE TABLE target.orders LIKE orders")
    with closing(lab.mysql.connect("source")) as source, source.cursor(SSCursor) as cursor:
        cursor.execute("SELECT * FROM orders ORDER BY id")
        for worker in range(WORKERS):
            with (lab.folder / f"orders-{worker}.tsv").open("w") as file:
                for row in islice(cursor, -(-lab.rows // WORKERS)):
                    print(*("\\N" if value is None else value for value in row), sep="\t", file=file)


def mongoimport(lab: Lab) -> Command:
    return [
        *(BIN / "mongoimport", f"--host={lab.mongo.address}", "--db=target", "--collection=orders"),
        *("--type=csv", "--columnsHaveTypes", f"--fields={CSV_FIELDS}", "--ignoreBlanks"),
        *("--mode=upsert", f"--numInsertionWorkers={WORKERS}", f"--file={lab.folder / 'orders.csv'}"),
    ]


CASES = [
    replace(
        J1,
        name="j1-bare-load",
        phases=[FIRST_LOAD],
        rivals=[Rival("LOAD DATA alone, from ready files", script("load_data"), export_tsv)],
    ),
    replace(
        J1,
        name="tools-mysql",
        phases=[FIRST_LOAD],
        # Totals and not checksums: another tool may pick other column types.
        compare=lambda lab: (totals_in_mysql(lab), totals_in_mysql(lab, "target")),
        rivals=[
            Rival(
                "GenericTransfer",
                script("generic_transfer"),
                lambda lab: lab.sql("CREATE TABLE target.orders LIKE orders"),
            ),
            Rival("dlt merge", lambda _: [DLT_PYTHON, "-m", "benchmarks.scripts.dlt_merge"], install_dlt),
        ],
    ),
    replace(
        J2,
        name="tools-mongo",
        phases=[FIRST_LOAD],
        rivals=[Rival("mongoimport upsert, from a ready CSV file", mongoimport, export_csv)],
    ),
]
