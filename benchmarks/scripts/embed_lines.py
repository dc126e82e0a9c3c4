"""Upsert orders into MongoDB with their customer and lines, fetching those once a batch."""

from collections import defaultdict

from pymongo import ReplaceOne

from benchmarks.scripts.documents import source_with_bson_values, target_collection
from benchmarks.scripts.parallel import fetch, in_parallel, stream

CUSTOMERS = "SELECT id, name, city FROM customers WHERE id IN %s"
LINES = "SELECT * FROM order_lines WHERE order_id BETWEEN %s AND %s ORDER BY order_id, id"


def embed(share: str) -> None:
    orders, related = target_collection("orders"), source_with_bson_values()
    for names, rows in stream(source_with_bson_values(), f"SELECT * FROM orders WHERE {share} ORDER BY id"):
        found = fetch(related, CUSTOMERS, tuple({row[1] for row in rows}))
        customers = {key: {"name": name, "city": city} for key, name, city in found}
        lines = defaultdict(list)
        for key, order, sku, quantity, price in fetch(related, LINES, rows[0][0], rows[-1][0]):
            lines[order].append(
                {"id": key, "order_id": order, "sku_id": sku, "quantity": quantity, "price": price}
            )
        fields = ["_id", *names[1:], "customer", "lines"]
        documents = (dict(zip(fields, (*row, customers.get(row[1]), lines[row[0]]))) for row in rows)  # noqa: B905
        orders.bulk_write([ReplaceOne({"_id": d["_id"]}, d, True) for d in documents], ordered=False)


if __name__ == "__main__":
    in_parallel(embed, "orders", "id")
