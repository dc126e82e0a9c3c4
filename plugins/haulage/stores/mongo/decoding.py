"""What the values that a collection holds mean: when two are equal, and which row value each stands for."""

from collections.abc import Hashable, Iterator
from datetime import datetime, time
from decimal import Context, Decimal
from typing import Any

import bson
from bson import CodecOptions, DatetimeConversion, DBRef, Decimal128, Int64

from haulage.data.schema import Column, Kind
from haulage.stores.mongo.packing import Values, documents

Document = dict[str, Any]
ABSENT = object()

# Other programs' documents may hold any date and any bytes as text.
OPTIONS = CodecOptions[Document](
    datetime_conversion=DatetimeConversion.DATETIME_AUTO, unicode_decode_error_handler="replace"
)
_EXACT = Context(prec=20_000)


def decoded(document: bytes) -> Document:
    return bson.decode(document, OPTIONS)


def objects(values: Values) -> Iterator[Any]:
    """Each value as the driver has it, or ABSENT."""
    return (decoded(raw).get("", ABSENT) for raw in documents({"": values}).payloads.to_pylist())


def meaning(value: Any) -> object:
    """Equal for equal numbers of any type, and for subdocuments whose fields come in another order."""
    if (amount := number(value)) is not None:
        return "NaN" if amount != amount else amount if amount or str(value) != "-0.0" else "-0.0"
    if isinstance(value, DBRef):
        value = value.as_doc()
    if isinstance(value, dict):
        return frozenset((name, meaning(item)) for name, item in value.items())
    if isinstance(value, list):
        return (list, *map(meaning, value))
    return (type(value), value if isinstance(value, Hashable) else repr(value))


def number(value: Any) -> int | float | Decimal | None:
    if type(value) in (int, Int64, float):
        return value  # type: ignore[no-any-return]
    if isinstance(value, Decimal128):
        exact = value.to_decimal()
        return float("nan") if exact.is_nan() else exact
    return None


def carried(value: Any, column: Column) -> Any:
    """The value as a frame carries it in this column. None if no row could have become this value."""
    match column.kind, value:
        case Kind.TEXT | Kind.TIME, _:
            return value if type(value) is str else None
        case Kind.INT | Kind.FLOAT | Kind.DECIMAL, _:
            return _carried_number(number(value), column)
        case Kind.BYTES, _:
            return value if type(value) is bytes else None
        case Kind.BOOL, bool():
            return value
        case Kind.DATE, datetime() if value.time() == time():
            return value.date().isoformat()
        case Kind.DATETIME, datetime():
            return value.isoformat(" ", "milliseconds")
        # As a key, a subdocument equals only one with its fields in the same order.
        case Kind.STRUCT, dict() if list(value) == [child.name for child in column.children]:
            fields = {child.name: carried(value[child.name], child) for child in column.children}
            return fields if all(fields[n] is not None or value[n] is None for n in fields) else None
    return None


def _carried_number(amount: int | float | Decimal | None, column: Column) -> int | float | str | None:
    if amount is None:
        return None
    if column.kind is Kind.INT:
        least, greatest = column.limits
        return int(amount) if least <= amount <= greatest and amount == int(amount) else None
    if column.kind is Kind.FLOAT:
        return float(amount) if float(amount) == amount or amount != amount else None
    if not (exact := Decimal(amount)).is_finite():
        return None
    scaled = (
        _EXACT.normalize(exact)
        if column.scale is None
        else _EXACT.quantize(exact, Decimal(1).scaleb(-column.scale))
    )
    return f"{scaled:f}" if scaled == exact else None
