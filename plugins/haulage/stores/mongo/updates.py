"""What to do to a document that differs from ours.

Merge rules become the server's own operators, so that what another writer adds meanwhile survives.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import bson

from haulage.stores.mongo.decoding import Document, meaning, number

_ABSENT = object()
_PLAIN = (str, int, datetime, bytes, type(None))


class _IncomparableError(Exception):
    pass


@dataclass(frozen=True)
class Update:
    field: str
    """One that differs, and part of the shard key if any is."""
    statement: bytes | None
    """None if `min` or `max` cannot compare the field's two values."""


@dataclass(frozen=True)
class Updates:
    rules: Mapping[str, str]
    """The merge rule of each field besides the key, the shard key's first."""
    address: Sequence[str]
    """The paths that every filter carries: the key and the shard key."""
    options: Mapping[str, Any]

    def needed(self, ours: Document, held: Document) -> Update | None:
        operators: dict[str, Document] = defaultdict(dict)
        guards: Document = {}
        differing = []
        for name, rule in self.rules.items():
            new, old = ours[name], held.get(name, _ABSENT)
            if rule in ("keep", "touch") or _same(new, old):
                continue
            try:
                operator, operand = _operation(rule, new, old)
            except _IncomparableError:
                return Update(name, None)
            if operator:
                differing.append(name)
                operators[operator][name] = operand
            if operator == "$set" and rule != "replace":
                # It applies only if nobody has changed the field since we read it.
                guards[name] = {"$eq": None if old is _ABSENT else old, "$not": {"$type": "array"}}
        if not differing:
            return None
        for name in (name for name, rule in self.rules.items() if rule == "touch"):
            operators["$set"][name] = ours[name]
        query = {path: _equal_to(_at(held, path)) for path in self.address} | guards
        return Update(differing[0], bson.encode({"q": query, "u": operators, **self.options}))


def _equal_to(value: Any) -> Any:
    """The server has a quicker way for a bare value, but only a plain one can be no operator or pattern."""
    return value if type(value) in (str, int, bson.Int64) else {"$eq": value}


def _same(new: Any, old: Any) -> bool:
    if old is _ABSENT:
        return False
    if type(new) is type(old) and (type(new) in _PLAIN or (type(new) is float and new and new == old)):
        return bool(new == old)
    return (type(new) is bson.Decimal128 and new == old) or meaning(new) == meaning(old)


def _operation(rule: str, new: Any, old: Any) -> tuple[str | None, Any]:
    if rule == "replace":
        return "$set", new
    if rule == "union":
        return _union(new, old)
    if new is None:
        return None, None
    if old is None:
        return "$set", new  # To $min, null is less than any value.
    if old is _ABSENT:
        return f"${rule}", new
    (new_type, new_rank), (old_type, old_rank) = _rank(new), _rank(old)
    if new_type is not old_type:
        raise _IncomparableError
    better = new_rank < old_rank if rule == "min" else new_rank > old_rank
    return f"${rule}" if better else None, new


def _union(new: list[Any], old: Any) -> tuple[str | None, Any]:
    """A lone value counts as an array of one."""
    kept = old if isinstance(old, list) else [] if old is None or old is _ABSENT else [old]
    known = set(map(meaning, kept))
    if not (lacking := [element for element in new if meaning(element) not in known]):
        return None, None
    return ("$addToSet", {"$each": lacking}) if kept is old or old is _ABSENT else ("$set", kept + lacking)


def _rank(value: Any) -> tuple[type, Any]:
    """Values of one type sort as they do in MongoDB, where NaN is the least number."""
    if (amount := number(value)) is None:
        return type(value), value
    return float, (1, amount) if amount == amount else (0, 0)


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
