"""Upsert `orders`, and delete the target's rows that the source lacks."""

from benchmarks.scripts.parallel import connect, fetch, in_parallel
from benchmarks.scripts.upsert_mysql import copy


def mirror(share: str) -> None:
    copy("orders", share)
    target, ids = connect("target"), f"SELECT id FROM orders WHERE {share}"
    if surplus := set(fetch(target, ids)) - set(fetch(connect("source"), ids)):
        fetch(target, "DELETE FROM orders WHERE id IN %s", sorted(key for (key,) in surplus))
        target.commit()


if __name__ == "__main__":
    in_parallel(mirror, "orders", "id")
