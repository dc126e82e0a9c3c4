"""MySQL's JSON parser reads one long number in nine as its neighbour. Its SQL parser reads them exactly."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import polars as pl

_DECIMAL_DIGITS = 65
_LONG_NUMBER = r"(^|[\[:,\s])-?([0-9.]{17,}|[0-9.]+[eE][+-]?[0-9]+)\s*($|[,\]}])"


def at_risk(documents: pl.Series) -> pl.Series:
    return documents.str.contains(_LONG_NUMBER).fill_null(False)


def exact_numbers(document: str) -> list[tuple[str, str]]:
    """The path of each number that the JSON parser may change, with that number as SQL."""
    return list(_within(json.loads(document, parse_float=Decimal), "$"))


def _within(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _within(item, f"{path}.{json.dumps(name, ensure_ascii=False)}")
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _within(item, f"{path}[{at}]")
    elif isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        yield path, f"{value:e}"
    elif isinstance(value, Decimal | int) and _needs_decimal(value):
        yield path, f"{Decimal(value):f}"


def _needs_decimal(number: Decimal | int) -> bool:
    is_integer = isinstance(number, int) and -(2**63) <= number < 2**64
    return not is_integer and abs(Decimal(number).adjusted()) < _DECIMAL_DIGITS
