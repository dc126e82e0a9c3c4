"""What to do to a document that differs from ours.

Merge rules become the server's own operators, so that what another writer adds meanwhile survives.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import bson
import numpy as np
import polars as pl

from haulage.stores.mongo import packing, unpacking
from haulage.stores.mongo.decoding import ABSENT, Document, meaning, number, objects
from haulage.stores.mongo.packing import Mask, Type, Values
from haulage.stores.protocol import Difference

STATEMENT = "__haulage_update"
UPDATES = {Difference.FIELD: pl.String, STATEMENT: pl.Binary}
"""A field that differs, which is part of the shard key if any is; and the statement that mends them all.

The statement is null if `min` or `max` cannot compare the field's two values.
"""

Fields = Mapping[str, Values]

_GUARD, _INCOMPARABLE = "guard", "incomparable"
_STEPS = "$set", "$min", "$max", "$addToSet", _GUARD, _INCOMPARABLE
"""What a field may need: an operator, a test in the filter, or its row's rejection."""
_ONE_SPELLING = Type.STRING, Type.BINARY, Type.BOOLEAN, Type.DATE, Type.INT32, Type.INT64


@dataclass(frozen=True)
class Updates:
    rules: Mapping[str, str]
    """The merge rule of each field besides the key, the shard key's first."""
    address: Sequence[str]
    """The paths that every filter carries: the key and the shard key."""
    collation: Document

    def needed(self, ours: Fields, held: Fields) -> pl.DataFrame:
        """UPDATES for each pair of documents, all null where the two mean the same."""
        steps: dict[str, dict[str, Values]] = defaultdict(dict)
        for name, rule in self.rules.items():
            if rule not in ("keep", "touch"):
                for step, operands in _steps(rule, ours[name], held[name]).items():
                    steps[step][name] = operands
        stuck, guards = steps.pop(_INCOMPARABLE, {}), steps.pop(_GUARD, {})
        changes = [(name, step[name]) for name in self.rules for step in steps.values() if name in step]
        query = {path: _equal_to(_at(held, path)) for path in self.address} | guards
        size = len(next(iter(query.values())).types)
        if not changes and not stuck:
            return pl.DataFrame(schema=UPDATES).clear(size)

        touched = {name: ours[name] for name, rule in self.rules.items() if rule == "touch"}
        operators = {**steps, "$set": steps.get("$set", {}) | touched}
        collation = Values.of(Type.DOCUMENT, packing.as_arrow(pl.Series([bson.encode(self.collation)])))
        statement = {"q": packing.documents(query), "collation": collation[np.zeros(size, int)]}
        if given := {name: _unless_empty(fields) for name, fields in operators.items() if fields}:
            statement["u"] = packing.documents(given)
        statements = pl.Series(STATEMENT, packing.documents(statement).payloads)
        named = (
            pl.when(pl.Series(values.present)).then(pl.lit(name))
            for name, values in [*stuck.items(), *changes]
        )
        return pl.select(
            pl.coalesce(named).alias(Difference.FIELD),
            pl.when(pl.Series(~_any_present(stuck, size))).then(statements).alias(STATEMENT),
        )


def _steps(rule: str, new: Values, old: Values) -> dict[str, Values]:
    """The operands that one field needs, by step. Bytes decide where they can, and Python elsewhere."""
    doubtful, steps = new.unlike(old), {}
    if rule == "replace" and doubtful.any() and (certain := doubtful & _bytes_decide(new, old)).any():
        doubtful, steps = doubtful & ~certain, {"$set": new.blanked(~certain)}
    if len(places := np.flatnonzero(doubtful)):
        decided = [bson.encode({})] * len(doubtful)
        for at, ours, theirs in zip(places, objects(new[places]), objects(old[places]), strict=True):
            decided[at] = bson.encode(_step(rule, ours, theirs))
        for step, operands in unpacking.fields(pl.Series(decided), _STEPS).items():
            if operands.present.any():
                steps[step] = operands.or_else(steps[step]) if step in steps else operands
    return steps


def _bytes_decide(new: Values, old: Values) -> Mask:
    """Where other bytes are another value. They may not be for 1 and 1.0, or for two subdocuments."""
    # The last two bytes of a double tell whether it may be NaN, and those of a decimal hold its exponent.
    new_end, old_end = (pl.Series(values.payloads).bin.tail(2) for values in (new, old))
    is_finite = (new_end.bin.reinterpret(dtype=pl.UInt16) & 0x7FF0 != 0x7FF0).fill_null(False).to_numpy()
    spelt_once = (
        np.isin(new.types, _ONE_SPELLING)
        | ((new.types == Type.DOUBLE) & is_finite)
        | ((new.types == Type.DECIMAL128) & (new_end == old_end).to_numpy())
    )
    one_is_null = (new.types == Type.NULL) | np.isin(old.types, [Type.NULL, Type.ABSENT])
    certain: Mask = one_is_null | ((new.types == old.types) & spelt_once)
    return certain


def _step(rule: str, new: Any, old: Any) -> Document:
    if old is not ABSENT and meaning(new) == meaning(old):
        return {}
    operator, operand = _operation(rule, new, old)
    if operator == "$set" and rule != "replace":
        # It applies only if nobody has changed the field since we read it.
        return {
            operator: operand,
            _GUARD: {"$eq": None if old is ABSENT else old, "$not": {"$type": "array"}},
        }
    return {operator: operand} if operator else {}


def _operation(rule: str, new: Any, old: Any) -> tuple[str | None, Any]:
    if rule == "replace":
        return "$set", new
    if rule == "union":
        return _union(new, old)
    if new is None:
        return None, None
    if old is None:
        return "$set", new  # To $min, null is less than any value.
    if old is ABSENT:
        return f"${rule}", new
    (new_type, new_rank), (old_type, old_rank) = _rank(new), _rank(old)
    if new_type is not old_type:
        return _INCOMPARABLE, None
    better = new_rank < old_rank if rule == "min" else new_rank > old_rank
    return f"${rule}" if better else None, new


def _union(new: list[Any], old: Any) -> tuple[str | None, Any]:
    """A lone value counts as an array of one."""
    kept = old if isinstance(old, list) else [] if old is None or old is ABSENT else [old]
    known = set(map(meaning, kept))
    if not (lacking := [element for element in new if meaning(element) not in known]):
        return None, None
    return ("$addToSet", {"$each": lacking}) if kept is old or old is ABSENT else ("$set", kept + lacking)


def _rank(value: Any) -> tuple[type, Any]:
    """Values of one type sort as they do in MongoDB, where NaN is the least number."""
    if (amount := number(value)) is None:
        return type(value), value
    return float, (1, amount) if amount == amount else (0, 0)


def _at(held: Fields, path: str) -> Values:
    """Null where the path leads nowhere."""

    def within(values: Values, name: str) -> Values:
        empty = packing.documents({"": values.blanked(values.present)})
        subdocuments = values.blanked(values.types != Type.DOCUMENT).or_else(empty)
        return unpacking.fields(pl.Series(subdocuments.payloads), [name])[name]

    first, *rest = path.split(".")
    found = reduce(within, rest, held[first])
    return found.blanked(~found.present, Type.NULL)


def _equal_to(values: Values) -> Values:
    """The server has a quicker way for a bare value, but only a plain one can be no operator or pattern."""
    plain = np.isin(values.types, [Type.STRING, Type.INT32, Type.INT64])
    return values if plain.all() else values.blanked(~plain).or_else(packing.documents({"$eq": values}))


def _unless_empty(fields: Fields) -> Values:
    whole = packing.documents(fields)
    return whole.blanked(~_any_present(fields, len(whole.types)))


def _any_present(fields: Fields, size: int) -> Mask:
    return reduce(np.logical_or, (values.present for values in fields.values()), np.zeros(size, bool))
