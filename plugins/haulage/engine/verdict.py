"""The report of a run: what `validate` returns, and `--json` prints."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from haulage.engine.records import Action, Finding, Step, Tally


class TargetReport(Tally):
    name: str
    target_rows: int | None = None
    """What the target holds in the run's ranges, ours or not, where that was counted."""
    stray: int = 0
    """Rows that the job does not yield, where they were looked for."""
    findings: dict[str, int] = Field(default_factory=dict)

    def sentence(self, finding: str) -> str:
        return f"{self.name}, {finding}: {self.findings[finding]:,}."


class TableReport(BaseModel):
    name: str
    source_rows: int = 0
    rejected: int = 0
    targets: list[TargetReport] = []
    rejects: list[Finding] = []
    differences: list[Finding] = []
    problems: list[str] = []
    """Each one fails the run."""
    notes: list[str] = []


class PartitionReport(BaseModel):
    step: Step
    index: int
    label: str
    state: Literal["done", "wrong", "failed"]
    """`failed` left no receipt. `wrong` did, and has rejected rows or differences."""
    source_rows: int = 0
    rejected: int = 0
    seconds: float = 0


class Report(Tally):
    """Its counts are sums over every table and target."""

    version: Literal[1] = 1
    job: str
    action: Action
    reconciled: bool
    verdict: str
    """One sentence."""
    source_rows: int
    rejected: int
    incremental: bool = False
    watermark: str | None = None
    """The token for the next run: the new one after a green sync, else the one that this run began with."""
    backlog: int | None = None
    """The messages that are left in a queue."""
    planned_at: datetime
    seconds: float
    problems: list[str]
    """Everything that fails the run, the tables' problems included."""
    notes: list[str]
    rejects_folder: str | None = None
    tables: list[TableReport]
    partitions: list[PartitionReport]
