"""A `nebula` connection. Its targets in one space know of each other, and are created together."""

from collections.abc import Sequence

from haulage.errors import JobError
from haulage.job import TargetSpec
from haulage.stores.connection import Connection
from haulage.stores.nebula.client import Client
from haulage.stores.nebula.fields import DST, RANK, SRC, VID
from haulage.stores.nebula.layout import Layout
from haulage.stores.nebula.space import Space
from haulage.stores.nebula.target import NebulaTarget
from haulage.stores.protocol import Shape, Store


class NebulaStore(Store):
    place = "tag"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._client = Client(connection)
        self._spaces: dict[str, tuple[Space, list[Layout]]] = {}

    def target(self, shape: Shape) -> NebulaTarget:
        space_name, _, name = shape.spec.name.rpartition(".")
        if not (space_name := space_name or self.connection.schema or ""):
            raise JobError(
                f"The connection `{self.connection.id}` names no space. Give one as its schema, "
                f"or in the job, as in my_space.{name}."
            )
        space, peers = self._spaces.setdefault(space_name, (Space(self._client, space_name), []))
        peers.append(Layout(shape, space, name, peers))
        return NebulaTarget(peers[-1])

    def target_key(self, spec: TargetSpec, fields: Sequence[str]) -> list[str]:
        if not (spec.tag or spec.edge):
            raise JobError(f"`{spec.conn}` is a NebulaGraph connection: its target needs `tag` or `edge`.")
        key = [VID] if spec.tag else [SRC, DST, *([RANK] if RANK in fields else [])]
        if lacking := [name for name in key if name not in fields]:
            example = "[id AS _vid, name]" if spec.tag else "[from_id AS _src, to_id AS _dst, weight]"
            raise JobError(f"{spec.label} needs {' and '.join(lacking)} from `select`, as in {example}.")
        if spec.key and set(spec.key) != set(key):
            raise JobError(f"The key of {spec.label} is {', '.join(key)} and can be no other: remove `key`.")
        return key

    def close(self) -> None:
        self._client.close()
