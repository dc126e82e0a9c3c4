"""Upsert the `orders` that are newer than the target's newest."""

from contextlib import closing
from functools import partial

from benchmarks.scripts.parallel import connect, fetch, in_parallel
from benchmarks.scripts.upsert_mysql import copy

if __name__ == "__main__":
    with closing(connect("target")) as target:
        [(newest,)] = fetch(target, "SELECT MAX(updated_at) FROM orders")
    in_parallel(partial(copy, "orders"), "orders", "id", f"updated_at > '{newest}'" if newest else "TRUE")
