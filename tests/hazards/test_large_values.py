"""Memory depends on the batch, and a batch is bounded in bytes."""

import json
import random
import subprocess
import sys

import pytest

from tests.hazards.jobs import job, rows
from tests.support.outcomes import counts, rejects
from tests.support.tables import fill

WORKER_BYTES = 500e6
# Peak memory is inherited over a fork, so the command is started from a small process and not from pytest.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss "
    "* (1 if sys.platform == 'darwin' else 1024))"
)


def written_in_bounded_memory(haulage, settings):
    command = [f"{sys.prefix}/bin/haulage", "run", haulage.job(settings), "--json", "--workers", "1"]
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *command], capture_output=True, text=True, check=True
    )
    report, peak = map(json.loads, done.stdout.splitlines())
    assert report["reconciled"], report["verdict"]
    assert peak < WORKER_BYTES
    return report["inserted"] + report["updated"]


@pytest.fixture
def allow_packet(mysql):
    (usual,) = mysql.rows("SELECT @@GLOBAL.max_allowed_packet")[0]
    yield lambda size: mysql.run(f"SET GLOBAL max_allowed_packet = {size}")
    mysql.run(f"SET GLOBAL max_allowed_packet = {usual}")


def test_values_of_30_megabytes_are_inserted_and_updated(haulage, mysql, mysql2, sqlite, allow_packet):
    allow_packet(32 << 20)
    value = random.Random(1).randbytes(30_000_000)
    fill(sqlite, "id INTEGER PRIMARY KEY, b BLOB, s TEXT", [(1, value, None), (2, None, "small")])
    assert written_in_bounded_memory(haulage, job(sqlite, mysql)) == 2
    assert written_in_bounded_memory(haulage, job(mysql, mysql2)) == 2
    assert rows(mysql2) == rows(sqlite)

    sqlite.run("UPDATE t SET b = ? WHERE id = 1", [value[::-1]])
    sqlite.run("UPDATE t SET s = ? WHERE id = 2", ["é'\n" * 7_500_000])
    assert counts(haulage.run(job(sqlite, mysql))) == {"updated": 2}
    assert rows(mysql) == rows(sqlite)


def test_a_value_past_the_servers_limit_is_rejected_naming_it(haulage, sqlite, mysql, allow_packet):
    allow_packet(1 << 20)
    fill(sqlite, "id INTEGER PRIMARY KEY, v BLOB", [(1, b"x" * 3_000_000), (2, b"x" * 900_000)])
    found = rejects(haulage.run(job(sqlite, mysql)))
    assert list(found) == ["1"] and "max_allowed_packet of 1048576" in found["1"]
    assert rows(mysql, "id") == [(2,)]


@pytest.mark.parametrize("large", [3000, pytest.param(30_000, marks=pytest.mark.slow)])
def test_rows_of_100_kilobytes_after_many_small_ones(haulage, sqlite, mysql, sqlite2, large):
    small = 5000
    fill(
        sqlite,
        "id INTEGER PRIMARY KEY, v TEXT",
        ((n, "x" * (100_000 if n >= small else 1)) for n in range(small + large)),
    )
    assert written_in_bounded_memory(haulage, job(sqlite, mysql)) == small + large
    assert written_in_bounded_memory(haulage, job(mysql, sqlite2)) == small + large
    assert rows(sqlite2, "SUM(LENGTH(v))") == [(small + large * 100_000,)]

    # Small rows of ours must not draw all of the target's large ones into memory.
    sqlite.run("UPDATE t SET v = 'y'")
    assert written_in_bounded_memory(haulage, job(sqlite, mysql)) == small + large
    for database in (sqlite, sqlite2):
        database.path.unlink()
