"""`orders`: ten ordinary columns, a secondary index, and ids in dense runs between ever wider gaps."""

from benchmarks.lab import Lab
from benchmarks.workloads.generate import generate

CUSTOMERS = 200_000
LINES_PER_ORDER = 3


def _order_id(n: str) -> str:
    return f"{n} + 40000 * ({n} DIV 50000) * ({n} DIV 50000)"


COLUMNS = {
    "id BIGINT NOT NULL": _order_id("n"),
    "customer_id INT NOT NULL": f"1 + r % {CUSTOMERS}",
    "status VARCHAR(16) NOT NULL": "ELT(1 + r DIV 7 % 5, 'new', 'paid', 'packed', 'shipped', 'returned')",
    "email VARCHAR(120)": f"IF(r % 17, CONCAT('buyer', r % {CUSTOMERS}, '@example.com'), NULL)",
    "amount DECIMAL(12,2) NOT NULL": "r % 10000019 * 0.01",
    "quantity SMALLINT NOT NULL": "1 + r DIV 3 % 40",
    "weight DOUBLE": "IF(r % 11, r % 99991 / 7e0, NULL)",
    "note VARCHAR(255)": (
        "ELT(1 + LEAST(r % 8, 4), NULL, '', CONCAT('It''s marked \"fragile\", no. ', r), "
        "CONCAT('请在下午送达（', r % 1000, '室）'), CONCAT('batch ', MD5(n)))"
    ),
    "ordered_on DATE NOT NULL": "'2020-01-01' + INTERVAL r % 1999 DAY",
    "updated_at DATETIME(6) NOT NULL": "TIMESTAMP '2025-01-01 00:00:00' + INTERVAL n * 999983 MICROSECOND",
}


def make_orders(lab: Lab) -> None:
    generate(lab, "orders", COLUMNS, "PRIMARY KEY (id), KEY (updated_at)")


def make_orders_with_lines(lab: Lab) -> None:
    make_orders(lab)
    customers = {
        "id INT": "n",
        "name VARCHAR(80) NOT NULL": "CONCAT('Customer ', n)",
        "city VARCHAR(80)": "CONCAT('City ', r % 500)",
    }
    generate(lab, "customers", customers, "PRIMARY KEY (id)", CUSTOMERS)
    lines = {
        "id BIGINT": "n",
        "order_id BIGINT NOT NULL": _order_id(f"((n + {LINES_PER_ORDER - 1}) DIV {LINES_PER_ORDER})"),
        "sku_id BIGINT NOT NULL": "1000000000 + r % 100000",
        "quantity SMALLINT NOT NULL": "1 + r % 5",
        "price DECIMAL(10,2) NOT NULL": "r % 20011 * 0.01",
    }
    generate(lab, "order_lines", lines, "PRIMARY KEY (id), KEY (order_id)", lab.rows * LINES_PER_ORDER)


def change_orders(lab: Lab, percent: int = 1) -> None:
    """Scattered over the whole table."""
    changes = "quantity = quantity % 40 + 1, updated_at = updated_at + INTERVAL 1 DAY"
    lab.sql(f"UPDATE orders SET {changes} WHERE CRC32(id) % 100 < {percent}")


def totals_in_mysql(lab: Lab, database: str = "source") -> list[object]:
    return list(
        lab.sql("SELECT COUNT(*), SUM(id), SUM(quantity), SUM(amount) FROM orders", database=database)[0]
    )


def totals_in_mongo(lab: Lab) -> list[object]:
    sums = {"count": {"$sum": 1}} | {
        f"{name}_sum": {"$sum": f"${name}"} for name in ("_id", "quantity", "amount")
    }
    [found] = lab.documents().orders.aggregate([{"$group": {"_id": None, **sums}}])
    return [found["count"], found["_id_sum"], found["quantity_sum"], found["amount_sum"].to_decimal()]
