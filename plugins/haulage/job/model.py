"""What a job file may say, and the combinations that are wrong before any connection is opened."""

import hashlib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from haulage.job.values import Allowance, AnyNames, Duration, Names

MergeRule = Literal["replace", "keep", "union", "min", "max", "touch"]
TARGET_PLACES = ("table", "collection", "tag", "edge")
"""The keys that can name a target."""

_FILE_KEYS = ("sheet", "separator", "decimal", "date_format", "encoding", "header_row")
_TABLE_KEYS = ("where", "changed_at", "overlap", "mark_done")


class Spec(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    def given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


def _refuse(wrong: object, message: str) -> None:
    if wrong:
        raise ValueError(message)


class SourceSpec(Spec):
    conn: Names | None = None
    """An Airflow connection id; a list for the shards of one table."""
    table: str | None = None
    """A table or view; a pattern such as `orders_*` for the shards of one table."""
    query: str | None = None
    """A SELECT statement. It needs `key`."""
    tables: Names | None = None
    """Names and patterns of tables, such as `["*", "!audit_*"]`."""
    file: str | None = None
    """A CSV, Excel or Parquet file: a path relative to the job file, a glob or an object-store URL."""
    topic: str | None = None
    """A Kafka topic of JSON objects."""
    stream: str | None = None
    """A Redis stream."""
    group: str | None = None
    """The consumer group, which starts at the oldest message."""
    max_messages: PositiveInt = 5_000_000
    """The most messages that one run takes from a queue."""
    key: Names | None = None
    """The unique columns to partition by. Default: the primary key."""
    columns: Names | None = None
    """The columns to read. Default: all."""
    where: str | None = None
    """A filter in the source's own SQL."""
    changed_at: str | None = None
    """A timestamp column: runs after the first read only the rows changed since the last good run."""
    overlap: Duration | None = None
    """How far behind the watermark an incremental run starts, such as `5m`."""
    mark_done: dict[str, Any] | None = None
    """`{column: value}`, set on each source row once its results are committed."""
    sheet: Names | None = None
    """The sheets of a workbook, by name or pattern."""
    separator: str | None = None
    """The character between the cells of a CSV file."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of the file's numbers."""
    date_format: str | None = None
    """How the file spells dates, such as `%d/%m/%Y`."""
    encoding: str | None = None
    """The file's text encoding, such as `cp1252`."""
    header_row: PositiveInt | None = None
    """The row that holds the column names, counted from 1."""
    types: dict[str, str] | None = None
    """The type of a file's or a queue's column, where no target column decides it."""

    @property
    def first_conn(self) -> str:
        return self.conn[0] if self.conn else ""

    @property
    def is_queue(self) -> bool:
        return bool(self.topic or self.stream)

    @property
    def is_table(self) -> bool:
        return not (self.file or self.is_queue)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = self.given("table", "query", "tables", "file", "topic", "stream")
        _refuse(len(kinds) != 1, "give exactly one of table, query, tables, file, topic and stream")
        _refuse(not self.conn and not self.file, "`conn` is missing: give an Airflow connection id")
        _refuse(len(self.conn or []) > 1 and not self.table, "a list in `conn` needs `table`")
        _refuse(self.query and not self.key, "`query` needs `key`: the columns that are unique in its result")
        _refuse(self.query and self.mark_done, "`mark_done` needs `table`, since a query cannot be updated")
        _refuse(self.is_queue and not self.group, "a queue needs `group`, the consumer group's name")
        _refuse(self.overlap is not None and not self.changed_at, "`overlap` needs `changed_at`")
        misplaced = [
            *([] if self.file else self.given(*_FILE_KEYS)),
            *(self.given("types") if self.is_table else []),
            *([] if self.is_table else self.given(*_TABLE_KEYS)),
            *([] if self.is_queue else self.given("group")),
        ]
        _refuse(misplaced, f"{', '.join(misplaced)} cannot be used with `{kinds[0]}`")
        return self


class LookupSpec(Spec):
    table: str
    """The table to fetch related rows from."""
    match: dict[str, str] = Field(min_length=1)
    """`{source column: looked-up column}`."""
    conn: str | None = None
    """Default: the source's connection."""
    columns: Names | None = None
    """Default: all."""
    many: bool = False
    """A list of all matching rows, in key order, instead of one row."""
    touches_parent: bool = False
    """Declares that a change here also moves the source row's `changed_at`."""


class TargetSpec(Spec):
    conn: str
    """An Airflow connection id."""
    table: str | None = None
    """A MySQL or SQLite table, created if missing."""
    collection: str | None = None
    """A MongoDB collection, created if missing."""
    tag: str | None = None
    """A NebulaGraph tag, created if missing."""
    edge: str | None = None
    """A NebulaGraph edge type, created if missing."""
    select: Names = ["*"]
    """A select list in Polars SQL. It also sees `run_time` and `run_epoch`."""
    where: str | None = None
    """A filter in Polars SQL, applied before `select`."""
    key: Names | None = None
    """The fields that identify a target row. Default: the source key."""
    vid_type: str | None = None
    """The id type of a NebulaGraph space that Haulage creates."""
    duplicates: Literal["last", "first", "error"] | None = None
    """What happens to rows that share a target key."""
    merge: dict[str, MergeRule] = {}
    """How each field meets the value that the target holds. Default: replace."""
    children_of: Names | None = None
    """The key fields that name the source row. Its target rows that the job no longer yields are deleted."""
    lossy: Names | None = None
    """Fields that may become the nearest value that the target can hold."""
    add_columns: bool = False
    """Lets a run add new source columns to an existing target."""

    @property
    def name(self) -> str:
        return self.table or self.collection or self.tag or self.edge or ""

    @property
    def label(self) -> str:
        return f"{self.conn}/{self.name}"

    def fields_with(self, *rules: MergeRule) -> list[str]:
        return [field for field, rule in self.merge.items() if rule in rules]

    @model_validator(mode="after")
    def _has_one_name(self) -> Self:
        names = self.given(*TARGET_PLACES)
        _refuse(len(names) > 1, f"give only one of {' and '.join(names)}")
        return self


class Throttle(Spec):
    rows_per_second: PositiveInt | None = None
    """The most source rows a second, for the job as a whole."""
    max_replica_lag: Duration | None = None
    """Writes pause while one of `replicas` is further behind than this, or stopped."""
    replicas: Names | None = None
    """Connection ids of the target's MySQL replicas."""

    @model_validator(mode="after")
    def _lag_has_replicas(self) -> Self:
        _refuse(
            len(self.given("max_replica_lag", "replicas")) == 1, "max_replica_lag and replicas go together"
        )
        return self


class Override(Spec):
    source: dict[str, Any] = {}
    """Source settings for this table."""
    target: dict[str, Any] = {}
    """Target settings for this table."""


class JobFile(Spec):
    """The keys that a job file may hold."""

    source: SourceSpec
    """Where rows come from."""
    target: TargetSpec | None = None
    """Where rows go."""
    targets: list[TargetSpec] | None = Field(None, min_length=1)
    """Several targets, fed by one read and written in this order."""
    lookups: dict[str, LookupSpec] = {}
    """Related rows, fetched once a batch. Each name becomes a column."""
    transform: str | None = Field(None, pattern=r"^[\w.]+:\w+$")
    """`module:function`, a pure function from a Polars frame to a frame."""
    mode: Literal["upsert", "mirror"] = "upsert"
    """`mirror` also deletes the target rows that the job no longer yields."""
    max_deleted: Allowance | None = None
    """A mirror that would delete more deletes nothing. Default: 10% of the target, or ten rows."""
    max_rejected: Allowance = "0"
    """More rejected rows than this count or share fail the run."""
    partitions: PositiveInt | None = None
    """How many key ranges. Default: by the number of rows."""
    batch_rows: PositiveInt | None = None
    """The most rows in one write or transaction."""
    concurrency: PositiveInt = 4
    """Partitions running at once."""
    throttle: Throttle = Throttle()
    """Limits that spare a production database."""
    full_every: Duration | None = None
    """How often an incremental job reads everything, such as `7d`."""
    overrides: dict[str, Override] = {}
    """With `tables`: settings for single tables, by name."""
    schedule: str | list[str] | None = None
    """A cron expression, a preset such as `@hourly`, or a list of assets."""
    retries: NonNegativeInt = 3
    """How often Airflow retries a task."""
    pool: str | None = None
    """The Airflow pool of the job's tasks."""
    tags: AnyNames = []
    """Airflow tags."""
    description: str | None = None
    """Shown on the DAG's page."""


class Job(JobFile):
    name: str = "job"
    folder: Path = Path()
    """Where relative paths start."""

    @property
    def all_targets(self) -> list[TargetSpec]:
        return self.targets or ([self.target] if self.target else [])

    @property
    def staged(self) -> bool:
        """Whether rows are first grouped by target key in the work folder."""
        overridden = any(override.target.get("duplicates") for override in self.overrides.values())
        return overridden or not self.source.is_table or any(target.duplicates for target in self.all_targets)

    @property
    def has_changed_at(self) -> bool:
        overridden = any(override.source.get("changed_at") for override in self.overrides.values())
        return overridden or bool(self.source.changed_at)

    @property
    def connection_ids(self) -> set[str]:
        return {
            *(self.source.conn or []),
            *(target.conn for target in self.all_targets),
            *(lookup.conn for lookup in self.lookups.values() if lookup.conn),
            *(self.throttle.replicas or []),
        }

    @property
    def meaning(self) -> str:
        """A hash of what decides the target's rows, without what only decides the pace."""
        pace = {"add_columns"}
        text = self.model_dump_json(
            include={"source", "target", "targets", "lookups", "transform", "mode", "overrides"},
            exclude={"source": {"overlap", "max_messages"}, "target": pace, "targets": {"__all__": pace}},
            exclude_defaults=True,
        )
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @model_validator(mode="after")
    def _targets_are_named(self) -> Self:
        _refuse(len(self.given("target", "targets")) != 1, "give either `target` or `targets`")
        named = [bool(target.name) for target in self.all_targets]
        if self.source.tables:
            _refuse(any(named), "with `tables` a target names no table: use `overrides` to rename one")
        else:
            _refuse(not all(named), "a target needs one of table, collection, tag and edge")
            _refuse(self.overrides, "`overrides` needs `source.tables`")
        return self

    @model_validator(mode="after")
    def _features_go_together(self) -> Self:
        source, targets = self.source, self.all_targets
        if self.mode == "mirror":
            _refuse(source.mark_done, "a mirror with `mark_done` would delete the rows that it marked")
            _refuse(source.is_queue, "a queue cannot be mirrored, since it forgets its messages")
            _refuse(
                source.changed_at and (self.transform or any(target.where for target in targets)),
                "a mirror with `changed_at` finds deletes by keys alone, so it can have no `transform` and "
                "no target `where`: move the filter to the source's `where`, or drop `changed_at`",
            )
        _refuse(
            self.staged and (source.mark_done or any(target.children_of for target in targets)),
            "`mark_done` and `children_of` need a table source and no `duplicates`",
        )
        _refuse(
            self.full_every and not source.changed_at and not self.overrides,
            "`full_every` needs `changed_at`",
        )
        for name, lookup in self.lookups.items():
            _refuse(not source.is_table and not lookup.conn, f"the lookup `{name}` needs `conn`")
            _refuse(
                source.changed_at and not lookup.touches_parent and not self.full_every,
                f"with `changed_at`, a change in `{name}` alone would never be copied: set `full_every`, or "
                "`touches_parent: true` if such a change also moves the source row's `changed_at`",
            )
        return self
