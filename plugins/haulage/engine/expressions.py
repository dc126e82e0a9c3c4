"""The Polars SQL of `select` and `where`: parsed once, and computed without silent overflow."""

import json
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from haulage.data.schema import Schema
from haulage.errors import BadRowsError, JobError

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|--[^\n]*|/\*.*?\*/|.""", re.DOTALL)
_STAR = re.compile(r"\*(?:\s+(?:EXCLUDE|EXCEPT)\s*\(?(.*?)\)?)?", re.IGNORECASE | re.DOTALL)
_ACROSS_ROWS = {"Agg", "Over", "Len", "Explode", "Selector", "Sort", "SortBy", "Rolling", "SubPlan"}
_ARITHMETIC: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "Plus": operator.add,
    "Minus": operator.sub,
    "Multiply": operator.mul,
    "Mul": operator.mul,
}

Template = list[str | tuple[str]]
"""A concatenation: constant texts, and the names of columns in tuples."""


@dataclass(frozen=True)
class Expression:
    sql: str
    name: str
    expr: pl.Expr
    column: str | None
    """The column that it passes on as it is."""

    @classmethod
    def parse(cls, sql: str) -> "Expression":
        try:
            expr = pl.sql_expr(sql)
        except pl.exceptions.PolarsError as error:
            raise JobError(f"`{sql}` is not Polars SQL: {_first_line(error)}.") from None
        if any(_head(node)[0] in _ACROSS_ROWS for node in _nodes(expr)):
            raise JobError(
                f"`{sql}` works across rows, so its result would depend on the batch. "
                "Aggregate in a source `query`, or multiply rows in a `transform`."
            )
        bare = expr.meta.undo_aliases()
        column = bare.meta.output_name() if bare.meta.is_column() else None
        return cls(sql, expr.meta.output_name(), bare, column)

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        return cls(name, name, pl.col(name), name)

    @cached_property
    def inputs(self) -> list[str]:
        return [self.column] if self.column else list(dict.fromkeys(self.expr.meta.root_names()))

    @cached_property
    def template(self) -> Template | None:
        """What it concatenates, if that is all it does. A plain column is a template of one."""
        return [(self.column,)] if self.column else _template(self.expr)

    def compute(self, rows: pl.DataFrame) -> tuple[pl.Series, pl.Series | None]:
        """The values, and which of them overflowed. Raises BadRowsError if a row makes it fail."""
        try:
            values = rows.with_columns(self.expr.alias(self.name))[self.name]
            tests = list(_overflow_tests(self.expr, rows.lazy()))
            wrapped = (
                rows.with_columns(pl.any_horizontal(tests).alias(self.name))[self.name] if tests else None
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = re.split(r" in column | for \d+ out of |: ", _first_line(error))[0]
            raise BadRowsError(f"cannot be computed ({cause})", self.name, _first_line(error)) from None
        return values, wrapped


def parse_select(items: Sequence[str], schema: Schema) -> list[Expression]:
    # YAML splits an unquoted list at every comma, also within a call, so the list is joined and cut again.
    expressions = []
    for item in _split_at_commas("\n,".join(items)):
        if star := _STAR.fullmatch(item):
            left_out = {schema[Expression.parse(name).name].name for name in _split_at_commas(star[1] or "")}
            expressions += [
                Expression.of_column(n) for n in schema.names if n not in schema.hidden | left_out
            ]
        else:
            expressions.append(Expression.of_column(item) if item in schema else Expression.parse(item))
            if expressions[-1].name == "literal" and "literal" not in item:
                raise JobError(f"`{item}` in `select` needs a name: write `{item} AS some_name`.")
    names = [expression.name for expression in expressions]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise JobError(
            f"`select` yields `{twice}` twice. Rename one with AS, or write `* EXCLUDE ({twice})`."
        )
    return expressions


def _split_at_commas(sql: str) -> list[str]:
    items, depth = [""], 0
    for token in _TOKEN.findall(sql):
        depth += (token in "([") - (token in ")]")
        if token == "," and not depth:
            items.append("")
        elif not token.startswith(("--", "/*")):
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _nodes(expr: pl.Expr) -> Iterator[pl.Expr]:
    yield expr
    for child in expr.meta.pop():
        yield from _nodes(child)


def _head(expr: pl.Expr) -> tuple[str, Any]:
    """The kind of an expression's top node, and what it holds."""
    tree = json.loads(expr.meta.serialize(format="json"))
    return (tree, None) if isinstance(tree, str) else next(iter(tree.items()))


def _operands(expr: pl.Expr) -> list[pl.Expr]:
    return expr.meta.pop()[::-1]


def _overflow_tests(expr: pl.Expr, rows: pl.LazyFrame) -> Iterator[pl.Expr]:
    """Polars wraps integers around. In floats, a wrapped result is far from the right one."""
    for node in _nodes(expr):
        kind, body = _head(node)
        if kind not in ("BinaryExpr", "Function"):
            continue
        words = re.findall(r"\w+", json.dumps(body.get("op") or body["function"]))
        if not {*_ARITHMETIC, "Pow", "Abs", "Negate"}.intersection(words):
            continue
        if rows.select(node).collect_schema().dtypes()[0].is_integer():
            floats = [operand.cast(pl.Float64) for operand in _operands(node)]
            if "Pow" in words:
                right = floats[0].pow(floats[1])
            elif len(floats) == 1:
                right = floats[0].abs() if "Abs" in words else -floats[0]
            else:
                right = _ARITHMETIC[words[-1]](*floats)
            rounding = 1e-12 * pl.max_horizontal(right.abs(), *(value.abs() for value in floats)) + 1
            yield ((node.cast(pl.Float64) - right).abs() > rounding) | right.is_infinite()


def _template(expr: pl.Expr, within_text: bool = False) -> Template | None:
    kind, body = _head(expr)
    parts = _operands(expr)
    if kind == "Column":
        return [(body,)]
    if kind == "Literal" and within_text:
        return [str(pl.select(expr.cast(pl.String)).item())]
    if _is_cast_to_text(expr):
        return _template(parts[0], True)
    function = body["function"] if kind == "Function" else None
    on_text = function.get("StringExpr") if isinstance(function, dict) else None
    if isinstance(on_text, dict) and "ConcatHorizontal" in on_text:
        between = [on_text["ConcatHorizontal"]["delimiter"]]
    elif kind == "BinaryExpr" and body["op"] == "Plus" and all(map(_is_cast_to_text, parts)):
        between = []
    else:
        return None
    joined: Template = []
    for part in parts:
        if (inner := _template(part, True)) is None:
            return None
        joined += between + inner if joined else inner
    return joined


def _is_cast_to_text(expr: pl.Expr) -> bool:
    kind, body = _head(expr)
    return kind == "Cast" and body["dtype"] == {"Literal": "String"}
