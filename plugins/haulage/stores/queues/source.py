"""A queue as a source. The plan reads the run's messages once, to fix where the run ends and its columns."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import polars as pl

from haulage.data.batch import ROW, Batch, all_rejects, rejects_for, without
from haulage.data.json_text import to_json
from haulage.data.keys import Key, Span
from haulage.data.schema import Column, Kind, Schema
from haulage.errors import JobError
from haulage.job import SourceSpec
from haulage.stores.loose import blank_as_null, loose_column
from haulage.stores.protocol import Page, PartsFor, Queue
from haulage.stores.queues.messages import Cells
from haulage.stores.queues.paging import PAGE_MESSAGES

_MOST_FIELDS = 1000
_NUMBERS = ("decimal", "float", "integer")
"""Each can stand for those after it."""


@dataclass(frozen=True)
class _Survey:
    pages: list[list[Span]]
    """For each partition. One without messages has a single empty page."""
    types: dict[str, str]


class MessageQueue(Queue):
    """A position is a key of the store's own making. A range is the messages in (after, upto]."""

    place: ClassVar[tuple[Column, ...]]
    """The hidden columns that say where a message stands."""
    key: ClassVar[tuple[str, ...]]
    divisible: ClassVar[bool]
    """Whether a partition may be cut into several ranges."""

    def __init__(self, spec: SourceSpec) -> None:
        self.spec, self.name, self.group = spec, spec.topic or spec.stream or "", spec.group or ""
        self.named = [*(spec.key or ()), *(spec.columns or ()), *(spec.types or ())]
        self._pinned: Sequence[Span] = ()

    @abstractmethod
    def unread(self) -> list[Span]:
        """For each partition, from the group's position to the end. Raises if messages were lost before."""

    @abstractmethod
    def fetch(self, span: Span, rows: int, most: int) -> Iterator[tuple[pl.DataFrame, Key]]:
        """Up to `most` messages in pages of up to `rows`, each with the position after it.

        A page has a row for each message, in columns of the store's own. Fetching takes no message.
        """

    @abstractmethod
    def cells(self, messages: pl.DataFrame) -> Cells: ...

    @abstractmethod
    def places(self, messages: pl.DataFrame, span: Span) -> pl.DataFrame:
        """The columns in `place`, and MESSAGE."""

    @abstractmethod
    def is_past(self, spans: Sequence[Span]) -> bool:
        """Whether the group has gone beyond the end of one of these."""

    def expect(self, names: Collection[str]) -> None:
        self.named += names

    def notes(self) -> list[str]:
        unchecked = f"No readable message waits in {self.name}, so the targets were not checked."
        return [] if self._survey.types else [unchecked]

    def pin(self, spans: Sequence[Span]) -> None:
        self._pinned = spans

    @cached_property
    def schema(self) -> Schema:
        types = dict(self._pinned[0].columns) if self._pinned else self._survey.types
        columns = (loose_column(name, type_name) for name, type_name in types.items())
        return Schema(
            (*columns, *self.place, Column(self.MESSAGE, Kind.TEXT)),
            key=self.key,
            hidden=self._hidden,
            owner=f"Each waiting message of {self.name}",
        )

    def split(self, parts_for: PartsFor, within: Span) -> list[Span]:
        spans = []
        for pages in self._survey.pages:
            parts = parts_for(sum(page.rows for page in pages)) if self.divisible else 1
            step = -(-len(pages) // max(parts, 1))
            for run in (pages[at : at + step] for at in range(0, len(pages), step)):
                span = run[0].between(run[0].after, run[-1].upto)
                label = f"{span.part} from {(span.after or ('',))[0]}"
                spans.append(span.model_copy(update={"label": label, "rows": sum(p.rows for p in run)}))
        spans.sort(key=lambda span: not span.rows)  # The preflight's sample comes from the first.
        return [spans[0].model_copy(update={"columns": tuple(self._survey.types.items())}), *spans[1:]]

    def read(self, span: Span, rows: int, columns: Sequence[str] | None = None) -> Iterator[Page]:
        if self._pinned and self.is_past(list({span.part: span for span in self._pinned}.values())):
            raise JobError(
                f"The group {self.group} has taken newer messages of {self.name} since this run was planned, "
                "and the run would overwrite them. It has nothing left to do: start a new one."
            )
        found, after = 0, span.after
        for messages, upto in self.fetch(span, min(rows, PAGE_MESSAGES), span.rows):
            if messages.height:
                yield self._page(messages, span.between(after, upto))
            found, after = found + messages.height, upto
        if found < span.rows:
            raise JobError(
                f"{span.rows - found:,} messages of {span.part} were removed, by retention or by hand, after "
                "this run was planned and before it read them. Keep messages for longer, and start a new run."
            )

    def respelt(self, batch: Batch, wanted: Mapping[str, Column]) -> Batch:
        cells = (blank_as_null(batch.frame[n], to) for n, to in wanted.items() if batch.schema[n].loose)
        return replace(batch, frame=batch.frame.with_columns(cells))

    @property
    def _hidden(self) -> frozenset[str]:
        return frozenset((*(column.name for column in self.place), self.MESSAGE))

    def _usable(self, messages: pl.DataFrame) -> Cells:
        """The cells that the job reads, of the messages that can be read."""
        cells = self.cells(messages)
        frame = cells.frame
        if self.spec.columns:
            frame = frame.filter(pl.col("name").is_in(self.spec.columns))
        taken = frame.filter(pl.col("name").is_in([*self._hidden, ROW, ""]))
        reserved = rejects_for(taken, taken["name"], "is a name that Haulage keeps for itself")
        rows = pl.int_range(messages.height, dtype=pl.UInt32, eager=True).to_frame(ROW)
        bare = rejects_for(without(rows, frame[[ROW]].unique()), "", "has no field that the job reads")
        rejects = all_rejects([cells.rejects, reserved, bare])
        return Cells(without(frame, rejects), rejects)

    def _page(self, messages: pl.DataFrame, span: Span) -> Page:
        cells, places = self._usable(messages), self.places(messages, span)
        fields = cells.frame.partition_by("name", as_dict=True, include_key=False)
        columns, rejects = [], [cells.rejects]
        for column in self.schema:
            if column.loose:
                found = fields.pop((column.name,), cells.frame.clear())
                values = pl.Series(column.name, dtype=pl.String).extend_constant(None, messages.height)
                if not found[ROW].is_unique().all():
                    twice = found.filter(found[ROW].is_duplicated())
                    rejects.append(rejects_for(twice, column.name, "occurs twice in the message"))
                if found.height:
                    values = values.scatter(found[ROW], self._values(found, column))
                columns.append(blank_as_null(values, column))
        reason = "is a field that the plan did not find"
        rejects += [rejects_for(found, str(name), reason) for (name,), found in fields.items()]
        frame = pl.DataFrame([*columns, *places]).with_row_index(ROW)
        return Page(frame, self.schema, span, all_rejects(rejects))

    def _values(self, found: pl.DataFrame, column: Column) -> pl.Series:
        """A string among a field's objects stays a string, unless `types` says that strings hold JSON."""
        if column.kind is not Kind.JSON or column.name in (self.spec.types or ()):
            return found["value"]
        strings = to_json(found["value"], Column(column.name, Kind.TEXT)).values
        return strings.zip_with(found["type"].eq_missing("text"), found["value"])

    @cached_property
    def _survey(self) -> _Survey:
        waiting, room = self.unread(), self.spec.max_messages
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        pages = {}
        # The shortest backlog first, so that what it leaves of its share goes to the others.
        for done, whole in enumerate(sorted(waiting, key=lambda span: span.rows)):
            found, after = [], whole.after
            for messages, upto in self.fetch(whole, PAGE_MESSAGES, room // (len(waiting) - done)):
                found.append(Span(after=after, upto=upto, part=whole.part, rows=messages.height))
                after = upto
                self._count_types(messages, seen)
            pages[whole.part] = found or [whole.between(after, after)]
            room -= sum(page.rows for page in found)
        self.unread()  # Retention may have overtaken the first page.
        types = {}
        if seen:
            types = {name: _common_type(seen[name]) for name in self.spec.columns or [*seen]}
            types |= self.spec.types or {}
        return _Survey([pages[whole.part] for whole in waiting], types)

    def _count_types(self, messages: pl.DataFrame, seen: dict[str, Counter[str]]) -> None:
        counts = self._usable(messages).frame.group_by("name", "type", maintain_order=True).len()
        for name, type_name, count in counts.iter_rows():
            seen[name].update({type_name: count} if type_name else {})
        if len(seen) > _MOST_FIELDS:
            raise JobError(
                f"The messages of {self.name} have more than {_MOST_FIELDS:,} different fields. "
                "List those to read under `columns`."
            )


def _common_type(counts: Counter[str]) -> str:
    """That of most values, so that one odd message cannot change the type of all the others."""
    families = Counter({name: count for name, count in counts.items() if name not in _NUMBERS})
    if widest := next((name for name in _NUMBERS if name in counts), None):
        families[widest] = sum(counts[name] for name in _NUMBERS)
    return families.most_common(1)[0][0] if families else "text"
