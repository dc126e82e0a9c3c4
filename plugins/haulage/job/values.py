"""The small value types of a job file: lists that may be one name, patterns, durations, and allowances."""

import re
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import BeforeValidator, Field

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def _duration(value: object) -> object:
    if isinstance(value, timedelta):
        return value
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)|0", str(value))):
        raise ValueError("write a number and a unit (ms, s, m, h, d or w), such as 5s or 7d")
    return timedelta(seconds=float(found[1]) * _SECONDS[found[2]] if found[1] else 0)


def _allowance(value: object) -> str:
    if not re.fullmatch(r"\d+|(100|\d\d?(\.\d+)?) ?%", str(value)):
        raise ValueError("write a count of rows, such as 100, or a share, such as 0.5%")
    return str(value)


Names = Annotated[list[str], Field(min_length=1), BeforeValidator(_listed, list[str] | str)]
AnyNames = Annotated[list[str], BeforeValidator(_listed, list[str] | str)]
Duration = Annotated[timedelta, BeforeValidator(_duration, str)]
Allowance = Annotated[str, BeforeValidator(_allowance, str | int)]


def matches(name: str, pattern: str) -> bool:
    """A name such as `sales[eu]` also stands for itself."""
    return name == pattern or fnmatchcase(name, pattern)


def rows_allowed(allowance: str, total: int) -> int:
    """How many of `total` rows an allowance such as `100` or `0.5%` covers."""
    return int(total * float(allowance[:-1]) / 100) if allowance.endswith("%") else int(allowance)
