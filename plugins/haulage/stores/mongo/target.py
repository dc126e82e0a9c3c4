"""A collection as a target. Rows become BSON once, and are then written and compared as bytes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property

import polars as pl
from pymongo.errors import CollectionInvalid

from haulage.data.batch import ROW, Batch, all_rejects, no_rejects, rejects_for
from haulage.data.convert import fit
from haulage.data.keys import Span, matching, not_matching
from haulage.data.schema import Kind, Schema
from haulage.stores.connection import Connection
from haulage.stores.mongo import commands, failures, packing, preflight
from haulage.stores.mongo.catalog import Description, describe
from haulage.stores.mongo.commands import Collection
from haulage.stores.mongo.decoding import Document, decoded
from haulage.stores.mongo.encoding import encoded, prepared, stored
from haulage.stores.mongo.key import ID, DocumentKey
from haulage.stores.mongo.lookup import Lookup
from haulage.stores.mongo.updates import Update, Updates
from haulage.stores.protocol import MATCH, Difference, Shape, Target

_DOCUMENT = "__haulage_document"
_COMPARED = "__haulage_compared"
"""The document without the fields that are never compared."""
_UPDATE = "__haulage_update"
_OURS, _HELD = "__haulage_ours", "__haulage_held"

_MAX_DOCUMENT_BYTES = 16 << 20
_ALWAYS_COUNTED = 1_000_000
_TRIES_A_VALUE = 20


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

    @property
    def schema(self) -> Schema:
        return self._schema

    def exists(self) -> bool:
        self._forget()
        return self._description.kind is not None

    def check(self) -> list[str]:
        preflight.check_fields(self.shape, self.schema, self._key)
        if not self.exists():
            return []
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
                names = dict.fromkeys([*(self.shape.spec.children_of or ()), *self.key])
                self._collection.create_index(list(names), unique=True)
        self._forget()

    def encode(self, batch: Batch) -> Batch:
        lossy = self.shape.spec.lossy or ()
        batch = fit(batch, self.schema, lossy)
        ready, rejects = [batch.frame[ROW]], []
        for column in self.schema:
            done = prepared(batch.frame[column.name], column, column.name in lossy)
            values = done.values.fill_null([]) if self.shape.rule(column.name) == "union" else done.values
            ready.append(values.alias(column.name))
            if done.reasons is not None:
                rejects.append(rejects_for(batch.frame, column.name, done.reasons))
        rows = self._key.placed(Batch(pl.DataFrame(ready), self.schema).rejecting(*rejects).frame)
        batch = batch.rejecting(*rejects)

        # The server stores `_id` first.
        columns = sorted([*self._key.fields, *self._values], key=lambda column: column.name != ID)
        fields = {column.name: encoded(rows[column.name], column) for column in columns}
        whole = compared = pl.Series(packing.documents(fields).payloads)
        if len(self._compared) < len(fields):
            watched = {name: values for name, values in fields.items() if name in self._compared}
            compared = pl.Series(packing.documents(watched).payloads)
        batch = replace(
            batch, frame=batch.frame.with_columns(whole.alias(_DOCUMENT), compared.alias(_COMPARED))
        )
        if not (too_large := whole.bin.size() > _MAX_DOCUMENT_BYTES).any():
            return batch
        largest = max(fields, key=lambda name: fields[name].payloads.filter(too_large.to_arrow()).nbytes)
        return batch.rejecting_where(too_large, largest, failures.TOO_LARGE)

    def compare(self, rows: pl.DataFrame, span: Span | None = None) -> Difference:
        """The rows' own first and last key make a tighter range than `span`."""
        rows = rows.drop(Difference.FIELD, _UPDATE, strict=False)
        ours, found = rows[_COMPARED], pl.repeat(False, rows.height, eager=True)
        updates: dict[int, Update] = {}
        settled: set[int] = set()
        needed, documents = self._updates.needed, rows[_DOCUMENT]
        with self._errors():
            for held in self._lookup.documents(rows, self._compared):
                same = ours.is_in(held.implode())
                found |= same
                if same.sum() == len(held):
                    continue
                for at, document in self._paired(rows, held.filter(~held.is_in(ours.implode()))):
                    settled.add(at)
                    if update := needed(decoded(documents[at]), document):
                        updates[at] = update
        # Shards can each hold a document with one `_id`. One that equals ours is ours.
        places = sorted(at for at in updates if not found[at])
        changed = rows[pl.Series(places, dtype=pl.UInt32)].with_columns(
            pl.Series(Difference.FIELD, [updates[at].field for at in places], pl.String),
            pl.Series(_UPDATE, [updates[at].statement for at in places], pl.Binary),
        )
        return Difference(rows.filter(~found.scatter(sorted(settled), True)), changed)

    def write(self, difference: Difference) -> pl.DataFrame:
        with self._errors():
            return all_rejects([*self._insert(difference.missing), *self._update(difference.changed)])

    def absent(self, keys: pl.DataFrame) -> pl.DataFrame:
        if keys.is_empty():
            return keys
        # The order of a projection's fields depends on the index or the document that it came from.
        by_bytes = len(self._key.fields) == 1
        ours, lacking = (
            pl.Series(packing.documents(self._key.encoded(keys)).payloads),
            keys.with_row_index(_OURS),
        )
        with self._errors():
            for held in self._lookup.documents(keys, self._key.names):
                if by_bytes:
                    lacking = lacking.filter(~ours.gather(lacking[_OURS]).is_in(held.implode()))
                    held = held.filter(~held.is_in(ours.implode())) if lacking.height else held.clear()
                for others, _ in self._lookup.opened(held):
                    lacking = not_matching(lacking, others)
        return lacking.drop(_OURS)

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
        spellings = packing.documents(self._key.encoded(rows)).payloads.to_pylist()
        with self._errors():
            for query, spelling in zip(self._key.each(rows), spellings, strict=True):
                self._collection.update_one(query, {"$set": decoded(spelling)}, **self._lookup.options)

    def _paired(self, rows: pl.DataFrame, documents: pl.Series) -> Iterator[tuple[int, Document]]:
        """Those documents that have the key of a row, each with that row's place."""
        ours = pl.DataFrame([rows[name] for name in self.key]).with_row_index(_OURS)
        for keys, contents in self._lookup.opened(documents):
            pairs = ours.join(keys.with_row_index(_HELD), self.key).select(_OURS, _HELD)
            yield from ((at, contents[held]) for at, held in pairs.iter_rows())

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
        stuck = rows.filter(rows[_UPDATE].is_null())
        reason = "is of another type in the document, so `min` or `max` cannot compare the two"
        yield rejects_for(stuck, stuck[Difference.FIELD], reason)
        rows = rows.filter(rows[_UPDATE].is_not_null())
        moves = rows[Difference.FIELD].is_in(self._description.sharding.fields)
        staying, moving = rows.filter(~moves), rows.filter(moves)
        yield _rejects(staying, commands.write(self._collection, "update", staying[_UPDATE]))
        yield _rejects(moving, commands.update_singly(self._collection, moving[_UPDATE]))

    @cached_property
    def _description(self) -> Description:
        with self._errors():
            return describe(self._collection)

    def _forget(self) -> None:
        self.__dict__.pop("_description", None)

    @property
    def _lookup(self) -> Lookup:
        has_text = any(column.kind in (Kind.TEXT, Kind.TIME) for column in self._key.columns)
        collation = self._description.collation(self._key.names) if has_text else None
        return Lookup(self._collection, self._key, collation)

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
        return Updates({name: self.shape.rule(name) for name in names}, address, self._lookup.options)

    def _errors(self) -> AbstractContextManager[None]:
        return failures.translated(self._connection)


def _rejects(rows: pl.DataFrame, refused: dict[int, Document]) -> pl.DataFrame:
    if not refused:
        return no_rejects()
    field, reason, detail = (
        pl.Series(texts) for texts in zip(*map(failures.refusal, refused.values()), strict=True)
    )
    return rejects_for(rows[list(refused)], field, reason, detail)
