"""What the page shows of one job's run, finished or not."""

from dataclasses import dataclass, field
from typing import Literal, Self

from haulage.engine.verdict import Report

CellState = Literal["done", "wrong", "failed", "running", "retrying", "waiting"]
Status = Literal["reconciled", "not reconciled", "running", "skipped"]


@dataclass
class Cell:
    """One mapped task in the strip."""

    step: str
    index: int
    label: str
    state: CellState
    rows: int = 0
    log_url: str | None = None


@dataclass
class RunView:
    job: str
    status: Status
    verdict: str
    report: Report | None = None
    """The final report, or the sum of the receipts so far."""
    cells: list[Cell] = field(default_factory=list)
    rows: int = 0
    seconds: float = 0
    expected_rows: int | None = None
    seconds_left: float | None = None
    rejects_url: str | None = None
    log_url: str | None = None

    @classmethod
    def of(cls, report: Report) -> Self:
        cells = [
            Cell(part.step, part.index, part.label, part.state, part.source_rows)
            for part in report.partitions
        ]
        status: Status = "reconciled" if report.reconciled else "not reconciled"
        return cls(report.job, status, report.verdict, report, cells, report.source_rows, report.seconds)
