"""Tables with the same columns, on one connection or several, read as one table."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any

import polars as pl

from haulage.data.batch import ROW
from haulage.data.keys import Span, shown
from haulage.data.schema import PRIMARY, Column, Index, Kind, Schema
from haulage.errors import JobError
from haulage.job import SourceSpec
from haulage.job.values import matches
from haulage.stores.protocol import MATCH, Page, PartsFor, Store, Table

SHARD_COLUMNS = ("source_conn", "source_table")

Shard = tuple[str, str]
"""A connection id and a table."""


def is_sharded(spec: SourceSpec) -> bool:
    return bool(spec.table) and (len(spec.conn or []) > 1 or bool(re.search(r"[*?]", spec.table or "")))


def part_of(shard: Shard) -> str:
    return "/".join(shard)


class ShardedTable(Table):
    def __init__(self, spec: SourceSpec, store: Callable[[str], Store]) -> None:
        self.spec, self._store = spec, store
        self.shards: list[Shard] = []
        pattern = spec.table or ""
        for conn in spec.conn or []:
            if not (names := sorted(name for name in store(conn).tables() if matches(name, pattern))):
                raise JobError(
                    f"`{conn}` has no table that matches `{pattern}`. "
                    "Remove it from `conn`, or restore the shard."
                )
            self.shards += [(conn, name) for name in names]
        self._since: str | None = None
        self._opened: dict[Shard, Table] = {}
        self._first = self._table(self.shards[0]).schema
        if taken := set(SHARD_COLUMNS) & set(self._first.names):
            raise JobError(
                f"The shards have a column `{taken.pop()}`, which is the name that Haulage gives each shard."
            )

    def _table(self, shard: Shard) -> Table:
        if shard not in self._opened:
            conn, name = shard
            table = self._store(conn).source(self.spec.model_copy(update={"conn": [conn], "table": name}))
            assert isinstance(table, Table)
            self._opened[shard] = table
        return self._opened[shard].changed_since(self._since) if self._since else self._opened[shard]

    def _shard_of(self, span: Span) -> Shard:
        if (shard := next((shard for shard in self.shards if part_of(shard) == span.part), None)) is None:
            raise JobError(f"The shard {span.part} is gone. Restore it, or start a new run.")
        return shard

    @property
    def schema(self) -> Schema:
        first = self._first
        telling_apart = [
            name
            for at, name in enumerate(SHARD_COLUMNS)
            if len({shard[at] for shard in self.shards}) == len(self.shards)
        ]
        unique = [Index(name, (name, *first.key), True) for name in telling_apart]
        # The key alone is unique only if the shards' ranges are apart, which `require_apart` checks.
        unique.append(Index(PRIMARY, first.key, True))
        return replace(
            first.plus(*(Column(name, Kind.TEXT, nullable=False, length=200) for name in SHARD_COLUMNS)),
            key=(*SHARD_COLUMNS, *first.key),
            indexes=(*unique, *(index for index in first.indexes if not index.unique)),
            hidden=first.hidden | set(SHARD_COLUMNS),
        )

    def notes(self) -> list[str]:
        def types(schema: Schema) -> dict[str, object]:
            return {c.name: (replace(c, definition=None), c.name in schema.key) for c in schema}

        ours = types(self._first)
        for shard in self.shards[1:]:
            theirs = types(self._table(shard).schema)
            if odd := next((name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)), None):
                raise JobError(
                    f"The shards {part_of(self.shards[0])} and {part_of(shard)} differ in the column "
                    f"`{odd}`. Make them alike, or list the columns that they share under `columns`."
                )
        return [note for shard in self.shards for note in self._table(shard).notes()]

    def require_apart(self) -> None:
        """Raises unless no key can be in two shards."""
        fix = (
            f"Put the shard in the key, with `select: ['*', {', '.join(SHARD_COLUMNS)}]` and "
            f"`key: [{', '.join(self.schema.key)}]`, or say which row wins with `duplicates`."
        )
        if len(self.shards) > 1 and self._first.key_columns[0].kind is not Kind.INT:
            raise JobError(f"The same key {shown(self._first.key)} could be in two shards. {fix}")
        ranges = sorted((ends, shard) for shard in self.shards if (ends := self._table(shard).number_range()))
        for (earlier, one), (later, other) in pairwise(ranges):
            if later[0] <= earlier[1]:
                raise JobError(
                    f"The key ranges of {part_of(one)} and {part_of(other)} meet, "
                    f"so one row could overwrite another. {fix}"
                )

    def number_range(self) -> tuple[int, int] | None:
        ranges = [ends for shard in self.shards if (ends := self._table(shard).number_range())]
        return (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None

    def split(self, parts_for: PartsFor, within: Span) -> list[Span]:
        def share(rows: int) -> int:
            return -(-parts_for(rows * len(self.shards)) // len(self.shards))

        return [
            span.model_copy(update={"part": part_of(shard), "label": f"{part_of(shard)}: {span.label}"})
            for shard in self.shards
            for span in self._table(shard).split(share, within)
        ]

    def first_spans(self, within: Span) -> list[Span]:
        return [within.model_copy(update={"part": part_of(shard)}) for shard in self.shards]

    def _labelled(self, page: Page, shard: Shard) -> Page:
        frame = page.frame.with_columns(
            pl.lit(v).alias(name) for name, v in zip(SHARD_COLUMNS, shard, strict=True)
        )
        return replace(page, frame=frame, schema=self.schema.only([*page.schema.names, *SHARD_COLUMNS]))

    def read(self, span: Span, rows: int, columns: Sequence[str] | None = None) -> Iterator[Page]:
        shard = self._shard_of(span)
        return (self._labelled(page, shard) for page in self._table(shard).read(span, rows, columns))

    def count(self, span: Span) -> int:
        return self._table(self._shard_of(span)).count(span)

    def _by_shard(self, values: pl.DataFrame) -> Iterator[tuple[Shard, pl.DataFrame]]:
        """Each shard with the values that could be in it, and always the first."""
        for shard in self.shards:
            named = (
                pl.col(name) == value
                for name, value in zip(SHARD_COLUMNS, shard, strict=True)
                if name in values
            )
            own = values.filter(*named, True).drop(SHARD_COLUMNS, strict=False)
            if own.height or shard == self.shards[0]:
                yield shard, own

    def fetch(self, values: pl.DataFrame, columns: Sequence[str] | None = None, lock: bool = False) -> Page:
        frames, rejects, rows = [], [], 0
        for shard, own in self._by_shard(values.with_row_index(MATCH)):
            page = self._labelled(self._table(shard).fetch(own.drop(MATCH), columns, lock), shard)
            frames.append(page.frame.with_columns(pl.col(ROW) + rows, own[MATCH].gather(page.frame[MATCH])))
            rejects.append(page.rejects.with_columns(pl.col(ROW) + rows))
            rows += page.frame.height
        return Page(pl.concat(frames), page.schema, Span(), pl.concat(rejects))

    def require_index(self, columns: Sequence[str]) -> None:
        for shard in self.shards:
            self._table(shard).require_index(columns)

    def changed_since(self, moment: str) -> "ShardedTable":
        changed = copy(self)
        changed._since = moment
        return changed

    def settled_until(self) -> str | None:
        return min(filter(None, (self._table(shard).settled_until() for shard in self.shards)), default=None)

    def mark(self, keys: pl.DataFrame, values: Mapping[str, Any]) -> None:
        for shard, own in self._by_shard(keys):
            self._table(shard).mark(own, values)

    def gaps(self) -> list[str]:
        """The names that are missing from shards numbered from 0 or 1."""
        numbered = [found for _, name in self.shards if (found := re.fullmatch(r"(.*?)(\d+)", name))]
        numbers = {int(found[2]) for found in numbered}
        if len({found[1] for found in numbered}) != 1 or min(numbers) > 1 or max(numbers) > 2 * len(numbers):
            return []
        prefix, width = numbered[0][1], min(len(found[2]) for found in numbered)
        return [f"{prefix}{n:0{width}}" for n in range(min(numbers), max(numbers)) if n not in numbers]
