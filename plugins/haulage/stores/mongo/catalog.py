"""What the server says about a collection: its options, indexes and shard key."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pymongo.errors import OperationFailure

from haulage.stores.mongo.commands import Collection
from haulage.stores.mongo.decoding import Document
from haulage.stores.mongo.failures import UNAUTHORIZED


@dataclass(frozen=True)
class Sharding:
    key: Document = field(default_factory=dict)
    """Empty unless the collection is sharded."""
    idle_shards: Sequence[str] = ()
    """While all of the collection is one range on one shard: the other shards."""
    unknown: bool = False
    """This user may not read the cluster's catalog."""

    @property
    def fields(self) -> list[str]:
        return [path.split(".")[0] for path in self.key]


@dataclass(frozen=True)
class Description:
    kind: str | None = None
    """collection, view or timeseries. None if it does not exist."""
    options: Document = field(default_factory=dict)
    indexes: Sequence[Document] = ()
    sharding: Sharding = field(default_factory=Sharding)

    def unique_index(self, names: Sequence[str]) -> Document | None:
        """One that lets no two documents agree in these fields."""
        for index in self.indexes:
            unique = index.get("unique") or index["key"] == {"_id": 1}
            whole = "partialFilterExpression" not in index and not index.get("hidden")
            if unique and whole and set(index["key"]) <= set(names):
                return index
        return None

    @property
    def unique_fields(self) -> list[list[str]]:
        """The fields of each unique index, besides `_id`'s, that covers every document and no nested path."""
        whole = (
            i for i in self.indexes if i.get("unique") and not {"sparse", "partialFilterExpression"} & set(i)
        )
        return [list(i["key"]) for i in whole if not any("." in path or path == "_id" for path in i["key"])]

    def collation(self, names: Sequence[str]) -> Document | None:
        """How the index on these fields compares text, unless as bytes."""
        return (self.unique_index(names) or {}).get("collation")


def describe(collection: Collection) -> Description:
    entry = next(collection.database.list_collections(filter={"name": collection.name}), None)
    if entry is None:
        return Description()
    if entry["type"] != "collection":
        return Description(entry["type"])
    indexes = [dict(index) for index in collection.list_indexes()]
    return Description(entry["type"], entry["options"], indexes, _sharding(collection))


def _sharding(collection: Collection) -> Sharding:
    client = collection.database.client
    if not client.is_mongos:
        return Sharding()
    try:
        entry = client.config.collections.find_one(
            {"_id": collection.full_name, "unsplittable": {"$ne": True}}
        )
        if entry is None:
            return Sharding()
        first, *more = client.config.chunks.find({"uuid": entry["uuid"]}, limit=2)
        others = sorted(client.config.shards.distinct("_id", {"_id": {"$ne": first["shard"]}}))
    except OperationFailure as error:
        if error.code != UNAUTHORIZED:
            raise
        return Sharding(unknown=True)
    return Sharding(entry["key"], () if more or "hashed" in entry["key"].values() else others)
