"""What the steps of a run hand to each other, and what users keep: plans, receipts and watermarks.

Each is small, is JSON, and has a version. None holds a secret, or more of a row than its key.
"""

import base64
import zlib
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, PositiveInt, ValidationError

from haulage.data.keys import Key, Span
from haulage.errors import JobError

Action = Literal["sync", "dry_run", "verify"]
Step = Literal["stage", "partition"]

SAMPLE_KEYS = 10
DIFFERING_KEYS = 100
RETRY_KEYS = 1000
"""The most rejected keys that a receipt or a watermark carries."""


class Mark(BaseModel):
    """How far one table has been copied."""

    changed_at: str
    meaning: str = ""
    """The job and the columns that it was copied with. Empty in a watermark that someone typed."""
    last_full: datetime | None = None
    rows: int = 0
    """How many the last full run read, which is what a share in `max_rejected` is a share of."""
    retry_keys: list[Key] = []


class Watermark(BaseModel):
    version: Literal[1] = 1
    planned_at: datetime | None = None
    """When the run that set it was planned. An older run never replaces it."""
    tables: dict[str, Mark]

    @property
    def token(self) -> str:
        """One word for `--since`. What comes before the @ is there to be read by people."""
        earliest = min((mark.changed_at for mark in self.tables.values()), default="")
        packed = base64.urlsafe_b64encode(zlib.compress(self.model_dump_json().encode())).decode()
        return f"{earliest.replace(' ', 'T')}@{packed}"

    @classmethod
    def from_token(cls, token: str) -> "Watermark":
        """Also takes a plain moment, which then stands for every table."""
        moment, _, packed = token.partition("@")
        try:
            if packed:
                return cls.model_validate_json(zlib.decompress(base64.urlsafe_b64decode(packed)))
            if not moment.isdecimal():
                datetime.fromisoformat(moment)
        except (ValueError, ValidationError, zlib.error):
            raise JobError(
                "That is not a watermark. Give the `watermark` of an earlier run's report, whole, "
                "or a moment such as 2024-01-31T23:59:59."
            ) from None
        return cls(tables={"*": Mark(changed_at=moment)})


class Options(BaseModel):
    """What may differ between two runs of one job."""

    action: Action = "sync"
    full: bool = False
    from_id: str | None = None
    to_id: str | None = None
    partitions: PositiveInt | None = None
    file: str | None = None
    """Another file within the folder of the job's `file`."""

    @property
    def partial(self) -> bool:
        return self.from_id is not None or self.to_id is not None


class TablePlan(BaseModel):
    name: str
    targets: list[str] = []
    """Their labels, in the job's order."""
    spans: list[Span] = []
    """The source's ranges."""
    key_ranges: int = 0
    """For a staged table, how many ranges of target keys are loaded."""
    meaning: str = ""
    transformed: str | None = None
    """The columns that the transform yields: an empty frame, as Arrow IPC in base64."""
    since: Mark | None = None
    """Set for an incremental run."""
    until: str | None = None
    """Where the watermark goes if the run is green."""
    refusal: str | None = None
    """Why this table of several cannot be moved."""


class Piece(BaseModel, frozen=True):
    """One range of one table, both by position in the plan."""

    table: int
    index: int


class Task(BaseModel):
    """The work of one mapped task."""

    label: str
    pieces: list[Piece]
    rows: int
    """An estimate, for progress."""


class Plan(BaseModel):
    version: Literal[1] = 1
    id: str
    job: str
    meaning: str
    options: Options
    planned_at: datetime
    watermark: str | None = None
    """The token that the run began with."""
    tables: list[TablePlan]
    stages: list[Task] = []
    partitions: list[Task]
    notes: list[str] = []


class Tally(BaseModel):
    """What became of rows in one target. In a dry run or `verify`, what would."""

    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    filtered: int = 0
    merged: int = 0

    def add(self, other: "Tally") -> Self:
        for name in Tally.model_fields:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    @property
    def present(self) -> int:
        return self.inserted + self.updated + self.unchanged


class Finding(BaseModel):
    """Rows with the same thing wrong: rejected for one reason, or different in one way."""

    target: str = ""
    field: str = ""
    reason: str
    rows: int
    keys: list[str]
    """A sample."""
    detail: str | None = None
    """More about the first of them."""


def grouped(findings: Iterable[Finding], sample: int = SAMPLE_KEYS) -> list[Finding]:
    groups: dict[tuple[str, str, str], Finding] = {}
    for finding in findings:
        empty = finding.model_copy(update={"rows": 0, "keys": []})
        group = groups.setdefault((finding.target, finding.field, finding.reason), empty)
        group.rows += finding.rows
        group.keys = (group.keys + finding.keys)[:sample]
    return sorted(groups.values(), key=lambda group: -group.rows)


class Outcome(BaseModel):
    """What a task did to one piece."""

    piece: Piece
    source_rows: int = 0
    rejected: int = 0
    tallies: list[Tally]
    """One for each target."""
    target_rows: list[int | None] = []
    """What each target held in the range afterwards, ours or not. None where ranges cannot be compared."""
    staged_rows: list[int] = []
    """For each target, the rows that went into the staged data, or came out of it."""
    rejects: list[Finding] = []
    differences: list[Finding] = []
    audits: dict[int, Counter[str]] = {}
    """What `verify` had each target count, by its position."""
    retry_keys: list[Key] = []
    """The keys of the rejected rows, unless there are more than RETRY_KEYS. They are source keys, or for
    staged rows a target's position and key."""
    staging: str = ""
    """A digest of the staged data that was written or loaded."""
    failure: str | None = None
    """Why this piece failed, in a task that went on to other tables."""


class Receipt(BaseModel):
    version: Literal[1] = 1
    plan: str
    step: Step
    index: int
    outcomes: list[Outcome]
    seconds: float

    @property
    def source_rows(self) -> int:
        return sum(outcome.source_rows for outcome in self.outcomes)

    @property
    def rejected(self) -> int:
        return sum(outcome.rejected for outcome in self.outcomes)
