"""Reads the documents that have some keys, at a cost that follows the keys and not the collection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from haulage.stores.mongo import commands, packing, unpacking
from haulage.stores.mongo.commands import Collection, Filter
from haulage.stores.mongo.decoding import Document
from haulage.stores.mongo.key import ID, DocumentKey
from haulage.stores.mongo.packing import Places, Values

_KEYS_AT_ONCE, _COMPOSITE_KEYS_AT_ONCE, _KEY_BYTES_AT_ONCE = 50_000, 1_000, 4 << 20
_ENOUGH_BYTES = 8 << 20
_OURS, _HELD = "__haulage_ours", "__haulage_held"


@dataclass(frozen=True)
class Match:
    """Rows whose document was found, by their places."""

    identical: Places
    """Those that are the same, byte for byte."""
    differing: Places
    held: dict[str, Values]
    """The fields of the document of each differing row."""
    example: bytes = b""
    """One of those documents."""


@dataclass
class Lookup:
    collection: Collection
    key: DocumentKey
    collation: Document | None
    """How the index compares the text in the key, unless as bytes."""
    _roomy: bool = False
    """Whether some keys were found to lie among few other documents."""
    _crowded: int = 0
    """The most keys that were found to lie among many other documents."""

    @property
    def options(self) -> dict[str, Any]:
        """A command must compare text as the key's index does. Otherwise `union` must tell `a` from `A`."""
        return {"collation": self.collation or {"locale": "simple"}}

    def matches(
        self, rows: pl.DataFrame, ours: pl.Series, names: Sequence[str], whole: bool = False
    ) -> Iterator[Match]:
        """`ours` are the rows as documents of these fields. With `whole`, other fields are read too."""
        seen = 0
        for held in self._documents(rows, None if whole else names):
            # They mostly come in our order, which spares hashing them.
            lined_up = ours[seen : seen + len(held)]
            same = (lined_up == held[: len(lined_up)]).extend_constant(False, len(held) - len(lined_up))
            identical, others = same.arg_true().to_numpy() + seen, held.filter(~same)
            seen, rest = seen + len(held), np.delete(np.arange(rows.height), identical)
            if len(rest) and len(others):
                elsewhere = ours.gather(rest).is_in(others.implode()).to_numpy()
                others = others.filter(~others.is_in(ours.gather(rest[elsewhere]).implode()))
                identical, rest = np.append(identical, rest[elsewhere]), rest[~elsewhere]
            if not (len(rest) and len(others)):
                yield Match(identical, rest[:0], {})
                continue
            fields = unpacking.fields(others, names)
            at, held_at = self._paired(rows[rest], fields)
            paired = {name: values[held_at] for name, values in fields.items()}
            yield Match(identical, rest[at], paired, others[int(held_at[0])] if len(at) else b"")

    def _paired(self, rows: pl.DataFrame, held: dict[str, Values]) -> tuple[Places, Places]:
        """The places of the rows and of the documents that share a key."""
        keys = {name: held[name] for name in self.key.names}
        ours = self.key.as_documents(rows).to_frame(ID).with_row_index(_OURS)
        theirs = pl.Series(packing.documents(keys).payloads).to_frame(ID).with_row_index(_HELD)
        pairs = ours.join(theirs, ID).drop(ID)
        if pairs[_OURS].n_unique() < ours.height and pairs.height < theirs.height:
            # Other bytes may be the same key, as 1 and 1.0 are.
            left = theirs.join(pairs, _HELD, "anti")[_HELD]
            decoded = self.key.of({name: values[left.to_numpy()] for name, values in keys.items()})
            numbered = rows[decoded.columns].with_row_index(_OURS)
            pairs = pl.concat([pairs, numbered.join(decoded.hstack([left]), decoded.columns)[_OURS, _HELD]])
        return pairs[_OURS].to_numpy(), pairs[_HELD].to_numpy()

    def _documents(self, rows: pl.DataFrame, names: Sequence[str] | None) -> Iterator[pl.Series]:
        """The rows' documents, maybe twice, and maybe some others."""
        gathered = pl.Series(dtype=pl.Binary)
        for found in (found for part in self.parts(rows) for found in self._holding(part, names)):
            if gathered.append(found).estimated_size() >= _ENOUGH_BYTES:
                yield gathered
                gathered = gathered.clear()
        if len(gathered):
            yield gathered

    def _holding(self, keys: pl.DataFrame, names: Sequence[str] | None) -> Iterator[pl.Series]:
        """A loose filter costs the server less, unless many other documents match it."""
        is_composite = len(self.key.fields) > 1
        is_ordered = self.key.has_ranges and self.collation is None
        if is_composite or (is_ordered and keys.height > 2 * self._crowded):
            room = keys.height * 3 // 2 + 2
            loose = self.key.among(keys) if is_composite else self.key.around(keys)
            # Counting reads only the index, so it is the cheaper way to be wrong the first time.
            if self._roomy or self.collection.count_documents(loose, limit=room, **self.options) < room:
                for found in self._find(loose, names, limit=room):
                    room -= len(found)
                    yield found
                if room:
                    self._roomy = True
                    return
            self._crowded = keys.height
        yield from self._find(self.key.exactly(keys), names)

    def _find(self, query: Filter, names: Sequence[str] | None, **options: Any) -> Iterator[pl.Series]:
        projection = {"projection": {ID: 0} | dict.fromkeys(names, 1)} if names else {}
        return commands.find(self.collection, query, **projection, **options, **self.options)

    def keys(self, query: Filter) -> Iterator[pl.DataFrame]:
        """The keys of those matching documents that could be ours."""
        for found in self._find(query, self.key.names):
            yield self.key.of(unpacking.fields(found, self.key.names)).drop_nulls()

    def parts(self, rows: pl.DataFrame, key: DocumentKey | None = None) -> Iterator[pl.DataFrame]:
        """The rows' keys in order, as many at a time as one filter can name."""
        names = [column.name for column in (key or self.key).columns]
        keys = pl.DataFrame([rows[name] for name in names]).sort(pl.all())
        most = _KEYS_AT_ONCE if len(self.key.fields) == 1 else _COMPOSITE_KEYS_AT_ONCE
        fitting = _KEY_BYTES_AT_ONCE * keys.height // (keys.estimated_size() + 1)
        return keys.iter_slices(max(1, min(most, int(fitting))))
