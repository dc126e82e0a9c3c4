"""Drain the Redis stream `orders` into the existing MySQL table: read a batch, upsert it, acknowledge it.

It is one consumer, since with two the last message for a key would not always win.
"""

from typing import Any

import redis

from benchmarks.scripts.parallel import BATCH, connect, fetch, settings

if __name__ == "__main__":
    given, target = settings("events"), connect("target")
    client: Any = redis.Redis(given["host"], given["port"], password=given["password"])
    client.xgroup_create("orders", "script", "0")
    names = [name for name, *_ in fetch(target, "DESCRIBE orders")]
    fields = [name.encode() for name in names]
    places, updates = ", ".join(["%s"] * len(names)), ", ".join(f"{n} = VALUES({n})" for n in names[1:])
    cursor = target.cursor()
    cursor.max_stmt_length = 4 << 20
    while reply := client.xreadgroup("script", "only", {"orders": ">"}, BATCH):
        entries = reply[0][1]
        rows = [tuple(map(entry.get, fields)) for _, entry in entries]
        cursor.executemany(f"INSERT INTO orders VALUES ({places}) ON DUPLICATE KEY UPDATE {updates}", rows)
        target.commit()
        client.xack("orders", "script", *(entry_id for entry_id, _ in entries))
