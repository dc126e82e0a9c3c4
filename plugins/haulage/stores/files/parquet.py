"""Parquet files, which carry their own names and types."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from haulage.data.native import column_of, from_native
from haulage.errors import JobError
from haulage.stores.files.reader import LINE, Heading, Reader, Rows, faulting, no_faults
from haulage.stores.loose import folded
from haulage.stores.protocol import BATCH_BYTES

_POLARS_DIGITS = 38


class ParquetReader(Reader):
    def heading(self) -> Heading:
        with self._opened() as file:
            return self._heading(file)

    def estimate(self) -> int:
        with self._opened() as file:
            return int(file.metadata.num_rows)

    def read(self, rows: int) -> Iterator[Rows]:
        with self._opened() as file:
            heading, line = self._heading(file), 1
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            rows = max(min(rows, BATCH_BYTES // (widest + 1)), 1)
            names = [column.name for column in heading.columns]
            for batch in file.iter_batches(rows, columns=names, use_threads=False):
                cells = {values.name: from_native(values) for values in _frame(pa.table(batch))}
                frame = no_faults(pl.DataFrame({name: done.values for name, done in cells.items()}))
                for name, done in cells.items():
                    frame = frame if done.reasons is None else faulting(frame, done.reasons, name)
                yield Rows(heading, frame.with_columns(pl.int_range(pl.len()).alias(LINE) + line))
                line += frame.height

    def _heading(self, file: pq.ParquetFile) -> Heading:
        names, chosen = file.schema_arrow.names, set(map(folded, self.spec.columns or ()))
        names = [name for name in names if folded(name) in chosen] or names
        dtypes = _frame(file.schema_arrow.empty_table().select(names)).schema
        return Heading([column_of(name, dtype) for name, dtype in dtypes.items()], self.name)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with self.path.open("rb") as stored:
                yield pq.ParquetFile(stored, buffer_size=1 << 20, pre_buffer=False)
        except pa.ArrowException as error:
            raise JobError(f"{self.name} is not a whole Parquet file ({error}). Export it again.") from None


def _frame(table: pa.Table) -> pl.DataFrame:
    """A decimal with more digits than Polars holds becomes text, and the target's type decides."""
    fields = [
        field.with_type(pa.string()) if getattr(field.type, "precision", 0) > _POLARS_DIGITS else field
        for field in table.schema
    ]
    return pl.DataFrame(table.cast(pa.schema(fields)))
