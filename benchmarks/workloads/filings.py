"""Flagged `filings` with four figures each, for the example transform."""

from benchmarks.lab import Lab
from benchmarks.workloads.generate import generate


def make_filings(lab: Lab) -> None:
    filings = {
        "id INT": "n",
        "company VARCHAR(80) NOT NULL": "CONCAT('Company ', n)",
        "pending TINYINT NOT NULL": "0",
    }
    generate(lab, "filings", filings, "PRIMARY KEY (id), KEY (pending)")
    figures = {
        "id BIGINT": "n",
        "filing_id INT NOT NULL": "(n + 3) DIV 4",
        "metric VARCHAR(32) NOT NULL": "ELT(1 + r % 5, 'revenue', 'assets', 'payroll', 'research', 'tax')",
        "amount INT NOT NULL": "1 + r % 999983",
    }
    generate(lab, "filing_figures", figures, "PRIMARY KEY (id), KEY (filing_id)", lab.rows * 4)


def flag_filings(lab: Lab) -> None:
    """Every tenth flagged filing was scored before, and has a header to update and a score to delete."""
    scored_before = "FROM filings WHERE pending = 1 AND id % 10 = 0"
    lab.sql(
        "DROP TABLE IF EXISTS filing_scores, filing_headers",
        "CREATE TABLE filing_scores "
        "(filing_id INT, metric VARCHAR(32), score DOUBLE, PRIMARY KEY (filing_id, metric))",
        "CREATE TABLE filing_headers (id INT PRIMARY KEY, total BIGINT NOT NULL)",
        f"UPDATE filings SET pending = id <= {lab.rows}",
        f"INSERT INTO filing_scores SELECT id, 'withdrawn', 1 {scored_before}",
        f"INSERT INTO filing_headers SELECT id, 0 {scored_before}",
    )


def scores_and_totals(lab: Lab) -> tuple[object, object]:
    expected = lab.sql(
        "SELECT 0, COUNT(DISTINCT filing_id, metric), COUNT(DISTINCT filing_id), SUM(amount) "
        f"FROM filing_figures WHERE filing_id <= {lab.rows}"
    )
    found = lab.sql(
        "SELECT (SELECT SUM(pending) FROM filings), COUNT(*), ROUND(SUM(score)), "
        "(SELECT SUM(total) FROM filing_headers) FROM filing_scores"
    )
    return expected, found
