"""One MongoDB connection: a server, a replica set or a sharded cluster."""

from collections.abc import Sequence

from haulage.errors import JobError
from haulage.job import TargetSpec
from haulage.stores.connection import Connection
from haulage.stores.mongo.client import Client, open_client
from haulage.stores.mongo.decoding import OPTIONS
from haulage.stores.mongo.failures import translated
from haulage.stores.mongo.key import ID
from haulage.stores.mongo.target import MongoTarget
from haulage.stores.protocol import Shape, Store, Target


class MongoStore(Store):
    place = "collection"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._client: Client | None = None

    def target(self, shape: Shape) -> Target:
        if shape.spec.tag or shape.spec.edge:
            raise JobError(f"`{self.connection.id}` is a MongoDB connection: name a `collection`.")
        if not self.connection.schema:
            raise JobError(f"The connection `{self.connection.id}` names no database. Set its schema.")
        with translated(self.connection):
            self._client = self._client or open_client(self.connection)
            collection = self._client[self.connection.schema].get_collection(shape.spec.name, OPTIONS)
        return MongoTarget(shape, collection, self.connection)

    def target_key(self, spec: TargetSpec, fields: Sequence[str]) -> Sequence[str] | None:
        if spec.key in (None, [ID]):
            return [ID] if ID in fields else None
        return spec.key

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None
