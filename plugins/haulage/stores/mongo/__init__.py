"""MongoDB, as a target."""

from haulage.stores.mongo.store import MongoStore

__all__ = ["MongoStore"]
