"""Upsert a MySQL table that starts with `id` into MongoDB. Arguments: the table, and `replace` or `set`."""

import sys
from functools import partial

from pymongo import ReplaceOne, UpdateOne

from benchmarks.scripts.documents import source_with_bson_values, target_collection
from benchmarks.scripts.parallel import in_parallel, stream


def copy(table: str, how: str, share: str) -> None:
    collection = target_collection(table)
    for names, rows in stream(source_with_bson_values(), f"SELECT * FROM {table} WHERE {share}"):
        fields = ["_id", *names[1:]]
        documents = (dict(zip(fields, row)) for row in rows)  # noqa: B905 (`strict` costs time for each row)
        if how == "replace":
            collection.bulk_write([ReplaceOne({"_id": d["_id"]}, d, True) for d in documents], ordered=False)
        else:
            updates = [UpdateOne({"_id": d.pop("_id")}, {"$set": d}, True) for d in documents]
            collection.bulk_write(updates, ordered=False)


if __name__ == "__main__":
    in_parallel(partial(copy, sys.argv[1], sys.argv[2]), sys.argv[1], "id")
