"""The files of a job as one source, with a range for each file."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import polars as pl

from haulage.data.batch import ROW, Batch, rejects_for
from haulage.data.convert import convert
from haulage.data.keys import Span
from haulage.data.schema import Column, Kind, Schema
from haulage.errors import JobError
from haulage.job import SourceSpec
from haulage.stores.connection import Connections
from haulage.stores.files.dates import Dates
from haulage.stores.files.delimited import DelimitedReader
from haulage.stores.files.listing import Folder, reading
from haulage.stores.files.numerals import Numerals
from haulage.stores.files.parquet import ParquetReader
from haulage.stores.files.reader import FAULT, FAULT_FIELD, FILE, LINE, SHEET, Heading, Reader, Rows, faulting
from haulage.stores.files.spelling import Spelling
from haulage.stores.files.workbook import WorkbookReader
from haulage.stores.loose import folded, loose_column
from haulage.stores.protocol import Page, PartsFor, Source

_READERS: dict[str, type[Reader]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), WorkbookReader),
    **dict.fromkeys((".parquet", ".pq"), ParquetReader),
}
_PLACE = (Column(FILE, Kind.TEXT), Column(SHEET, Kind.TEXT), Column(LINE, Kind.INT))
_PLACE_NAMES = frozenset(column.name for column in _PLACE)


class FileSource(Source):
    def __init__(
        self, spec: SourceSpec, folder: Path, connections: Connections, other_file: str | None = None
    ) -> None:
        self._spec, self._other_file = spec, other_file
        self._folder = Folder(spec.file or "", folder, connections)
        self._job_names: Collection[str] = ()
        self._spelling: Spelling | None = None
        """Of the file that is being read."""

    def expect(self, names: Collection[str]) -> None:
        self._job_names = names

    def pin(self, spans: Sequence[Span]) -> None:
        self._stamps = {span.part: span.stamp for span in spans}
        if spans[0].columns:
            self._heading = Heading([loose_column(name) for name, _ in spans[0].columns], spans[0].part)

    @cached_property
    def schema(self) -> Schema:
        spec, found = self._spec, self._heading
        own = [*(spec.key or ()), *(spec.columns or ()), *(spec.types or ())]
        named = {folded(name): name for name in (*self._job_names, *own)}
        exact = {*self._job_names, *own}
        columns = [
            column if column.name in exact else column.named(named.get(folded(column.name), column.name))
            for column in found.columns
        ]
        whole = Schema(tuple(columns), owner=f"The header ({found.place})")
        # Raises for a name that the header lacks.
        whole.only(name for name in own if name not in _PLACE_NAMES)
        chosen = whole.only(spec.columns or whole.names)
        if taken := set(chosen.names) & _PLACE_NAMES:
            raise JobError(
                f"{found.place} has a column `{taken.pop()}`, a name that Haulage gives to a row's place. "
                "Rename it, or list the others under `columns`."
            )
        typed = chosen.plus(*(loose_column(name, kind) for name, kind in (spec.types or {}).items()))
        has_sheets = any(_reader_class(name) is WorkbookReader for name in self._stamps)
        key = (FILE, SHEET, LINE) if has_sheets else (FILE, LINE)
        return replace(typed.plus(*_PLACE), key=key, hidden=_PLACE_NAMES)

    def notes(self) -> list[str]:
        with reading(self._first.name):
            notes = self._first.notes()
        if not self._spec.types and any(column.loose for column in self.schema):
            notes.append("A cell is text, unless the target's column or `types` gives it another type.")
        return notes

    def split(self, parts_for: PartsFor, within: Span) -> list[Span]:
        """Only reading from the top tells a row's end from a quoted line break, so files stay whole."""
        spans = []
        for name, stamp in self._stamps.items():
            reader = self._reader(name)
            with reading(name):
                spans.append(Span(part=name, label=name, stamp=stamp, rows=reader.estimate()))
                # A workbook shows its header only when it is parsed whole, which is left to its own task.
                if not isinstance(reader, WorkbookReader):
                    self._matched(reader.heading())
        names = tuple((column.name, "text") for column in self._heading.columns if column.loose)
        return [spans[0].model_copy(update={"columns": names}), *spans[1:]]

    def read(self, span: Span, rows: int, columns: Sequence[str] | None = None) -> Iterator[Page]:
        self.confirm([span])
        reader = self._reader(span.part)
        del self._first  # A workbook's memory is given back with its reader.
        try:
            with reading(span.part):
                numerals = Numerals(span.part, self._spec.decimal, reader.decimal_marks)
                self._spelling = Spelling(numerals, Dates(span.part, self._spec.date_format))
                for found in reader.read(rows):
                    if found.frame.height:
                        yield self._page(found, span)
        except JobError:
            self.confirm([span])  # A file that is being written looks broken in many ways.
            raise
        self.confirm([span])

    def confirm(self, spans: Sequence[Span]) -> None:
        for span in spans:
            if self._folder.stamp(span.part) != span.stamp:
                raise JobError(
                    f"{span.part} was changed or removed during the run. Start a new run once it is complete."
                )

    def respelt(self, batch: Batch, wanted: Mapping[str, Column]) -> Batch:
        # A column with a type of its own was respelt as it was read.
        text = {name: to for name, to in wanted.items() if batch.schema[name].kind is Kind.TEXT}
        return self._spelling.plain(batch, text) if self._spelling else batch

    def _page(self, found: Rows, span: Span) -> Page:
        frame, matched = found.frame, self._matched(found.heading)
        frame = frame.with_columns(pl.col(FAULT_FIELD).replace({old.name: n for n, old in matched.items()}))
        cells = []
        for name, given in matched.items():
            done = convert(frame[given.name], given.named(name), self.schema[name])
            cells.append(done.values.alias(name))
            frame = frame if done.reasons is None else faulting(frame, done.reasons, name)
        place = pl.lit(span.part).alias(FILE), pl.lit(found.heading.sheet).alias(SHEET)
        frame = frame.select(*cells, *place, LINE, FAULT, FAULT_FIELD).with_row_index(ROW)
        faulty = frame.drop_nulls(FAULT)
        rejects = rejects_for(faulty, faulty[FAULT_FIELD].fill_null(""), faulty[FAULT])
        frame = frame.drop(FAULT, FAULT_FIELD)
        typed = {c.name: c for c in self.schema if c.loose and c.kind is not Kind.TEXT}
        if typed and self._spelling:
            good = self._spelling.plain(Batch(frame, self.schema).rejecting(rejects), typed)
            frame, rejects = frame.update(good.frame, on=ROW, include_nulls=True), good.rejects
        return Page(frame, self.schema, span, rejects)

    def _matched(self, heading: Heading) -> dict[str, Column]:
        """The file's column for each of the schema's. All files of a run must have the same."""
        names = [name for name in self.schema.names if name not in self.schema.hidden]
        exact = {column.name: column for column in heading.columns}
        similar = {folded(column.name): column for column in heading.columns}
        missing = [name for name in names if folded(name) not in similar]
        extra = [] if self._spec.columns else list(similar.keys() - set(map(folded, names)))
        if missing or extra:
            fault = f"lacks `{missing[0]}`" if missing else f"also has `{similar[min(extra)].name}`"
            raise JobError(
                f"The header ({heading.place}) {fault}, unlike the first one that the job reads. "
                "Narrow `file` or `sheet`, or list the columns that all have under `columns`."
            )
        return {name: exact.get(name) or similar[folded(name)] for name in names}

    @cached_property
    def _stamps(self) -> dict[str, str]:
        names = [self._folder.member(self._other_file)] if self._other_file else self._folder.matches()
        return {name: self._folder.stamp(name) for name in names}

    @cached_property
    def _heading(self) -> Heading:
        with reading(self._first.name):
            return self._first.heading()

    @cached_property
    def _first(self) -> Reader:
        """Kept, because a workbook's header costs as much as its rows."""
        return self._new_reader(next(iter(self._stamps)))

    def _reader(self, name: str) -> Reader:
        return self._first if name == self._first.name else self._new_reader(name)

    def _new_reader(self, name: str) -> Reader:
        return _reader_class(name)(self._folder.path / name, name, self._spec)


def _reader_class(name: str) -> type[Reader]:
    return _READERS.get(PurePosixPath(name).suffix.lower(), DelimitedReader)
