"""Sorted Parquet files, and reading many of them as one sorted stream in bounded memory."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from haulage.engine import work
from haulage.errors import JobError

VERSION = "1"
FILE, GROUP, ROWS, LAST = "__haulage_file", "__haulage_group", "__haulage_group_rows", "__haulage_last_"

FILE_BYTES = 32 << 20
"""How much is sorted in memory."""
FAN_IN = 128
"""The most files that are merged at once. Each holds one row group in memory."""
_GROUP_BYTES = 384 << 10
_LEAST_GROUPS = 32
_MERGE_BYTES = 12 << 20
_ROW_BYTES = 160
"""The least that a row costs to sort and look up, even if only its key is read."""
_READ_BYTES = 512 << 10
_PARQUET = {
    "compression": "lz4",
    "use_dictionary": False,
    "write_statistics": False,
    "write_page_checksum": True,
}

Merge = Callable[[pl.DataFrame], pl.DataFrame]
"""Sorts rows by key, and merges those that share one."""


def write_parquet(rows: pl.DataFrame, path: UPath, group_rows: int = 1 << 20, **about: str) -> None:
    schema = rows.clear().to_arrow().schema.with_metadata({"version": VERSION, **about})
    with work.created(path) as file, pq.ParquetWriter(file, schema, **_PARQUET) as writer:
        # In slices, since Arrow makes its own copy of text.
        for groups in rows.iter_slices(16 * group_rows):
            writer.write_table(groups.to_arrow(), group_rows)


@contextmanager
def opened(path: UPath) -> Iterator[pq.ParquetFile]:
    """Whatever goes wrong with a staged file is an error, never fewer rows."""
    with damage_named(path):
        file = path.fs.open(path.path, "rb", block_size=_READ_BYTES)
    with file:
        with damage_named(path):
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        if (parquet.schema_arrow.metadata or {}).get(b"version") != VERSION.encode():
            raise JobError(
                f"The staged file {path} was written by another version of Haulage. Start a new run."
            )
        yield parquet


@contextmanager
def damage_named(path: UPath) -> Iterator[None]:
    with work.work_errors():
        try:
            yield
        except (FileNotFoundError, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
                raise
            state = (
                "missing"
                if isinstance(error, FileNotFoundError)
                else f"damaged ({str(error).splitlines()[0]})"
            )
            raise JobError(
                f"The staged file {path} is {state}. Run the `stage` tasks again, or start a new run."
            ) from None


def write_sorted(rows: pl.DataFrame, key: Sequence[str], folder: UPath) -> pl.DataFrame:
    """Writes rows that are in key order. Returns the file's index: each row group's first and last key."""
    name = f"{secrets.token_hex(8)}.parquet"
    size = max(
        1, min(rows.height // _LEAST_GROUPS, int(rows.height * _GROUP_BYTES / max(1, rows.estimated_size())))
    )
    write_parquet(rows, folder / name, size)
    starts = pl.int_range(0, rows.height, size, eager=True)
    ends = (starts + size).clip(upper_bound=rows.height)
    keys = rows[list(key)]
    index = keys[starts].hstack(keys[ends - 1].rename(lambda column: LAST + column))
    index = index.with_row_index(GROUP).with_columns(pl.lit(name).alias(FILE), (ends - starts).alias(ROWS))
    # A gathered text still holds on to the buffer of the whole batch.
    return pl.DataFrame(index.to_arrow())


def before(rows: pl.DataFrame, key: Sequence[str], bound: Sequence[object]) -> pl.Series:
    """Which rows sort before the bound."""
    earlier = pl.lit(False)
    for name, value in reversed(list(zip(key, bound, strict=True))):
        limit = pl.lit(value, rows[name].dtype)
        earlier = (pl.lit(rows[name]) < limit) | ((pl.lit(rows[name]) == limit) & earlier)
    return pl.select(earlier).to_series()


@dataclass(frozen=True)
class SortedFiles:
    folder: UPath
    index: pl.DataFrame
    key: Sequence[str]

    def merged(
        self,
        merge: Merge,
        low: Sequence[object] | None,
        high: Sequence[object] | None,
        columns: Sequence[str] | None = None,
    ) -> Iterator[pl.DataFrame]:
        """The keys in [low, high), in order. All rows of one key are in the same frame."""
        index = self.index
        if low is not None:
            index = index.filter(~before(index, [LAST + name for name in self.key], low))
        if high is not None:
            index = index.filter(before(index, self.key, high))
        files = index[FILE].unique(maintain_order=True)
        if len(files) <= FAN_IN:
            yield from SortedFiles(self.folder, index.sort(self.key), self.key)._stream(
                merge, low, high, columns
            )
            return
        with TemporaryDirectory(prefix="haulage-") as scratch:
            passes = []
            for start in range(0, len(files), FAN_IN):
                some = index.filter(index[FILE].is_in(files[start : start + FAN_IN].implode()))
                frames = SortedFiles(self.folder, some, self.key).merged(merge, low, high, columns)
                # Files written one after the other never overlap, so they count as one.
                passes.append([write_sorted(frame, self.key, UPath(scratch)) for frame in frames])
            if parts := [part for written in passes for part in written]:
                yield from SortedFiles(UPath(scratch), pl.concat(parts).sort(self.key), self.key)._stream(
                    merge, None, None
                )

    def _stream(
        self,
        merge: Merge,
        low: Sequence[object] | None,
        high: Sequence[object] | None,
        columns: Sequence[str] | None = None,
    ) -> Iterator[pl.DataFrame]:
        """Row groups are taken by first key.

        What sorts before the next group's first key is then complete.
        """
        waiting: list[pl.DataFrame] = []
        for rows, following in self._chunks(columns):
            rows = rows if low is None else rows.filter(~before(rows, self.key, low))
            rows = rows if high is None else rows.filter(before(rows, self.key, high))
            rows = pl.concat([*waiting, rows])
            complete = (
                pl.repeat(True, rows.height, eager=True)
                if following is None
                else before(rows, self.key, following)
            )
            waiting = [pl.DataFrame(rows.filter(~complete).to_arrow())]
            if complete.any():
                yield merge(rows.filter(complete))
            else:
                waiting = [merge(waiting[0])]

    def _chunks(
        self, columns: Sequence[str] | None
    ) -> Iterator[tuple[pl.DataFrame, Sequence[object] | None]]:
        """Row groups, a few megabytes at a time, each time with the first key of the next one."""
        first_keys = [*self.index[list(self.key)].rows(), None]
        left = dict(self.index[FILE].value_counts().iter_rows())
        files: dict[str, tuple[ExitStack, pq.ParquetFile]] = {}
        tables, size = [], 0
        with ExitStack() as everything:
            for at, (name, group, expected) in enumerate(self.index[[FILE, GROUP, ROWS]].iter_rows()):
                if name not in files:
                    closer = everything.enter_context(ExitStack())
                    files[name] = closer, closer.enter_context(opened(self.folder / name))
                with damage_named(self.folder / name):
                    tables.append(files[name][1].read_row_group(group, columns, use_threads=False))
                    if tables[-1].num_rows != expected:
                        raise pa.ArrowInvalid("it is not the file that its index describes")
                size, left[name] = size + max(tables[-1].nbytes, expected * _ROW_BYTES), left[name] - 1
                if not left[name]:
                    files.pop(name)[0].close()
                if size >= _MERGE_BYTES or first_keys[at + 1] is None:
                    yield pl.DataFrame(pa.concat_tables(tables)), first_keys[at + 1]
                    tables, size = [], 0
