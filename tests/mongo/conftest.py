from contextlib import ExitStack, closing

import polars as pl
import pytest

from haulage.data.batch import Batch
from haulage.data.native import column_of
from haulage.data.schema import Schema
from haulage.job import TargetSpec
from haulage.stores.connection import Connection
from haulage.stores.mongo import MongoStore
from haulage.stores.protocol import Shape


@pytest.fixture
def open_target():
    """The collection `c` as a target, and the rows encoded: for tests that act between two steps."""
    with ExitStack() as stores:

        def opened(settings, rows, key=("id",), mirror=False, spec=None):
            known = {name: value for name, value in settings.items() if name != "conn_type"}
            store = stores.enter_context(closing(MongoStore(Connection("docs", "mongo", **known))))
            frame = pl.DataFrame(rows)
            fields = Schema(tuple(column_of(*column) for column in frame.schema.items()), tuple(key))
            target = store.target(
                Shape(TargetSpec(conn="docs", collection="c", **spec or {}), fields, mirror)
            )
            target.check()
            target.create()
            return target, target.encode(Batch.numbered(frame, fields)).frame

        yield opened
