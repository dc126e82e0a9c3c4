"""`orders` from a CSV file to MongoDB, and from a workbook and a Redis stream to MySQL."""

import subprocess
import sys
from contextlib import closing
from itertools import chain

import redis
import xlsxwriter

from benchmarks.case import Case, Command, Rival, script
from benchmarks.cases.tools import export_csv, mongoimport
from benchmarks.lab import Lab
from benchmarks.scripts.parallel import stream
from benchmarks.workloads.generate import checksums
from benchmarks.workloads.orders import COLUMNS, make_orders, totals_in_mongo, totals_in_mysql
from devtools import DEV
from devtools.servers.redis import Redis

NAMES = [definition.split()[0] for definition in COLUMNS]
PANDAS = DEV / "pandas"


def empty_table(lab: Lab) -> None:
    lab.empty_mysql()
    lab.sql("CREATE TABLE target.orders LIKE orders")


def make_csv(lab: Lab) -> None:
    """mongoimport takes its names from the command line, so its copy has no header."""
    make_orders(lab)
    export_csv(lab)
    with (lab.folder / "orders.csv").open() as rows, (lab.folder / "named.csv").open("w") as named:
        named.writelines(chain([",".join(NAMES) + "\n"], rows))


def make_workbook(lab: Lab) -> None:
    make_orders(lab)
    # A workbook holds milliseconds at best.
    lab.sql("ALTER TABLE orders MODIFY updated_at DATETIME NOT NULL")
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with (
        xlsxwriter.Workbook(lab.folder / "orders.xlsx", options) as book,
        closing(lab.mysql.connect("source")) as source,
    ):
        sheet = book.add_worksheet()
        rows = chain.from_iterable(rows for _, rows in stream(source, "SELECT * FROM orders"))
        for at, row in enumerate(chain([NAMES], rows)):
            sheet.write_row(at, 0, row)


def install_pandas(_: Lab) -> None:
    """Apart from our environment, where Arrow would import it and slow each start."""
    install: Command = [DEV / "boot/bin/uv", "--quiet", "--system-certs", "--no-config", "pip", "install"]
    where: Command = ["--compile-bytecode", "--python", sys.executable, "--target", PANDAS]
    subprocess.run([*install, *where, "pandas==3.*", "openpyxl", "python-calamine"], check=True)


def pandas_with(engine: str) -> Rival:
    def command(lab: Lab) -> Command:
        load = script("pandas_workbook", str(lab.folder / "orders.xlsx"), engine)
        return ["env", f"PYTHONPATH={PANDAS}", *load(lab)]

    return Rival(f"pandas with {engine}", command, install_pandas)


def make_stream(lab: Lab) -> None:
    make_orders(lab)
    server = lab.start(Redis("--save", ""))
    lab.connections["events"] = server.settings()
    with closing(lab.mysql.connect("source")) as source, server.client().pipeline(False) as pipeline:
        for names, rows in stream(source, "SELECT * FROM orders"):
            for row in rows:
                pipeline.xadd("orders", {n: str(v) for n, v in zip(names, row, strict=True) if v is not None})
            pipeline.execute()


def unread_stream(lab: Lab) -> None:
    empty_table(lab)
    given = lab.connections["events"]
    with redis.Redis(given["host"], given["port"], password=given["password"]) as client:
        for group in "haulage", "script":
            client.xgroup_destroy("orders", group)


CASES = [
    Case(
        name="csv-mongo",
        job="""
            source:
              file: ${BENCH_DIR}/named.csv
              key: id
              types: {id: integer, customer_id: integer, amount: "decimal(12,2)", quantity: integer,
                      weight: float, ordered_on: date, updated_at: datetime}
            target: {conn: target, collection: orders, lossy: [updated_at]}
        """,
        make_source=make_csv,
        reset_target=Lab.empty_mongo,
        compare=lambda lab: (totals_in_mysql(lab), totals_in_mongo(lab)),
        rivals=[Rival("mongoimport upsert", mongoimport)],
    ),
    Case(
        name="workbook-mysql",
        job="""
            source: {file: "${BENCH_DIR}/orders.xlsx"}
            target: {conn: target, table: orders, lossy: [weight]}
        """,
        make_source=make_workbook,
        reset_target=empty_table,
        compare=lambda lab: (totals_in_mysql(lab), totals_in_mysql(lab, "target")),
        rivals=[pandas_with("openpyxl"), pandas_with("calamine")],
        scale=0.2,  # A sheet holds a million rows.
    ),
    Case(
        name="redis-mysql",
        job="""
            source: {conn: events, stream: orders, group: haulage}
            target: {conn: target, table: orders}
        """,
        make_source=make_stream,
        reset_target=unread_stream,
        compare=lambda lab: checksums(lab, "orders"),
        rivals=[Rival("batched consumer", script("drain_stream"))],
        scale=0.2,
    ),
]
