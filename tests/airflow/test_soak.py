"""Scheduled incremental runs, while the source keeps changing."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import pytest

from devtools.airflow_client import poll
from tests.airflow.project import report_of

ROWS, RUNS = 20_000, 10
JOB = {
    "schedule": "@continuous",
    "mode": "mirror",
    "source": {"conn": "mysql", "table": "orders", "changed_at": "changed"},
    "target": {"conn": "mysql2", "table": "orders"},
}


def write(database, stop, ids, hold_seconds):
    """Each transaction stamps its rows, and commits only `hold_seconds` later."""
    chance, commits = random.Random(ids.start), 0
    with closing(database.connect()) as connection, closing(connection.cursor()) as cursor:
        # Without gap locks, the writers do not wait for each other.
        cursor.execute("SET transaction_isolation = 'READ-COMMITTED'")
        while not stop.is_set():
            cursor.execute("BEGIN")
            upsert = (
                "INSERT INTO orders (id, amount) VALUES (%s, 0) ON DUPLICATE KEY UPDATE amount = amount + 1"
            )
            for _ in range(3):
                cursor.execute(upsert, [chance.choice(ids)])
            cursor.execute("DELETE FROM orders WHERE id = %s", [chance.choice(ids)])
            time.sleep(chance.uniform(0, hold_seconds))
            cursor.execute("COMMIT")
            commits += 1
    return commits


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_one_run_after_the_writers_stop_leaves_the_target_equal(airflow, haulage, mysql, mysql2):
    mysql.run(
        "CREATE TABLE orders (id INT PRIMARY KEY, amount INT, "
        "changed DATETIME(6) NOT NULL DEFAULT NOW(6) ON UPDATE NOW(6), KEY (changed))"
    )
    # Odd ids only, so that half of the upserts insert.
    mysql.many("INSERT INTO orders (id, amount) VALUES (%s, %s)", [(n, 0) for n in range(1, 2 * ROWS, 2)])
    haulage.job(JOB, "soak")
    api = airflow(haulage.jobs_dir, {"mysql": mysql.settings, "mysql2": mysql2.settings}).api

    stop = threading.Event()
    with ThreadPoolExecutor() as writers:
        quick = writers.submit(write, mysql, stop, range(ROWS), 0.1)
        slow = writers.submit(write, mysql, stop, range(ROWS + 10, 2 * ROWS), 20)
        try:
            api.unpause("soak")
            poll(lambda: len(api.runs("soak")) > RUNS, f"{RUNS} runs", 1500)
        finally:
            stop.set()
    assert quick.result() > slow.result() > 1

    started = len(api.runs("soak"))
    runs = poll(lambda: (runs := api.runs("soak"))[started:] and runs[: started + 1], "one more run", 300)
    assert [run.wait(300) for run in runs] == ["success"] * len(runs)
    assert mysql2.rows("SELECT * FROM orders ORDER BY id") == mysql.rows("SELECT * FROM orders ORDER BY id")
    reports = [report_of(run) for run in runs]
    assert [report["incremental"] for report in reports] == [False] + [True] * started
    assert all(sum(report[count] for report in reports[1:]) for count in ("inserted", "updated", "deleted"))
    times = [api.call("GET", run.path) for run in runs]
    assert all(earlier["end_date"] <= later["start_date"] for earlier, later in pairwise(times))
