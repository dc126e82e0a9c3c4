"""Reads the documents that have some keys, at a cost that follows the keys and not the collection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from haulage.stores.mongo import commands
from haulage.stores.mongo.commands import Collection, Filter
from haulage.stores.mongo.decoding import Document, decoded
from haulage.stores.mongo.key import ID, DocumentKey

_KEYS_AT_ONCE, _COMPOSITE_KEYS_AT_ONCE, _KEY_BYTES_AT_ONCE = 50_000, 1_000, 4 << 20
_DECODED_AT_ONCE = 5_000
_ENOUGH_BYTES = 8 << 20


@dataclass(frozen=True)
class Lookup:
    collection: Collection
    key: DocumentKey
    collation: Document | None
    """How the index compares the text in the key, unless as bytes."""

    @property
    def options(self) -> dict[str, Any]:
        """A command must compare text as the key's index does. Otherwise `union` must tell `a` from `A`."""
        return {"collation": self.collation or {"locale": "simple"}}

    def documents(self, rows: pl.DataFrame, names: Sequence[str]) -> Iterator[pl.Series]:
        """These fields of the rows' documents, and maybe of some others."""
        gathered = pl.Series(dtype=pl.Binary)
        for part in self.parts(rows):
            query = self._filter(part)
            for found in self.find(query, names) if query else ():
                if gathered.append(found).estimated_size() >= _ENOUGH_BYTES:
                    yield gathered
                    gathered = gathered.clear()
        yield gathered

    def find(self, query: Filter, names: Sequence[str]) -> Iterator[pl.Series]:
        projection = {ID: 0} | dict.fromkeys(names, 1)
        return commands.find(self.collection, query, projection=projection, **self.options)

    def keys(self, query: Filter) -> Iterator[pl.DataFrame]:
        """The keys of those matching documents that could be ours."""
        for found in self.find(query, self.key.names):
            yield pl.concat(keys for keys, _ in self.opened(found)).drop_nulls()

    def opened(self, documents: pl.Series) -> Iterator[tuple[pl.DataFrame, list[Document]]]:
        """Keys and contents, a few at a time: a decoded document takes ten times the memory."""
        for start in range(0, len(documents), _DECODED_AT_ONCE):
            contents = [decoded(raw) for raw in documents.slice(start, _DECODED_AT_ONCE).to_list()]
            yield self.key.of(contents), contents

    def parts(self, rows: pl.DataFrame, key: DocumentKey | None = None) -> Iterator[pl.DataFrame]:
        """The rows' keys in order, as many at a time as one filter can name."""
        names = [column.name for column in (key or self.key).columns]
        keys = pl.DataFrame([rows[name] for name in names]).sort(pl.all())
        most = _KEYS_AT_ONCE if len(self.key.fields) == 1 else _COMPOSITE_KEYS_AT_ONCE
        fitting = _KEY_BYTES_AT_ONCE * keys.height // (keys.estimated_size() + 1)
        return keys.iter_slices(max(1, min(most, int(fitting))))

    def _filter(self, keys: pl.DataFrame) -> Filter | None:
        """A loose filter costs the server less, if few other documents match it. None if nothing matches."""
        if len(self.key.fields) > 1:
            loose = self.key.among(keys)
        elif self.key.has_ranges and self.collation is None:
            loose = self.key.around(keys)
        else:
            return self.key.exactly(keys)
        too_many = keys.height * 3 // 2 + 2
        count = self.collection.count_documents(loose, limit=too_many, **self.options)
        return None if count == 0 else loose if count < too_many else self.key.exactly(keys)
