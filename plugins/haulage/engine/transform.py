"""The user's own function from a frame to a frame."""

import base64
import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable, Collection
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import polars as pl

from haulage.data.batch import ROW, Batch, rejects_for
from haulage.data.keys import shown, shown_keys
from haulage.data.native import column_of, from_native, to_native
from haulage.data.schema import Column, Kind, Schema
from haulage.engine.isolate import isolated, only
from haulage.errors import BadRowsError, JobError
from haulage.job import Job


class Transform:
    def __init__(self, job: Job, given: Schema, lossy: Collection[str]) -> None:
        self.name, self.given, self._lossy = job.transform or "", given, lossy
        self._must_keep_key = not job.staged
        self._function = _load(self.name, job.folder)
        self._file = inspect.getsourcefile(sys.modules[self.name.partition(":")[0]])
        self._input = self._native(Batch.numbered(pl.DataFrame(schema=given.dtypes), given)).frame.drop(ROW)
        self._output = pl.DataFrame()

    @property
    def code_hash(self) -> str:
        return hashlib.sha256(Path(self._file).read_bytes() if self._file else b"").hexdigest()

    def learn(self, sample: Batch) -> str | None:
        """What the function yields for these rows, as the plan stores it. None if that does not tell."""
        rows = self._native(sample).frame
        parts, rejects = isolated(rows[ROW], lambda chosen: self._call(only(rows, chosen)))
        if not parts and rejects.height == rows.height > 0:
            try:
                parts = [self._call(rows.clear())]
            except BadRowsError:
                raise JobError(
                    f"Every row that was tried failed: {rejects[0, 'reason']}: {rejects[0, 'detail']}"
                ) from None
        if not (parts := [part.clear() for part in parts if part.width]):
            return None
        return base64.b64encode(pl.concat(parts, how="diagonal_relaxed").write_ipc(None).getvalue()).decode()

    def expect(self, transformed: str) -> Schema:
        """Fixes the columns for the whole run."""
        self._output = pl.read_ipc(base64.b64decode(transformed))
        if self._must_keep_key and not self._keeps_key(self._output):
            raise JobError(
                f"The transform {self.name} must keep the source key {shown(self.given.key)}, "
                "which says what row each result belongs to. "
                "The target's `select` may rename it or leave it out."
            )
        return self._schema(self._output)

    def apply(self, batch: Batch) -> Batch:
        native = self._native(batch)
        rows = native.frame

        def call(chosen: pl.Series | None) -> pl.DataFrame:
            part = only(rows, chosen)
            return self._traced(self._call(part) if part.height else self._output, part)

        parts, rejects = isolated(rows[ROW], call)
        result = pl.concat(parts or [call(rows[ROW].clear())], how="diagonal_relaxed").sort(
            ROW, maintain_order=True
        )
        schema = self._schema(result.drop(ROW))
        values, failures = [result[ROW]], [rejects]
        for column in schema:
            if column.name in self.given.key and self._keeps_key(result):
                origin = batch.frame[ROW].search_sorted(result[ROW])
                values.append(batch.frame[column.name].gather(origin))
                continue
            carried = from_native(result[column.name])
            values.append(carried.values.alias(column.name))
            if carried.reasons is not None:
                failures.append(rejects_for(result, column.name, carried.reasons))
        return Batch(pl.DataFrame(values), schema, native.rejects).rejecting(*failures)

    def _native(self, batch: Batch) -> Batch:
        done = {c.name: to_native(batch.frame[c.name], c, c.name in self._lossy) for c in batch.schema}
        return replace(batch, frame=batch.frame[[ROW]]).with_checked(done)

    def _call(self, rows: pl.DataFrame) -> pl.DataFrame:
        try:
            result = self._function(rows.drop(ROW))
            result = result.collect() if isinstance(result, pl.LazyFrame) else result
        except (Exception, pl.exceptions.PanicException) as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((frame for frame in reversed(frames) if frame.filename == self._file), frames[-1])
            place = f"{Path(frame.filename).name}, line {frame.lineno}, in {frame.name}"
            raise BadRowsError(
                f"the transform raised {type(error).__name__} at {place}", detail=str(error)[:500]
            ) from None
        if not isinstance(result, pl.DataFrame):
            raise JobError(
                f"The transform {self.name} must return a polars.DataFrame, not {type(result).__name__}."
            )
        return result

    def _keeps_key(self, result: pl.DataFrame) -> bool:
        return set(self.given.key) <= set(result.columns)

    def _traced(self, result: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
        """The result with ROW, found through the source key."""
        result = result if result.height else self._output
        if set(result.columns) != set(self._output.columns):
            raise JobError(
                f"The transform {self.name} yielded the columns {', '.join(result.columns)} for one batch "
                f"and {', '.join(self._output.columns)} for another. Make it always yield the same."
            )
        untyped = {
            name: self._output.schema[name] for name, dtype in result.schema.items() if dtype == pl.Null
        }
        result = result.cast(untyped)[self._output.columns]  # type: ignore[arg-type]
        if not self._keeps_key(result):
            # Staged rows need no more than their order. Each is put down to the source row at its position.
            at = pl.int_range(result.height, eager=True) * rows.height // max(1, result.height)
            return result.with_columns(rows[ROW].gather(at))
        key = list(self.given.key)
        recast = result.with_columns(result[name].cast(rows[name].dtype, strict=False) for name in key)
        traced = recast.join(rows[[*key, ROW]], key, "left", maintain_order="left")
        if traced[ROW].has_nulls():
            stranger = shown_keys(result.filter(traced[ROW].is_null()), key)[0]
            raise JobError(
                f"The transform {self.name} yielded the key {stranger}, which is outside its batch. Leave "
                f"{shown(key)} as it is, so that two partitions never write the same row; "
                "put a new key in a new column."
            )
        return traced

    def _schema(self, result: pl.DataFrame) -> Schema:
        def described(name: str, dtype: pl.DataType) -> Column:
            column = column_of(name, dtype)
            if name not in self.given:
                return column
            if name in self.given.key and self._keeps_key(result):
                return self.given[name]
            return _inheriting(column, self.given[name]) if dtype == self._input.schema[name] else column

        columns = tuple(described(name, dtype) for name, dtype in result.schema.items())
        return Schema(columns, self.given.key, hidden=self.given.hidden, owner=f"The result of {self.name}")


def _inheriting(column: Column, before: Column) -> Column:
    """Text that stood for JSON, a long decimal or a file's cell still does, but is checked again."""
    if column.children:
        return replace(column, children=tuple(map(_inheriting, column.children, before.children)))
    if column.kind is Kind.TEXT and (before.loose or before.kind is not Kind.TEXT):
        return replace(column, kind=before.kind, precision=before.precision, scale=before.scale, loose=True)
    return column


def _load(name: str, folder: Path) -> Callable[[pl.DataFrame], object]:
    module, _, function = name.partition(":")
    sys.path.extend(
        path for path in map(str, [folder, *folder.parents[:2], Path.cwd()]) if path not in sys.path
    )
    try:
        found: Callable[[pl.DataFrame], object] = getattr(import_module(module), function)
    except Exception as error:
        raise JobError(
            f"The transform {name} cannot be loaded: {type(error).__name__}: {error}. "
            f"Its module is looked for on Python's path, in {folder}, and in the two folders above that."
        ) from None
    return found
