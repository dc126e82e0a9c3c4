"""What files and queues share: their columns are text, with names and types that nobody has checked."""

import re
import unicodedata

import polars as pl

from haulage.data.schema import Column, Kind
from haulage.errors import JobError
from haulage.job import Job

_TYPES = {
    **{kind.lower(): kind for kind in Kind if kind not in (Kind.BYTES, Kind.STRUCT, Kind.LIST)},
    **{"string": Kind.TEXT, "str": Kind.TEXT, "int": Kind.INT, "bigint": Kind.INT},
    **{"double": Kind.FLOAT, "bool": Kind.BOOL, "timestamp": Kind.DATETIME},
}
_NOT_NAMES = r"""(?ix) '[^']*' | (?:\bAS\s+|::) (?:"[^"]*"|\w+) | \w+\s*\( | \b(?:run_time|run_epoch)\b
    | (?<!") \b(?:AND|OR|NOT|IS|IN|NULL|TRUE|FALSE|I?LIKE|BETWEEN|CASE|WHEN|THEN|ELSE|END|EXCLUDE)\b (?!")"""
_NAME = r'"([^"]+)"|([^\W\d]\w*)'


def names_in(job: Job) -> list[str]:
    """The words of a job that may name a source column, for `Source.expect`."""
    names = [name for lookup in job.lookups.values() for name in lookup.match]
    for target in job.all_targets:
        sql = ", ".join([*target.select, target.where or ""])
        words = re.findall(f"{_NOT_NAMES} | {_NAME}", sql)
        names += [quoted or bare for quoted, bare in words if quoted or bare]
        made = {quoted or bare for quoted, bare in re.findall(rf"(?i)\bAS\s+(?:{_NAME})", sql)}
        fields = [*(target.key or ()), *target.merge, *(target.lossy or ())]
        names += [name for name in fields if name not in made]
    return [name for name in dict.fromkeys(names) if name not in job.lookups]


def loose_column(name: str, type_name: str = "text") -> Column:
    """The column for an entry of `types`."""
    spelling = type_name.lower().replace(" ", "")
    if sized := re.fullmatch(r"decimal\((\d+),(\d+)\)", spelling):
        return Column(name, Kind.DECIMAL, precision=int(sized[1]), scale=int(sized[2]), loose=True)
    if spelling not in _TYPES:
        raise JobError(
            f"`types` gives `{name}` the unknown type {type_name}. Use text, integer, float, decimal, "
            "decimal(12,2), boolean, date, datetime, time or json."
        )
    return Column(name, _TYPES[spelling], loose=True)


def folded(name: str) -> str:
    """Equal for names that differ only in case, spaces and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFC", name)).casefold()


def blank_as_null(cells: pl.Series, to: Column) -> pl.Series:
    """Only text can be empty: for any other type, a blank cell has no value."""
    if to.kind in (Kind.TEXT, Kind.BYTES):
        return cells
    blank = cells.str.strip_chars() == ""
    return cells.set(blank, None) if blank.any() else cells
