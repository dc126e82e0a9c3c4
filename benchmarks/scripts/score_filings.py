"""Score the flagged filings. The argument is `batched`, or `row-by-row` for the plain serial loop."""

import sys
from collections import Counter, defaultdict
from typing import Any

from benchmarks.scripts.parallel import connect, fetch, in_parallel

BATCH = 1000
SCORE = "INSERT INTO filing_scores VALUES (%s, %s, %s)"
HEADER = "INSERT INTO filing_headers VALUES (%s, %s) ON DUPLICATE KEY UPDATE total = VALUES(total)"


def score(crm: Any, ids: tuple[int, ...]) -> None:
    """One transaction."""
    amounts: dict[int, Counter[str]] = defaultdict(Counter)
    figures = "SELECT filing_id, metric, amount FROM filing_figures WHERE filing_id IN %s"
    for filing, metric, amount in fetch(crm, figures, ids):
        amounts[filing][metric] += amount
    totals = {filing: metrics.total() for filing, metrics in amounts.items()}
    scores = [(f, metric, n / totals[f]) for f, metrics in amounts.items() for metric, n in metrics.items()]
    cursor = crm.cursor()
    cursor.max_stmt_length = 4 << 20
    cursor.execute("DELETE FROM filing_scores WHERE filing_id IN %s", [ids])
    cursor.executemany(SCORE, scores)
    cursor.executemany(HEADER, list(totals.items()))
    cursor.execute("UPDATE filings SET pending = 0 WHERE id IN %s", [ids])
    crm.commit()


def work_off(share: str, size: int = BATCH) -> None:
    crm = connect("source")
    crm.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")  # No gap locks between workers.
    ids = [row[0] for row in fetch(crm, f"SELECT id FROM filings WHERE {share} ORDER BY id")]
    for start in range(0, len(ids), size):
        score(crm, tuple(ids[start : start + size]))


if __name__ == "__main__":
    if sys.argv[1] == "batched":
        in_parallel(work_off, "filings", "id", "pending = 1")
    else:
        work_off("pending = 1", size=1)
