"""`orders` as a mirror, by `changed_at`, and into SQLite."""

import sqlite3
from contextlib import closing
from dataclasses import replace

from benchmarks.case import FIRST_LOAD, Phase, Rival, script
from benchmarks.cases.orders import J1, TWICE, upsert_script
from benchmarks.lab import Lab
from benchmarks.workloads.orders import make_orders

ONE_PERCENT = "WHERE CRC32(id) % 100 = 0"
TOTALS = "SELECT COUNT(*), SUM(id), SUM(quantity) FROM orders"


def make_orders_with_gaps(lab: Lab) -> None:
    make_orders(lab)
    lab.sql(f"CREATE TABLE gone SELECT * FROM orders {ONE_PERCENT}", f"DELETE FROM orders {ONE_PERCENT}")


def add_surplus(lab: Lab) -> None:
    lab.sql("INSERT INTO target.orders SELECT * FROM gone")


def touch_some(lab: Lab) -> None:
    lab.sql(f"UPDATE orders SET quantity = quantity % 40 + 1, updated_at = UTC_TIMESTAMP(6) {ONE_PERCENT}")


def empty_file(lab: Lab) -> None:
    (lab.folder / "target.db").unlink(missing_ok=True)
    lab.connections["target"] = {"conn_type": "sqlite", "host": str(lab.folder / "target.db")}


def totals_in_both(lab: Lab) -> tuple[object, object]:
    with closing(sqlite3.connect(lab.folder / "target.db")) as target:
        return lab.sql(TOTALS), target.execute(TOTALS).fetchall()


def into_a_table(name: str, module: str) -> list[Rival]:
    return [replace(upsert_script("orders"), name=name, command=script(module))]


CASES = [
    replace(
        J1,
        name="mode-mirror",
        job="{source: {conn: source, table: orders}, target: {conn: target, table: orders}, mode: mirror}",
        make_source=make_orders_with_gaps,
        rivals=into_a_table("upsert and delete script", "mirror_mysql"),
        phases=[FIRST_LOAD, Phase("1% to delete", add_surplus)],
    ),
    replace(
        J1,
        name="mode-incremental",
        job="""
            source: {conn: source, table: orders, changed_at: updated_at}
            target: {conn: target, table: orders}
        """,
        rivals=into_a_table("watermark script", "changed_mysql"),
        phases=[FIRST_LOAD, Phase("1% changed", touch_some, since="2026-01-01")],
    ),
    replace(
        J1,
        name="mysql-sqlite",
        reset_target=empty_file,
        compare=totals_in_both,
        rivals=[Rival("upsert script", script("upsert_sqlite"))],
        phases=TWICE,
    ),
]
