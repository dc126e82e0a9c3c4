"""The stores, by connection type. Each is imported on first use, so that a job loads only its own drivers."""

from importlib import import_module
from typing import TYPE_CHECKING

from haulage.errors import JobError
from haulage.stores.connection import Connection

if TYPE_CHECKING:
    from haulage.stores.protocol import Store

STORES = {
    "mysql": "MySQLStore",
    "sqlite": "SQLiteStore",
    "mongo": "MongoStore",
    "nebula": "NebulaStore",
    "redis": "RedisStore",
    "kafka": "KafkaStore",
}


def store_class(connection: Connection) -> "type[Store]":
    if connection.kind not in STORES:
        raise JobError(
            f"The connection `{connection.id}` is of type {connection.kind}. "
            f"Haulage works with {', '.join(STORES)}."
        )
    try:
        module = import_module(f"haulage.stores.{connection.kind}")
    except ModuleNotFoundError as error:
        raise JobError(
            f"The connection `{connection.id}` needs the Python module {error.name}: "
            f"install haulage[{connection.kind}]."
        ) from None
    found: type[Store] = getattr(module, STORES[connection.kind])
    return found
