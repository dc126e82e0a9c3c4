"""The main job: `orders` to MySQL (j1) and to MongoDB (j2), and the same under harder conditions."""

from dataclasses import replace

from benchmarks.case import FIRST_LOAD, VERIFY, Case, Phase, Rival, script
from benchmarks.lab import Lab
from benchmarks.workloads.generate import CHUNK, checksums
from benchmarks.workloads.orders import change_orders, make_orders, totals_in_mongo, totals_in_mysql

FEW_CHANGED = Phase("1% changed", change_orders)
ALL_CHANGED = Phase("every row changed", lambda lab: change_orders(lab, 100))


def upsert_script(table: str, key: str = "id") -> Rival:
    def create_table(lab: Lab) -> None:
        lab.sql(f"CREATE TABLE IF NOT EXISTS target.{table} LIKE {table}")

    return Rival("upsert script", script("upsert_mysql", table, key), create_table)


def documents_with_other_fields(lab: Lab) -> None:
    lab.empty_mongo()
    ids = [row[0] for row in lab.sql("SELECT id FROM orders ORDER BY id")]
    for start in range(0, len(ids), CHUNK):
        theirs = ({"_id": key, "risk": key % 7, "tags": ["seen"]} for key in ids[start : start + CHUNK])
        lab.documents().orders.insert_many(theirs)


def totals_and_other_fields(lab: Lab) -> tuple[object, object]:
    kept = lab.documents().orders.count_documents({"tags": "seen"})
    return [*totals_in_mysql(lab), lab.rows], [*totals_in_mongo(lab), kept]


J1 = Case(
    name="j1",
    job="""
        source: {conn: source, table: orders}
        target: {conn: target, table: orders}
    """,
    make_source=make_orders,
    reset_target=Lab.empty_mysql,
    compare=lambda lab: checksums(lab, "orders"),
    rivals=[upsert_script("orders")],
    phases=[FIRST_LOAD, FEW_CHANGED, VERIFY],
)
J2 = Case(
    name="j2",
    job="""
        source: {conn: source, table: orders}
        target: {conn: target, collection: orders, lossy: [updated_at]}
    """,
    make_source=make_orders,
    reset_target=Lab.empty_mongo,
    compare=lambda lab: (totals_in_mysql(lab), totals_in_mongo(lab)),
    rivals=[Rival("upsert script", script("upsert_mongo", "orders", "replace"))],
    phases=[FIRST_LOAD, FEW_CHANGED, VERIFY],
)
TWICE = [FIRST_LOAD, FEW_CHANGED]

CASES = [
    J1,
    J2,
    replace(J1, name="j1-all-changed", phases=[FIRST_LOAD, ALL_CHANGED]),
    replace(J2, name="j2-all-changed", phases=[FIRST_LOAD, ALL_CHANGED]),
    replace(J1, name="j1-delay-5ms", phases=TWICE, delay=0.005),
    replace(J2, name="j2-delay-5ms", phases=TWICE, delay=0.005),
    replace(J1, name="j1-no-local-infile", phases=TWICE, mysql_flags=["--local-infile=OFF"]),
    replace(
        J2,
        name="j2-other-fields",
        reset_target=documents_with_other_fields,
        compare=totals_and_other_fields,
        rivals=[Rival("$set script", script("upsert_mongo", "orders", "set"))],
        phases=TWICE,
    ),
]
