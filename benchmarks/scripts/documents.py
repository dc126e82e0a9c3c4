"""What the scripts that write to MongoDB share."""

from datetime import datetime
from typing import Any

from bson import Decimal128
from MySQLdb.constants import FIELD_TYPE
from pymongo import MongoClient
from pymongo.collection import Collection

from benchmarks.scripts.parallel import connect, settings


def target_collection(name: str) -> Collection[dict[str, Any]]:
    given = settings("target")
    return MongoClient[dict[str, Any]](given["host"], given["port"])[given["schema"]][name]


def source_with_bson_values() -> Any:
    source = connect("source")
    source.converter[FIELD_TYPE.NEWDECIMAL] = Decimal128
    source.converter.update(dict.fromkeys([FIELD_TYPE.DATE, FIELD_TYPE.DATETIME], datetime.fromisoformat))
    return source
