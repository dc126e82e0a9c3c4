"""Related rows: flagged filings scored in small transactions, and orders with their lines embedded."""

from dataclasses import replace

from benchmarks.case import FIRST_LOAD, Case, Rival, script
from benchmarks.cases.orders import FEW_CHANGED
from benchmarks.lab import Lab
from benchmarks.workloads.filings import flag_filings, make_filings, scores_and_totals
from benchmarks.workloads.orders import make_orders_with_lines, totals_in_mongo, totals_in_mysql
from devtools.sample_connections import EXAMPLE_JOBS


def totals_with_lines(lab: Lab) -> tuple[object, object]:
    [(quantity,)] = lab.sql("SELECT SUM(quantity) FROM order_lines")
    total = {"$group": {"_id": None, "quantity": {"$sum": {"$sum": "$lines.quantity"}}}}
    [found] = lab.documents().orders.aggregate([{"$match": {"customer.name": {"$type": "string"}}}, total])
    return [*totals_in_mysql(lab), quantity], [*totals_in_mongo(lab), found["quantity"]]


FLAGGED = Case(
    name="flagged",
    job=(EXAMPLE_JOBS / "score_filings.yaml").read_text().replace("conn: crm", "conn: source"),
    make_source=make_filings,
    reset_target=flag_filings,
    compare=scores_and_totals,
    rivals=[
        Rival("batched script", script("score_filings", "batched")),
        Rival("row-by-row loop", script("score_filings", "row-by-row"), sample_rows=5000),
    ],
    scale=0.25,
)

CASES = [
    FLAGGED,
    replace(FLAGGED, name="flagged-delay-1ms", delay=0.001),
    Case(
        name="embedded",
        job="""
            source: {conn: source, table: orders}
            lookups:
              customer: {table: customers, match: {customer_id: id}, columns: [name, city]}
              lines: {table: order_lines, match: {id: order_id}, many: true}
            target: {conn: target, collection: orders, lossy: [updated_at]}
        """,
        make_source=make_orders_with_lines,
        reset_target=Lab.empty_mongo,
        compare=totals_with_lines,
        rivals=[Rival("batched script", script("embed_lines"))],
        phases=[FIRST_LOAD, FEW_CHANGED],
        scale=0.5,
    ),
]
