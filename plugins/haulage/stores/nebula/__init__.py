"""NebulaGraph as a target: a tag's vertices, or an edge type's edges."""

from haulage.stores.nebula.store import NebulaStore

__all__ = ["NebulaStore"]
