"""Values as JSON text, and when two JSON texts mean the same."""

import json
from decimal import Decimal
from typing import Any

import msgspec
import polars as pl

from haulage.data.checked import Checked, as_structs, within_lists
from haulage.data.schema import Column, Kind


def to_json(values: pl.Series, column: Column) -> Checked:
    match column.kind:
        case Kind.LIST:
            elements = within_lists(values, lambda flat: _or_null(flat, column.children[0]))
            return elements.map(lambda lists: "[" + lists.list.join(", ") + "]")
        case Kind.STRUCT:
            fields = [_or_null(values.struct.field(child.name), child) for child in column.children]
            return as_structs(values, fields).map(_objects)
        case Kind.JSON:
            return valid_json(values) if column.loose else Checked(values)
        case Kind.FLOAT if not column.loose:
            return Checked(values.cast(pl.String)).unless(
                ~values.is_finite(), "is not a number that JSON holds"
            )
        case Kind.BOOL | Kind.INT | Kind.DECIMAL if not column.loose:
            return Checked(values.cast(pl.String))
        case Kind.BYTES:
            return Checked(_quoted(values.bin.encode("base64")))
        case _:
            return Checked(_quoted(values))


def valid_json(text: pl.Series) -> Checked:
    doubtful = text.is_not_null() & text.str.json_path_match("$").is_null()
    wrong = [at for at in doubtful.arg_true() if meaning(text[at]) is None]
    return Checked(text).unless(pl.int_range(len(text), eager=True).is_in(wrong), "is not valid JSON")


def meaning(text: str) -> object:
    """Equal for texts that differ only in spacing, key order or the spelling of numbers. None if not JSON."""
    try:
        return _comparable(json.loads(text, parse_float=Decimal, parse_constant=int))
    except (ValueError, RecursionError):
        return None


def same_json(one: str, other: str) -> bool:
    return (meant := meaning(one)) is not None and meant == meaning(other)


def joined_arrays(held: str, added: str) -> str:
    """The array `held` with the elements of `added` that it lacks. A lone value is an array of one."""
    kept = _elements(held)
    known = set(map(meaning, kept))
    new = [element for element in _elements(added) if meaning(element) not in known]
    return f"[{', '.join(kept + new)}]" if new else held


def _elements(text: str) -> list[str]:
    try:
        return [bytes(raw).decode() for raw in msgspec.json.decode(text, type=list[msgspec.Raw])]
    except msgspec.DecodeError:
        return [json.dumps(text, ensure_ascii=False) if meaning(text) is None else text]


def _comparable(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((name, _comparable(item)) for name, item in value.items())
    if isinstance(value, list):
        return ("list", *map(_comparable, value))
    # Python holds that True equals 1.
    return (str(value),) if value is None or isinstance(value, bool) else value


def _or_null(values: pl.Series, column: Column) -> Checked:
    return to_json(values, column).map(lambda text: text.fill_null("null"))


def _objects(structs: pl.Series) -> pl.Series:
    members = [
        f"{json.dumps(name, ensure_ascii=False)}: " + structs.struct.field(name)
        for name in structs.struct.fields
    ]
    return "{" + pl.select(pl.concat_str(members, separator=", ")).to_series() + "}"


def _quoted(text: pl.Series) -> pl.Series:
    # Polars writes JSON only for structs: {"v":...}
    wrapped = text.alias("v").to_frame().to_struct().struct.json_encode()
    return wrapped.str.slice(5).str.head(-1).set(text.is_null(), None)
