"""`metadata` in SQLite: file hashes, of which a quarter repeat an earlier file under another name."""

import hashlib
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

from benchmarks.lab import Lab
from benchmarks.workloads.generate import CHUNK


def _hashes(content: str) -> list[str]:
    return [digest(content.encode()).hexdigest() for digest in (hashlib.md5, hashlib.sha1, hashlib.sha256)]


def _rows(count: int) -> Iterator[tuple[object, ...]]:
    rng, distinct, key = random.Random(0), 0, 5_000_000
    for n in range(count):
        repeats = distinct and rng.randrange(4) == 0
        file = rng.randrange(distinct) if repeats else distinct
        distinct += not repeats
        key += 1 if n % 5 else rng.randint(2, 12)
        md5, sha1, sha256 = _hashes(f"ours {file}")
        name = f"file_{rng.randrange(400_000)}", rng.choice(["exe", "dll", "txt", ""])
        yield key, *name, file, md5, sha1, rng.choice([sha256, sha256.upper()])


def make_metadata(lab: Lab) -> None:
    path = lab.folder / "metadata.db"
    columns = "file_name TEXT, extension TEXT, bytes INTEGER, md5 TEXT, sha1 TEXT, sha256 TEXT"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE metadata (metadata_id INTEGER PRIMARY KEY, {columns})")
        database.executemany("INSERT INTO metadata VALUES (?, ?, ?, ?, ?, ?, ?)", _rows(lab.rows))
    lab.connections["source"] = {"conn_type": "sqlite", "host": str(path)}


def crowd_target(lab: Lab) -> None:
    """A collection that holds twice as many documents as there are rows, none of them ours."""
    lab.empty_mongo()
    for start in range(0, 2 * lab.rows, CHUNK):
        hashes = (_hashes(f"theirs {n}") for n in range(start, min(start + CHUNK, 2 * lab.rows)))
        lab.documents().files.insert_many(
            {"_id": sha256, "md5": md5, "sha1": sha1, "status": 2, "names": ["theirs.bin"]}
            for md5, sha1, sha256 in hashes
        )


@cache
def _files_and_names_in(path: Path) -> tuple[int, int]:
    names = "SELECT DISTINCT bytes, file_name, extension FROM metadata"  # `bytes` numbers the files.
    with closing(sqlite3.connect(path)) as database:
        files, count = database.execute(f"SELECT COUNT(DISTINCT bytes), COUNT(*) FROM ({names})").fetchone()
    return files, count


def files_and_names(lab: Lab) -> tuple[object, object]:
    sums = {"_id": None, "files": {"$sum": 1}, "names": {"$sum": {"$size": "$names"}}}
    [found] = lab.documents().files.aggregate([{"$match": {"status": 1}}, {"$group": sums}])
    return _files_and_names_in(lab.folder / "metadata.db"), (found["files"], found["names"])
