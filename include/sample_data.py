"""A small, deterministic shop for the example jobs, in SQL that SQLite and MySQL both accept.

python -m include.sample_data shop.db [--mysql-conn shop]
"""

import argparse
import hashlib
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

Row = tuple[object, ...]

CUSTOMERS, ORDERS, PRODUCTS, FILES, FILINGS = 500, 5_000, 2_000, 3_000, 300

SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name VARCHAR(80) NOT NULL, city VARCHAR(80));
CREATE TABLE orders (
  id BIGINT NOT NULL PRIMARY KEY, customer_id INTEGER NOT NULL, status VARCHAR(16) NOT NULL,
  amount DECIMAL(12,2) NOT NULL, note VARCHAR(255), ordered_on DATE NOT NULL,
  updated_at DATETIME(6) NOT NULL);
CREATE INDEX orders_updated_at ON orders (updated_at);
CREATE TABLE order_lines (
  id INTEGER PRIMARY KEY, order_id BIGINT NOT NULL, sku_id BIGINT NOT NULL, quantity SMALLINT NOT NULL,
  price DECIMAL(10,2) NOT NULL);
CREATE INDEX order_lines_order ON order_lines (order_id);
CREATE TABLE product_brand (id INTEGER PRIMARY KEY, sku_id BIGINT NOT NULL, brand_id INTEGER NOT NULL);
CREATE TABLE metadata (
  metadata_id INTEGER PRIMARY KEY, file_name TEXT, extension TEXT, bytes INTEGER,
  md5 TEXT, sha1 TEXT, sha256 TEXT);
CREATE TABLE filings (id INTEGER PRIMARY KEY, company VARCHAR(80) NOT NULL, pending SMALLINT NOT NULL);
CREATE INDEX filings_pending ON filings (pending);
CREATE TABLE filing_figures (
  id INTEGER PRIMARY KEY, filing_id INTEGER NOT NULL, metric VARCHAR(32) NOT NULL, amount INTEGER NOT NULL);
CREATE INDEX filing_figures_filing ON filing_figures (filing_id);
CREATE TABLE filing_scores (
  filing_id INTEGER NOT NULL, metric VARCHAR(32) NOT NULL, score DOUBLE, PRIMARY KEY (filing_id, metric));
CREATE TABLE filing_headers (id INTEGER PRIMARY KEY, total BIGINT NOT NULL)
"""

NAMES = ["Ada", "Bjørn", "Chidi", "Dolores", "O'Neil", "Renée", "李雷", "Zoë"]
CITIES = ["Lagos", "São Paulo", "Kraków", "上海", "Oslo", None]
STATUSES = ["new", "paid", "packed", "shipped", "returned"]
NOTES = [None, "", 'Ring "twice", please', "请放在门口", "back\\slash and\nnew line", "Fragile 📦"]
METRICS = ["revenue", "assets", "payroll", "research"]
FIRST_SKU = 1_000_000_001


def _money(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"


def _orders_and_lines(rng: random.Random) -> tuple[list[Row], list[Row]]:
    orders: list[Row] = []
    lines: list[Row] = []
    for n in range(1, ORDERS + 1):
        order_id = n + n // 1000 * 50_000  # Gaps, as after years of deletes.
        cents = 0
        for _ in range(rng.randrange(5)):
            quantity, price = rng.randint(1, 5), rng.randrange(99, 20_000)
            cents += quantity * price
            sku = FIRST_SKU + rng.randrange(PRODUCTS)
            lines.append((len(lines) + 1, order_id, sku, quantity, _money(price)))
        updated = datetime(2025, 1, 1) + timedelta(hours=n, microseconds=rng.randrange(10**6))
        times = f"{updated:%Y-%m-%d}", f"{updated:%Y-%m-%d %H:%M:%S.%f}"
        customer = rng.randint(1, CUSTOMERS)
        orders.append((order_id, customer, rng.choice(STATUSES), _money(cents), rng.choice(NOTES), *times))
    return orders, lines


def _metadata(rng: random.Random) -> Iterator[Row]:
    """Many files appear more than once, under other names and with the hash in either case."""
    for n in range(1, FILES + 1):
        content = str(rng.randrange(FILES)).encode()
        md5, sha1, sha256 = (hashlib.new(name, content).hexdigest() for name in ("md5", "sha1", "sha256"))
        extension = rng.choice(["dll", "exe", "txt", ""])
        yield n, f"file_{n}", extension, int(content), md5, sha1, sha256.upper() if n % 3 else sha256


def tables() -> dict[str, list[Row]]:
    rng = random.Random(1)
    orders, lines = _orders_and_lines(rng)
    figures = [(n, rng.choice(METRICS)) for n in range(1, FILINGS + 1) for _ in range(rng.randint(1, 6))]
    return {
        "customers": [(n, f"{rng.choice(NAMES)} {n}", rng.choice(CITIES)) for n in range(1, CUSTOMERS + 1)],
        "orders": orders,
        "order_lines": lines,
        "product_brand": [(n + 1, FIRST_SKU + n, rng.randint(1, 40)) for n in range(PRODUCTS)],
        "metadata": list(_metadata(rng)),
        "filings": [(n, f"Company {n}", int(n % 3 == 0)) for n in range(1, FILINGS + 1)],
        "filing_figures": [(n, *figure, rng.randint(1, 10**6)) for n, figure in enumerate(figures, 1)],
    }


def load(connection: Any, placeholder: str) -> None:
    """Create and fill the tables through a DB-API connection, whose parameters are written `placeholder`."""
    with closing(connection.cursor()) as cursor:
        for statement in SCHEMA.split(";"):
            cursor.execute(statement)
        cursor.execute("BEGIN")
        for table, rows in tables().items():
            values = ", ".join([placeholder] * len(rows[0]))
            cursor.executemany(f"INSERT INTO {table} VALUES ({values})", rows)
    connection.commit()


def write_sqlite(path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection:
        load(connection, "?")


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the sample data.")
    parser.add_argument("path", type=Path, help="the SQLite file to create")
    parser.add_argument("--mysql-conn", help="also load the database of this AIRFLOW_CONN_* connection")
    arguments = parser.parse_args()
    write_sqlite(arguments.path)
    if arguments.mysql_conn:
        from airflow.providers.mysql.hooks.mysql import MySqlHook

        with closing(MySqlHook(arguments.mysql_conn).get_conn()) as connection:
            load(connection, "%s")


if __name__ == "__main__":
    main()
