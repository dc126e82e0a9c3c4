"""Upsert `orders` into a SQLite file, which takes one writer at a time."""

from benchmarks.scripts.parallel import connect, stream
from benchmarks.scripts.upsert_mysql import AS_TEXT

if __name__ == "__main__":
    source, target = connect("source"), connect("target")
    source.converter.update(dict.fromkeys(AS_TEXT, str))
    for names, rows in stream(source, "SELECT * FROM orders"):
        target.execute(f"CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, {', '.join(names[1:])})")
        target.execute("CREATE INDEX IF NOT EXISTS updated_at ON orders (updated_at)")
        with target:
            target.executemany(f"INSERT OR REPLACE INTO orders VALUES ({', '.join('?' * len(names))})", rows)
