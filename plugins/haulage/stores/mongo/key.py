"""Where a row's key lies in its document, and the filters that find documents by it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl
from bson import Decimal128, MaxKey
from bson.raw_bson import RawBSONDocument

from haulage.data.keys import Key, Span
from haulage.data.schema import Column, Kind
from haulage.stores.mongo import packing
from haulage.stores.mongo.commands import Filter
from haulage.stores.mongo.decoding import carried, decoded, objects
from haulage.stores.mongo.encoding import encoded, prepared
from haulage.stores.mongo.packing import Values

ID = "_id"
_SORTED_AS_IN_POLARS = (Kind.INT, Kind.TEXT, Kind.DATE, Kind.DATETIME)


@dataclass(frozen=True)
class DocumentKey:
    columns: tuple[Column, ...]
    moved: bool
    """The columns are not fields of the document, but its `_id`."""

    @cached_property
    def fields(self) -> tuple[Column, ...]:
        if not self.moved:
            return self.columns
        return (
            Column(ID, Kind.STRUCT, children=self.columns) if self._nested else self.columns[0].named(ID),
        )

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def has_ranges(self) -> bool:
        """Whether one index range holds the keys between two of ours, if the index compares text as bytes."""
        return len(self.fields) == 1 and all(column.kind in _SORTED_AS_IN_POLARS for column in self.columns)

    def placed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with their key under the names that it has in a document."""
        if not self.moved:
            return rows
        own = pl.DataFrame([rows[column.name] for column in self.columns])
        return rows.with_columns((own.to_struct() if self._nested else own.to_series()).alias(ID))

    def encoded(self, rows: pl.DataFrame) -> dict[str, Values]:
        placed = self.placed(rows)
        return {f.name: encoded(prepared(placed[f.name], f).values, f) for f in self.fields}

    def as_documents(self, rows: pl.DataFrame) -> pl.Series:
        return pl.Series(packing.documents(self.encoded(rows)).payloads)

    def of(self, held: Mapping[str, Values]) -> pl.DataFrame:
        """The key of each document with these fields. One that cannot be ours has a null in it."""
        found = [
            pl.Series(f.name, [carried(value, f) for value in objects(held[f.name])], f.dtype)
            for f in self.fields
        ]
        if self._nested:
            return found[0].struct.unnest()
        return pl.DataFrame([values.alias(c.name) for values, c in zip(found, self.columns, strict=True)])

    def each(self, rows: pl.DataFrame) -> list[Filter]:
        """A filter for each row. `$eq` keeps a value that looks like an operator a value."""
        equal = {name: packing.documents({"$eq": values}) for name, values in self.encoded(rows).items()}
        return [RawBSONDocument(raw) for raw in packing.documents(equal).payloads.to_pylist()]

    def among(self, rows: pl.DataFrame) -> Filter:
        """Each field holds one of the rows' values. For a key of several fields, that finds others too."""
        lists = {
            n: packing.arrays(values, np.array([rows.height])) for n, values in self.encoded(rows).items()
        }
        return {
            n: RawBSONDocument(packing.documents({"$in": v}).payloads[0].as_py()) for n, v in lists.items()
        }

    def exactly(self, rows: pl.DataFrame) -> Filter:
        return self.among(rows) if len(self.fields) == 1 else {"$or": self.each(rows)}

    def around(self, sorted_rows: pl.DataFrame) -> Filter:
        """From the first row's key to the last one's."""
        ends = self.as_documents(sorted_rows[[0, -1]])
        (name,) = self.names
        return {name: {"$gte": decoded(ends[0])[name], "$lte": decoded(ends[1])[name]}}

    def within(self, span: Span | None) -> Filter:
        """A span's keys are integers."""
        bounds = {} if span is None else {"$gt": span.after, "$lte": span.upto}
        given = {operator: self._bound(key) for operator, key in bounds.items() if key is not None}
        return {self.names[0]: given} if given else {}

    def _bound(self, key: Key) -> Any:
        numbers = [int(text) if -(2**63) <= int(text) < 2**63 else Decimal128(text) for text in key]
        if not self._nested:
            return numbers[0]
        return dict(zip_longest((column.name for column in self.columns), numbers, fillvalue=MaxKey()))

    @property
    def _nested(self) -> bool:
        return self.moved and len(self.columns) > 1
