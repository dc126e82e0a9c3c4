"""Upsert each row of `metadata` into the document of its sha256, adding the file's name to a set."""

from pymongo import UpdateOne

from benchmarks.scripts.documents import target_collection
from benchmarks.scripts.parallel import connect, in_parallel, stream

COLUMNS = "lower(sha256), md5, sha1, file_name || iif(extension = '', '', '.' || extension)"


def merge(share: str) -> None:
    files = target_collection("files")
    for _, rows in stream(connect("source"), f"SELECT {COLUMNS} FROM metadata WHERE {share}"):
        updates = [
            UpdateOne(
                {"_id": key},
                {"$set": {"md5": md5, "sha1": sha1, "status": 1}, "$addToSet": {"names": name}},
                True,
            )
            for key, md5, sha1, name in rows
        ]
        files.bulk_write(updates, ordered=False)


if __name__ == "__main__":
    in_parallel(merge, "metadata", "metadata_id")
