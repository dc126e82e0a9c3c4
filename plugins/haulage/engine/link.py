"""How a target key names its source row.

A target key that contains a unique key of the source belongs to one partition, so the job can run direct.
The link also leads back: from a key in the target to the source row that would yield it.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from haulage.data.batch import Batch
from haulage.data.convert import convert, fit
from haulage.data.schema import Column, Kind, Schema
from haulage.engine.expressions import Template
from haulage.engine.projection import Projection


@dataclass(frozen=True)
class Link:
    columns: Schema
    """The unique key of the source."""
    templates: dict[str, Template]
    """The key fields that hold it."""

    def source_values(self, keys: pl.DataFrame, schema: Schema) -> pl.DataFrame:
        """The unique key of the source row that could yield each key. ROW says which key."""
        parts: dict[str, tuple[pl.Series, Column]] = {}
        for field, template in self.templates.items():
            names = [part[0] for part in template if isinstance(part, tuple)]
            if len(template) == 1:
                parts[names[0]] = keys[field], schema[field]
                continue
            text = convert(keys[field], schema[field], Column(field, Kind.TEXT)).values
            groups = text.str.extract_groups(self._pattern(template)).struct.unnest()
            parts |= {
                n: (group, Column(n, Kind.TEXT, loose=True)) for n, group in zip(names, groups, strict=True)
            }
        frame = pl.DataFrame([values.alias(name) for name, (values, _) in parts.items()])
        given = Schema(tuple(column.named(name) for name, (_, column) in parts.items()))
        return fit(Batch.numbered(frame, given), self.columns).frame

    def _pattern(self, template: Template) -> str:
        def part_pattern(part: str | tuple[str]) -> str:
            if isinstance(part, str):
                return pl.escape_regex(part)
            is_number = part[0] in self.columns and self.columns[part[0]].kind is Kind.INT
            return "(-?[0-9]+)" if is_number else "(.*?)"

        return f"(?s)^{''.join(map(part_pattern, template))}$"


def find_link(
    projection: Projection,
    key: Sequence[str],
    unique_keys: Sequence[Sequence[str]],
    few_values: Collection[str],
) -> Link | None:
    """`few_values` are columns that only name a shard."""
    given = projection.given
    templates = {
        field: template
        for field in key
        if (template := projection.select[field].template) and _is_reversible(template, given, few_values)
    }
    for unique in unique_keys:
        holding = {
            field: template for field, template in templates.items() if set(_names(template)) & set(unique)
        }
        if {name for template in holding.values() for name in _names(template)} >= set(unique):
            return Link(Schema(given.only(unique).columns, tuple(unique)), holding)
    return None


def _names(template: Template) -> list[str]:
    return [part[0] for part in template if isinstance(part, tuple)]


def _is_reversible(template: Template, given: Schema, few_values: Collection[str]) -> bool:
    """Whether different values always make different texts."""
    names = _names(template)
    if not names or any(name not in given for name in names):
        return False
    texts = [name for name in names if given[name].kind is not Kind.INT and name not in few_values]
    between = "".join(part if isinstance(part, str) else "\0" for part in template).split("\0")[1:-1]
    return len(texts) <= 1 and all(re.search(r"[^0-9-]" if texts else r"[^0-9]", text) for text in between)
