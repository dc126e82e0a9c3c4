"""A collection as a target. Rows become BSON once, and are then written and compared as bytes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from pymongo.errors import CollectionInvalid

from haulage.data.batch import Batch, all_rejects, no_rejects, rejects_for
from haulage.data.convert import fit
from haulage.data.keys import Span, matching
from haulage.data.schema import Kind, Schema
from haulage.stores.connection import Connection
from haulage.stores.mongo import commands, failures, packing, preflight, unpacking
from haulage.stores.mongo.catalog import Description, describe
from haulage.stores.mongo.commands import Collection
from haulage.stores.mongo.decoding import Document, decoded
from haulage.stores.mongo.encoding import encoded, prepared, stored
from haulage.stores.mongo.key import ID, DocumentKey
from haulage.stores.mongo.lookup import Lookup
from haulage.stores.mongo.updates import STATEMENT, UPDATES, Updates
from haulage.stores.protocol import MATCH, Difference, Shape, Target

_DOCUMENT = "__haulage_document"
_COMPARED = "__haulage_compared"
"""The document without the fields that are never compared."""
_OURS, _HELD = "__haulage_ours", "__haulage_held"

_MAX_DOCUMENT_BYTES = 16 << 20
_ALWAYS_COUNTED = 1_000_000
_TRIES_A_VALUE = 20
_FEW_DOCUMENTS = 1000


class MongoTarget(Target):
    stores_exactly = True

    def __init__(self, shape: Shape, collection: Collection, connection: Connection) -> None:
        super().__init__(shape)
        self._collection, self._connection = collection, connection
        moved = ID not in shape.fields and shape.spec.key in (None, [ID])
        columns = {column.name: stored(column) for column in shape.fields}
        key = DocumentKey(tuple(columns[name] for name in self.key), moved)
        if key.has_ranges and all(column.kind is Kind.INT for column in key.columns):
            columns |= {column.name: replace(column, ordering="number") for column in key.columns}
        self._key = key
        self._schema = Schema(tuple(columns.values()), shape.fields.key, owner=shape.spec.label)
        self._values = [column for column in self._schema if column.name not in self.key]
        self._held_order: list[str] = []
        """How most documents order their fields, of late. Ours in that order can be compared as bytes."""

    @property
    def schema(self) -> Schema:
        return self._schema

    def exists(self) -> bool:
        self._forget()
        return self._description.kind is not None

    def check(self) -> list[str]:
        preflight.check_fields(self.shape, self.schema, self._key)
        if not self.exists():
            return self.shape.newness_notes
        found = self._description
        preflight.check_collection(self.shape, self._key, self._collection, found)
        notes = list(preflight.advice(self.shape, self._key, found))
        if found.sharding.idle_shards and self.is_empty():
            notes.append(preflight.presplit_advice(self.shape, self._key, self._collection, found))
        return notes

    def create(self) -> None:
        if self.exists():
            return
        with self._errors():
            if ID in self._key.names:
                with suppress(CollectionInvalid):  # Another run was faster.
                    self._collection.database.create_collection(self._collection.name)
            else:
                # This creates the collection too, so that no crash can leave it without its index.
                self._collection.create_index(self.shape.indexed_key, unique=True)
        self._forget()

    def encode(self, batch: Batch) -> Batch:
        lossy = self.shape.spec.lossy or ()
        batch = fit(batch, self.schema, lossy)
        ready = {c.name: prepared(batch.frame[c.name], c, c.name in lossy) for c in self.schema}
        for name in self.shape.spec.fields_with("union"):
            ready[name] = ready[name].map(lambda lists: lists.fill_null([]))
        done = batch.with_checked(ready)
        rows, batch = self._key.placed(done.frame), batch.rejecting(done.rejects)

        # The server stores `_id` first.
        columns = sorted([*self._key.fields, *self._values], key=lambda column: column.name != ID)
        fields = {column.name: encoded(rows[column.name], column) for column in columns}
        whole = compared = pl.Series(packing.documents(fields).payloads)
        watched = set(self._compared)
        order = [name for name in self._held_order or fields if name in watched]
        if order != list(fields):
            compared = pl.Series(packing.documents({name: fields[name] for name in order}).payloads)
        batch = replace(
            batch, frame=batch.frame.with_columns(whole.alias(_DOCUMENT), compared.alias(_COMPARED))
        )
        if not (too_large := whole.bin.size() > _MAX_DOCUMENT_BYTES).any():
            return batch
        largest = max(fields, key=lambda name: fields[name].payloads.filter(too_large.to_arrow()).nbytes)
        return batch.rejecting_where(too_large, largest, failures.TOO_LARGE)

    def compare(self, rows: pl.DataFrame, span: Span | None = None) -> Difference:
        """The rows' own first and last key make a tighter range than `span`."""
        rows = rows.drop(Difference.FIELD, STATEMENT, strict=False)
        identical, present = np.zeros((2, rows.height), bool)
        updates, found = self._updates, [pl.DataFrame(schema={_OURS: pl.Int64, **UPDATES})]
        with self._errors():
            for match in self._lookup.matches(rows, rows[_COMPARED], self._compared, self._reads_whole):
                identical[match.identical] = present[match.differing] = True
                if len(match.differing) > len(match.identical) + _FEW_DOCUMENTS:
                    # An update appends the fields that a document lacks, sorted by name.
                    self._held_order = list(dict.fromkeys([*decoded(match.example), *sorted(self._compared)]))
                if len(match.differing):
                    ours = unpacking.fields(rows[_DOCUMENT].gather(match.differing), list(updates.rules))
                    places = pl.Series(_OURS, match.differing)
                    found.append(updates.needed(ours, match.held).insert_column(0, places))
        needed = pl.concat(found).drop_nulls(Difference.FIELD).unique(_OURS).sort(_OURS)
        # Shards can each hold a document with one `_id`. One that equals ours is ours.
        needed = needed.filter(~identical[needed[_OURS]])
        return Difference(rows.filter(~(identical | present)), rows[needed[_OURS]].hstack(needed.drop(_OURS)))

    def write(self, difference: Difference) -> pl.DataFrame:
        with self._errors():
            return all_rejects([*self._insert(difference.missing), *self._update(difference.changed)])

    def absent(self, keys: pl.DataFrame) -> pl.DataFrame:
        if keys.is_empty():
            return keys
        present = np.zeros(keys.height, bool)
        with self._errors():
            for match in self._lookup.matches(keys, self._key.as_documents(keys), self._key.names):
                present[match.identical] = present[match.differing] = True
        return keys.filter(~present)

    def count(self, span: Span | None = None) -> int | None:
        query = self._key.within(span)
        with self._errors():
            if self.shape.mirror:
                return self._collection.count_documents(query)
            if span is None or not query:
                return self._collection.estimated_document_count()
            # The first and the last range are open, and may hold any number of other people's documents.
            too_many = _ALWAYS_COUNTED + 4 * span.rows
            count = self._collection.count_documents(query, limit=too_many)
        return count if count < too_many else None

    def is_empty(self) -> bool:
        with self._errors():
            return self._collection.find_one({}, {ID: 1}) is None

    def keys(self, span: Span | None = None) -> Iterator[pl.DataFrame]:
        with self._errors():
            yield from self._lookup.keys(self._key.within(span))

    def keys_under(self, parents: pl.DataFrame) -> pl.DataFrame:
        names = self.shape.spec.children_of or self.key
        parents = pl.DataFrame([parents[name] for name in names]).unique()
        part = (
            self._key if self._key.moved else DocumentKey(tuple(self.schema[n] for n in names), moved=False)
        )
        found = [pl.DataFrame(schema=self.schema.only(self.key).dtypes)]
        with self._errors():
            for some in self._lookup.parts(parents, part):
                found += [matching(keys, some) for keys in self._lookup.keys(part.among(some))]
        return pl.concat(found)

    def delete(self, keys: pl.DataFrame) -> None:
        with self._errors():
            for part in self._lookup.parts(keys):
                self._collection.delete_many(self._key.exactly(part), **self._lookup.options)

    def namesakes(self, rows: pl.DataFrame) -> pl.DataFrame:
        found = [rows.clear().select(self.key).with_row_index(MATCH)]
        with self._errors():
            for at, query in enumerate(self._key.each(rows) if self._lookup.collation else ()):
                found += [keys.with_row_index(MATCH, at) for keys in self._lookup.keys(query)]
        held = pl.concat(found)
        return held.filter(held[self.key].to_struct() != rows[held[MATCH]][self.key].to_struct())

    def respell(self, rows: pl.DataFrame) -> None:
        if ID in self._key.names:
            return  # It cannot change, so these rows end up rejected.
        spellings = self._key.as_documents(rows)
        with self._errors():
            for query, spelling in zip(self._key.each(rows), spellings, strict=True):
                self._collection.update_one(query, {"$set": decoded(spelling)}, **self._lookup.options)

    def _insert(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        held = {*self._key.names, *(column.name for column in self._values)}
        for names in (
            names for names in self._description.unique_fields if set(names) != set(self._key.names)
        ):
            # One row of each value can land, and each clash on a value costs the server more than the last.
            values = [rows[name] for name in names if name in held]
            place = pl.int_range(pl.len()).over(values) if values else pl.int_range(pl.len())
            yield rejects_for(rows.filter(place >= _TRIES_A_VALUE), *failures.clash(names))
            rows = rows.filter(place < _TRIES_A_VALUE)
        refused = commands.write(self._collection, "insert", rows[_DOCUMENT])
        if clashes := [at for at, error in refused.items() if error["code"] == failures.DUPLICATE_KEY]:
            # Where another writer inserted the key first, the row is there now, and the engine updates it.
            for at in set(clashes) - set(self.absent(rows.with_row_index(_HELD)[clashes])[_HELD]):
                del refused[at]
        yield _rejects(rows, refused)

    def _update(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if rows.is_empty():
            return
        stuck = rows.filter(rows[STATEMENT].is_null())
        reason = "is of another type in the document, so `min` or `max` cannot compare the two"
        yield rejects_for(stuck, stuck[Difference.FIELD], reason)
        rows = rows.filter(rows[STATEMENT].is_not_null())
        moves = rows[Difference.FIELD].is_in(self._description.sharding.fields)
        staying, moving = rows.filter(~moves), rows.filter(moves)
        yield _rejects(staying, commands.write(self._collection, "update", staying[STATEMENT]))
        yield _rejects(moving, commands.update_singly(self._collection, moving[STATEMENT]))

    @cached_property
    def _description(self) -> Description:
        with self._errors():
            return describe(self._collection)

    def _forget(self) -> None:
        for known in ("_description", "_lookup", "_reads_whole"):
            vars(self).pop(known, None)

    @cached_property
    def _lookup(self) -> Lookup:
        has_text = any(column.kind in (Kind.TEXT, Kind.TIME) for column in self._key.columns)
        collation = self._description.collation(self._key.names) if has_text else None
        return Lookup(self._collection, self._key, collation)

    @cached_property
    def _reads_whole(self) -> bool:
        """Picking fields costs the server a fifth more, in vain if documents seem to have no others."""
        written = {ID, *(column.name for column in self._values)}
        sample = self._collection.find_one() or {}
        return set(self._compared) >= {*written, *sample}

    @property
    def _compared(self) -> list[str]:
        """An update needs the document's shard key, whatever its rule."""
        unwatched = set(self.shape.spec.fields_with("keep", "touch")) - set(self._description.sharding.fields)
        return [*self._key.names, *(column.name for column in self._values if column.name not in unwatched)]

    @property
    def _updates(self) -> Updates:
        sharding = self._description.sharding
        names = sorted((column.name for column in self._values), key=lambda name: name not in sharding.fields)
        address = [*self._key.names, *sharding.key]
        return Updates({name: self.shape.rule(name) for name in names}, address, **self._lookup.options)

    def _errors(self) -> AbstractContextManager[None]:
        return failures.translated(self._connection)


def _rejects(rows: pl.DataFrame, refused: dict[int, Document]) -> pl.DataFrame:
    if not refused:
        return no_rejects()
    field, reason, detail = (
        pl.Series(texts) for texts in zip(*map(failures.refusal, refused.values()), strict=True)
    )
    return rejects_for(rows[list(refused)], field, reason, detail)
