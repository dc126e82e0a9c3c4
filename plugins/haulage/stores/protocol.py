"""What the engine asks of a store. A store never plans, batches or retries.

Its methods raise only Haulage's errors: it turns each driver error into a JobError, a TransientError
or a BadRowsError. After a TransientError the next call connects again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, ClassVar

import polars as pl

from haulage.data.batch import Batch, no_rejects
from haulage.data.convert import fit
from haulage.data.keys import Span
from haulage.data.schema import Column, Schema
from haulage.errors import JobError
from haulage.job import SourceSpec, TargetSpec
from haulage.stores.connection import Connection

BATCH_BYTES = 16 << 20
"""A page ends once it holds this much, however few its rows."""

FETCH_BYTES = 4 * BATCH_BYTES
"""The most that one fetch by value may bring."""

MATCH = "__haulage_match"

STORE_TOTAL = "rows in the target"
"""The finding in which a store gives its own total."""

PartsFor = Callable[[int], int]
"""How many ranges the engine wants for about this many rows."""


@dataclass(frozen=True)
class Page:
    """Rows as they were read."""

    frame: pl.DataFrame
    """Every row, numbered from 0 in ROW. An unreadable one is here too, with at least its key."""
    schema: Schema
    span: Span
    """What this page covers. Reading from `span.upto` on gives the rest."""
    rejects: pl.DataFrame = field(default_factory=no_rejects)

    @property
    def batch(self) -> Batch:
        return Batch(self.frame, self.schema).rejecting(self.rejects)


class Source(ABC):
    """Rows that can be cut into ranges and read."""

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """Its key names a row: a file's is its hidden columns for file, sheet and row."""

    @abstractmethod
    def split(self, parts_for: PartsFor, within: Span) -> list[Span]:
        """At least one labelled range. They tile `within`, in the order that decides `duplicates`."""

    @abstractmethod
    def read(self, span: Span, rows: int, columns: Sequence[str] | None = None) -> Iterator[Page]:
        """Pages of at most `rows` rows and about BATCH_BYTES. `columns` are all that the caller needs."""

    def expect(self, names: Collection[str]) -> None:  # noqa: B027
        """Told before any other call: the names that the job may mean as columns of this source."""

    def pin(self, spans: Sequence[Span]) -> None:  # noqa: B027
        """Told next, in every step after `plan`: its ranges, which fix the files and the columns."""

    def respelt(self, batch: Batch, wanted: Mapping[str, Column]) -> Batch:
        """With the loose cells that go to these target columns in plain form: 1.234,5 as 1234.5."""
        return batch

    def notes(self) -> list[str]:
        """Advice for the preflight to print."""
        return []

    def confirm(self, spans: Sequence[Span]) -> None:  # noqa: B027
        """Raises if what these ranges stood for is gone or has changed, as a file can."""


class Queue(Source):
    """A source that forgets. Its hidden column MESSAGE holds the raw text, which a reject keeps."""

    MESSAGE: ClassVar[str] = "source_message"

    @abstractmethod
    def commit(self, spans: Sequence[Span]) -> None:
        """Moves the group past these ranges. It never moves back."""

    @abstractmethod
    def backlog(self) -> int:
        """How many messages the group has yet to take."""


class Table(Source):
    """A source whose rows can be counted, fetched by value and updated."""

    @abstractmethod
    def count(self, span: Span) -> int: ...

    @abstractmethod
    def fetch(self, values: pl.DataFrame, columns: Sequence[str] | None = None, lock: bool = False) -> Page:
        """The rows, in key order, that the store holds equal to one of `values` in its columns.

        MATCH says which one, by position. Raises TooLargeError past FETCH_BYTES. A lock lasts until the
        transaction ends.
        """

    def first_spans(self, within: Span) -> list[Span]:
        """Ranges to read a sample from, which cost nothing to find."""
        return [within]

    @abstractmethod
    def number_range(self) -> tuple[int, int] | None:
        """The least and the greatest value of a key's leading integer. None if there are no rows."""

    @abstractmethod
    def require_index(self, columns: Sequence[str]) -> None:
        """Raises JobError, with the statement to run, unless fetching by these columns can use an index."""

    @abstractmethod
    def changed_since(self, moment: str) -> "Table":
        """The rows whose `changed_at` is this or later, or null."""

    @abstractmethod
    def settled_until(self) -> str | None:
        """A `changed_at` before which no row can still appear. None if the table has no such value yet."""

    @abstractmethod
    def mark(self, keys: pl.DataFrame, values: Mapping[str, Any]) -> None:
        """Sets `values` on these rows."""


class TooLargeError(JobError):
    """Rows fetched by value would break the memory bound. The engine asks for fewer."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Difference:
    """How the target differs from some encoded rows. Both frames keep every column of those rows."""

    missing: pl.DataFrame
    changed: pl.DataFrame
    """With FIELD, the name of a field that differs. A store may add what its `write` needs."""
    equal: frozenset[str] = frozenset()
    """Fields that are known to differ in none of the changed rows."""

    FIELD: ClassVar[str] = "__haulage_field"

    def __len__(self) -> int:
        return self.missing.height + self.changed.height


@dataclass(frozen=True)
class Shape:
    """What a job gives a target."""

    spec: TargetSpec
    fields: Schema
    """What `select` yields, with the target key.

    Its indexes and definition are the source's, where they apply.
    """
    mirror: bool = False
    whole_database: bool = False
    """Tables then load in any order, so foreign keys are checked at the end and not row by row."""
    twin: bool = False
    """Every source column arrives as it is, so formulas and checks that name them still hold."""

    def rule(self, name: str) -> str:
        return self.spec.merge.get(name, "replace")

    @property
    def indexed_key(self) -> list[str]:
        """The key in the order of a new target's index: the parent's fields first, to find children by."""
        return list(dict.fromkeys([*(self.spec.children_of or ()), *self.fields.key]))

    @property
    def newness_notes(self) -> list[str]:
        """For a target that does not exist. They show up a misspelt name."""
        return [] if self.whole_database else [f"{self.spec.label} is new, and is created by the first sync."]


class Target(ABC):
    """A `union` field reaches `encode` as a list of its distinct elements, without nulls."""

    costly_reads: ClassVar[bool] = False
    """Looking for every key again costs as much as the load, so `validate` starts with a sample."""

    stores_exactly: ClassVar[bool] = False
    """A new row that reads back different is then another writer's work, and is not removed."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.key = list(shape.fields.key)
        self.expected_rows = 0
        """The plan's estimate, set before `create`."""

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The job's fields in the types that the target has, or would be created with."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def check(self) -> list[str]:
        """The preflight: raises JobError if the job cannot work, and returns advice. It writes nothing."""

    @abstractmethod
    def create(self) -> None:
        """Creates the target, or the columns that `add_columns` allows, if missing."""

    def encode(self, batch: Batch) -> Batch:
        """The rows in `schema`'s types, less those that the target would refuse or alter."""
        return fit(batch, self.schema, self.shape.spec.lossy or ())

    @abstractmethod
    def compare(self, rows: pl.DataFrame, span: Span | None = None) -> Difference:
        """Reads the target's rows for these encoded rows, and applies the merge rules.

        A `span` holds all their keys, and the key's ordering is the target's: it may be read as a range.
        """

    def pending(self, rows: pl.DataFrame, span: Span | None = None) -> Difference:
        """What to write. A store in which reading first saves nothing may call every row missing.

        One in which a half-written row looks whole writes the rows that it calls unchanged again, here.
        """
        return self.compare(rows, span)

    @abstractmethod
    def write(self, difference: Difference) -> pl.DataFrame:
        """Writes, and returns rejects for the rows that the server refused.

        The engine reads the rows back. It writes once more those that are there and differ, as they do
        when another writer inserted the key first, and then rejects them.
        """

    @abstractmethod
    def absent(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Those of these rows whose key the target lacks."""

    @abstractmethod
    def count(self, span: Span | None = None) -> int | None:
        """The rows in a range of keys or in all, ours or not. None if that would cost a pass over them."""

    def is_empty(self) -> bool:
        """Whether it is known to hold no row."""
        return not self.exists() or self.count() == 0

    @abstractmethod
    def keys(self, span: Span | None = None) -> Iterator[pl.DataFrame]:
        """Every key in a range or in all, a page at a time. Raises JobError if the store cannot list them."""

    def keys_under(self, parents: pl.DataFrame) -> pl.DataFrame:
        """The keys that equal one of `parents` in its columns, for `children_of`."""
        raise JobError(
            f"{self.shape.spec.label} cannot list rows by part of their key: remove `children_of`."
        )

    @abstractmethod
    def delete(self, keys: pl.DataFrame) -> None: ...

    def namesakes(self, rows: pl.DataFrame) -> pl.DataFrame:
        """For rows whose key the target holds in another spelling: those spellings, with MATCH."""
        return rows.clear()

    def respell(self, rows: pl.DataFrame) -> None:  # noqa: B027
        """Gives the namesakes of these rows the rows' own keys."""

    def finish(self) -> None:  # noqa: B027
        """Work that is cheaper once all rows are in, such as building indexes."""

    def audit(self, rows: pl.DataFrame) -> Mapping[str, int]:
        """What `verify` counts among encoded rows that the target holds. The sums join `findings`."""
        return {}

    def findings(self) -> Mapping[str, int]:
        """Counts for the report, by name, such as the store's own total."""
        return {}


class Store(ABC):
    """One connection, opened on first use and used by one thread at a time."""

    place: ClassVar[str] = "table"
    """The key of a job file that names a target here."""
    transactional: ClassVar[bool] = False
    """Whether `transaction` undoes its writes when it ends with an error."""
    in_process: ClassVar[bool] = False
    """It has no server to wait for, and a second thread beside it would only fight it for Python's lock."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def source(self, spec: SourceSpec) -> Source:
        raise JobError(
            f"`{self.connection.id}` is a {self.connection.kind} connection, which cannot be a source."
        )

    def target(self, shape: Shape) -> Target:
        raise JobError(
            f"`{self.connection.id}` is a {self.connection.kind} connection, which cannot be a target."
        )

    def target_key(self, spec: TargetSpec, fields: Sequence[str]) -> Sequence[str] | None:
        """The key of a target with these fields. None stands for the source key."""
        return spec.key

    def existing_key(self, spec: TargetSpec, fields: Schema) -> Sequence[str] | None:
        """The fields that make an existing target's primary key, for a source that has no key."""
        return None

    def tables(self) -> list[str]:
        raise JobError(f"`{self.connection.id}` is a {self.connection.kind} connection, which has no tables.")

    def left_behind(self) -> list[str]:
        """What a copy of every table does not include, such as `view sales`."""
        return []

    def identity(self, name: str) -> str | None:
        """Equal for two names of one table, through whatever connection."""
        return None

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def replica_lag(self) -> timedelta | None:
        """How far this server is behind its primary. None while replication is stopped."""
        raise JobError(f"`throttle.replicas` needs MySQL connections, and `{self.connection.id}` is not one.")

    @abstractmethod
    def close(self) -> None: ...
