"""Reads and writes that carry documents as bytes. The driver's own make a Python object of each document."""

import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import bson
import polars as pl
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS, RawBSONDocument
from pymongo.collection import Collection as DriverCollection
from pymongo.errors import OperationFailure, WriteError

from haulage.stores.mongo import packing, unpacking
from haulage.stores.mongo.decoding import OPTIONS, Document, decoded
from haulage.stores.mongo.failures import raise_unless_about_row

Collection = DriverCollection[Document]
Filter = Mapping[str, Any]

# Few enough that a reply has room for an error about each document.
_WRITE_BYTES, _WRITE_DOCUMENTS = 4 << 20, 10_000
_READ_DOCUMENTS = 50_000
_MAJORITY_WAIT_MS = 120_000
_BATCH = re.compile(rb"\x04(first|next)Batch\0")


class _Stream(RawBSONDocument):
    """Documents one after another, which is how a write carries them: the driver copies `raw` as it is."""

    def __init__(self, documents: bytes) -> None:
        self._documents = documents

    @property
    def raw(self) -> bytes:
        return self._documents


def find(collection: Collection, query: Filter, **options: Any) -> Iterator[pl.Series]:
    """The matching documents, at most 16 MiB at a time."""
    database, name = collection.database, collection.name
    command = {"find": name, "filter": query, "readConcern": collection.read_concern.document, **options}
    with database.client.start_session(causal_consistency=False) as session:
        while True:
            sized = command | {"batchSize": _READ_DOCUMENTS}
            reply = database.command(sized, codec_options=DEFAULT_RAW_BSON_OPTIONS, session=session)
            documents, cursor = _opened(memoryview(reply["cursor"].raw))
            if len(documents):
                yield documents
            if not cursor:
                return
            command = {"getMore": cursor, "collection": name}


def write(
    collection: Collection, verb: Literal["insert", "update"], statements: pl.Series
) -> dict[int, Document]:
    """The server's error for each statement that it refused, by place. The others are carried out."""
    refused = {}
    for first, stream in packing.streams(statements, _WRITE_BYTES, _WRITE_DOCUMENTS):
        command = {
            verb: collection.name,
            "documents" if verb == "insert" else "updates": [_Stream(stream)],
            "ordered": False,
            "writeConcern": {"wtimeout": _MAJORITY_WAIT_MS, **collection.write_concern.document},
        }
        reply = collection.database.command(command, codec_options=OPTIONS)
        if unconfirmed := reply.get("writeConcernError"):
            raise OperationFailure(unconfirmed["errmsg"], unconfirmed["code"], unconfirmed)
        for error in reply.get("writeErrors", ()):
            raise_unless_about_row(error)
            refused[first + error["index"]] = error
    return refused


def update_singly(collection: Collection, statements: pl.Series) -> dict[int, Document]:
    """As `write`, for changes to a shard key, which MongoDB takes only as retryable writes, one at a time."""
    refused = {}
    for at, statement in enumerate(map(decoded, statements)):
        try:
            collection.update_one(statement["q"], statement["u"], collation=statement.get("collation"))
        except WriteError as error:
            refused[at] = dict(error.details or {})
            raise_unless_about_row(refused[at])
    return refused


def _opened(cursor: memoryview) -> tuple[pl.Series, bson.Int64]:
    """The documents and the id in a reply's cursor, without decoding the documents."""
    start = next(_BATCH.finditer(cursor)).end()
    end = start + struct.unpack_from("<i", cursor, start)[0]
    rest = b"".join([cursor[4:start], bson.encode({}), cursor[end:]])
    return unpacking.split(cursor[start:end]), bson.decode(struct.pack("<i", len(rest) + 4) + rest)["id"]
