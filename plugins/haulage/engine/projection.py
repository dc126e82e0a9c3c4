"""A target's `where` and `select`: from source rows to the fields that the job gives it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

import polars as pl

from haulage.data.batch import ROW, Batch, rejects_for
from haulage.data.native import column_of, from_native, to_native
from haulage.data.schema import Column, Kind, Schema
from haulage.engine.expressions import Expression, parse_select
from haulage.engine.isolate import isolated, only
from haulage.errors import BadRowsError, JobError
from haulage.job import TargetSpec


class Projection:
    def __init__(self, spec: TargetSpec, given: Schema, run_time: datetime) -> None:
        self.spec, self.given = spec, given
        # Whole seconds, which every target can hold.
        second = run_time.replace(microsecond=0)
        constants = {"run_time": second.replace(tzinfo=None), "run_epoch": int(second.timestamp())}
        self._constants = {name: value for name, value in constants.items() if name not in given}
        self.filter = Expression.parse(spec.where) if spec.where else None
        self.select = {expression.name: expression for expression in parse_select(spec.select, given)}
        self.inputs(list(self.select))

    def add(self, name: str) -> None:
        """Passes on a column that `select` left out."""
        self.select[name] = Expression.of_column(self.given[name].name)
        vars(self).pop("fields", None)

    def source_of(self, field: str) -> str | None:
        """The column that a field is, as it is."""
        column = self.select[field].column
        return None if column in self._constants else column

    @property
    def timed_fields(self) -> list[str]:
        """Those that differ from run to run."""
        return [
            name for name, expression in self.select.items() if set(expression.inputs) & set(self._constants)
        ]

    def inputs(self, fields: Sequence[str]) -> list[str]:
        """The columns that the filter and these fields are made of."""
        expressions = [*filter(None, [self.filter]), *(self.select[name] for name in fields)]
        names = (
            name for expression in expressions for name in expression.inputs if name not in self._constants
        )
        return [self.given[name].name for name in dict.fromkeys(names)]

    @cached_property
    def fields(self) -> Schema:
        try:
            return self.apply(Batch.numbered(pl.DataFrame(schema=self.given.dtypes), self.given)).schema
        except JobError as error:
            cause = error.__context__
            if isinstance(cause, BadRowsError):
                has_cells = any(column.loose and column.kind is Kind.TEXT for column in self.given)
                hint = " A cell is text unless the source's `types` says otherwise." * has_cells
                problem = f"`{cause.field}` of {self.spec.label} cannot be computed: {cause.detail}"
                raise JobError(f"{problem.rstrip('.')}.{hint}") from None
            raise

    def apply(self, batch: Batch, fields: Collection[str] | None = None, filtered: bool = True) -> Batch:
        """`fields` are all that the caller needs."""
        if self.filter and filtered:
            kept = self._evaluated(batch, [self.filter])
            if kept.schema.columns[0].kind is not Kind.BOOL:
                raise JobError(
                    f"The `where` of {self.spec.label} must be true or false, "
                    f"such as `{self.spec.where} > 0`."
                )
            positions = kept.frame.filter(kept.frame[self.filter.name])[_POSITION]
            batch = replace(batch, frame=batch.frame[positions], rejects=kept.rejects).rejecting(kept.rejects)
        done = self._evaluated(
            batch, [item for name, item in self.select.items() if fields is None or name in fields]
        )
        frame, schema = done.frame.drop(_POSITION), done.schema
        for name in self.spec.fields_with("union"):
            if name in schema:
                frame, schema = _as_set(frame, schema, name)
        return Batch(frame, schema, done.rejects)

    def _evaluated(self, batch: Batch, expressions: Sequence[Expression]) -> Batch:
        rows = batch.frame.with_row_index(_POSITION)
        computed = [item for item in expressions if item.column is None or item.column in self._constants]
        results, rejects = self._computed(rows, batch.schema, computed) if computed else (rows, [])
        if results.height < rows.height:
            rows = rows[results[_POSITION]]
        values, columns = [rows[ROW], rows[_POSITION]], []
        for item in expressions:
            if item.column and item.column not in self._constants:
                values.append(rows[item.column].alias(item.name))
                columns.append(batch.schema[item.column].named(item.name))
                continue
            carried = from_native(results[item.name])
            values.append(carried.values.alias(item.name))
            columns.append(column_of(item.name, results[item.name].dtype))
            if carried.reasons is not None:
                rejects.append(rejects_for(rows, item.name, carried.reasons))
        return Batch(pl.DataFrame(values), Schema(tuple(columns)), batch.rejects).rejecting(*rejects)

    def _computed(
        self, rows: pl.DataFrame, schema: Schema, expressions: Sequence[Expression]
    ) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        native, rejects = rows[[ROW, _POSITION]], []
        lossy = self.spec.lossy or []
        for name in dict.fromkeys(name for item in expressions for name in item.inputs):
            if name in self._constants:
                native = native.with_columns(pl.lit(self._constants[name]).alias(name))
                native = native.cast({name: pl.Int64}) if name == "run_epoch" else native
                continue
            users = [item.name for item in expressions if name in item.inputs]
            done = to_native(rows[name], schema[name], name in lossy or all(user in lossy for user in users))
            native = native.with_columns(done.values.alias(name))
            if done.reasons is not None:
                rejects.append(rejects_for(rows, name, done.reasons))

        def compute(chosen: pl.Series | None) -> pl.DataFrame:
            part = only(native, chosen)
            results = [(item.name, *item.compute(part)) for item in expressions]
            for name, _, wrapped in results:
                if wrapped is not None:
                    rejects.append(
                        rejects_for(part.filter(wrapped), name, "overflows the range of an integer")
                    )
            return pl.DataFrame([part[_POSITION], *(values for _, values, _ in results)])

        parts, failed = isolated(native[ROW], compute)
        results = (
            parts[0]
            if len(parts) == 1
            else pl.concat(parts or [compute(native[ROW].clear())]).sort(_POSITION)
        )
        return results, [*rejects, failed]


_POSITION = "__haulage_position"


def _as_set(frame: pl.DataFrame, schema: Schema, name: str) -> tuple[pl.DataFrame, Schema]:
    """A field as a list of its distinct elements, without nulls."""
    column, values = schema[name], frame[name]
    if column.kind is Kind.LIST:
        lists = values.fill_null(pl.lit([], values.dtype)).list.drop_nulls().list.unique(maintain_order=True)
        return frame.with_columns(lists), schema
    lists = (
        values.reshape((len(values), 1)).arr.to_list()
        if len(values)
        else pl.Series(name, [], pl.List(values.dtype))
    )
    lists = lists.list.drop_nulls() if values.has_nulls() else lists
    return frame.with_columns(lists), schema.plus(Column(name, Kind.LIST, children=(column,)))
