"""Sorted Parquet files, and reading many of them as one sorted stream in bounded memory."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from haulage.data.keys import matching
from haulage.engine import work
from haulage.errors import JobError
from haulage.stores.scratch import ScratchFolder

VERSION = "1"
FILE, GROUP, ROWS, LAST = "__haulage_file", "__haulage_group", "__haulage_group_rows", "__haulage_last_"

FILE_BYTES = 32 << 20
"""How much is sorted in memory."""
FAN_IN = 128
"""The most files that are merged at once. Each holds its footer and one row group in memory."""
_OPEN_BYTES = 100 << 20
_FOOTER_BYTES_A_CHUNK = 800
_GROUP_BYTES = 384 << 10
_MERGE_BYTES = 12 << 20
_ROW_BYTES = 200
"""The least that a row costs to hold, sort and look up, however short it is."""
_READ_BYTES = 512 << 10
_PARQUET = {
    "compression": "lz4",
    "use_dictionary": False,
    "write_statistics": False,
    "write_page_checksum": True,
}

Bound = Sequence[object] | None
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


def write_sorted(
    rows: pl.DataFrame, key: Sequence[str], folder: UPath, least_groups: int = 32
) -> pl.DataFrame:
    """Writes rows that are in key order. Returns the file's index: each row group's first and last key."""
    name = f"{secrets.token_hex(8)}.parquet"
    row_bytes = max(_ROW_BYTES, rows.estimated_size() / rows.height)
    size = max(1, min(rows.height // least_groups, int(_GROUP_BYTES / row_bytes)))
    write_parquet(rows, folder / name, size)
    starts = pl.int_range(0, rows.height, size, eager=True)
    ends = (starts + size).clip(upper_bound=rows.height)
    keys = rows[list(key)]
    index = keys[starts].hstack(keys[ends - 1].rename(lambda column: LAST + column))
    index = index.with_row_index(GROUP).with_columns(pl.lit(name).alias(FILE), (ends - starts).alias(ROWS))
    return _compact(index)


def write_index(files: Sequence[pl.DataFrame], path: UPath, attempt: str = "") -> None:
    write_parquet(
        pl.concat(files) if files else pl.DataFrame(schema={FILE: pl.String}), path, attempt=attempt
    )


def read_indexes(paths: Iterable[UPath]) -> tuple[pl.DataFrame, list[str]]:
    """Several indexes as one, and the attempt that wrote each."""
    indexes, attempts = [], []
    for path in paths:
        with opened(path) as file, damage_named(path):
            indexes.append(pl.DataFrame(file.read()))
            attempts.append(file.schema_arrow.metadata[b"attempt"].decode())
    return pl.concat([index for index in indexes if index.height] or indexes), attempts


def _compact(rows: pl.DataFrame) -> pl.DataFrame:
    """A few texts taken from a frame would keep all of its memory."""
    return pl.DataFrame(rows.to_arrow())


def before(
    rows: pl.DataFrame, key: Sequence[str], bound: Sequence[object], inclusive: bool = False
) -> pl.Series:
    """Which rows sort before the bound."""
    earlier = pl.lit(inclusive)
    for name, value in reversed(list(zip(key, bound, strict=True))):
        limit = pl.lit(value, rows[name].dtype)
        earlier = (pl.lit(rows[name]) < limit) | ((pl.lit(rows[name]) == limit) & earlier)
    return pl.select(earlier).to_series()


@dataclass(frozen=True)
class SortedFiles:
    folder: UPath
    index: pl.DataFrame
    key: Sequence[str]

    def overlapping(self, low: Bound, high: Bound, inclusive: bool = False) -> "SortedFiles":
        """Only the row groups that may hold a key from `low` up to `high`."""
        index = self.index
        if low is not None:
            index = index.filter(~before(index, [LAST + name for name in self.key], low))
        if high is not None:
            index = index.filter(before(index, self.key, high, inclusive))
        return replace(self, index=index)

    def keys(self) -> Iterator[pl.DataFrame]:
        """File by file, so in order only within each."""
        for index in self.index.partition_by(FILE):
            yield from (rows for rows, _ in replace(self, index=index)._chunks(self.key))

    def holding(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Those of `keys` that are in the files."""
        if keys.is_empty() or self.index.is_empty():
            return keys.clear()
        ordered = keys[list(self.key)].sort(self.key)
        held = self.overlapping(ordered.row(0), ordered.row(-1), inclusive=True).keys()
        return pl.concat([keys.clear(), *(matching(keys, some) for some in held)])

    def merged(self, merge: Merge, low: Bound, high: Bound) -> Iterator[pl.DataFrame]:
        """The keys in [low, high), in order. All rows of one key are in the same frame."""
        index = self.overlapping(low, high).index
        sources, runs = self, index.partition_by(FILE)
        with ExitStack() as stack:
            while len(runs) > (fan_in := sources._fan_in(runs)):
                scratch = UPath(stack.enter_context(ScratchFolder()))
                passes = (
                    sources._stream(runs[at : at + fan_in], merge, low, high)
                    for at in range(0, len(runs), fan_in)
                )
                # Files written one after the other never overlap, so together they are one run.
                written = [[write_sorted(rows, self.key, scratch) for rows in frames] for frames in passes]
                sources, runs = (
                    replace(self, folder=scratch),
                    [pl.concat(files) for files in written if files],
                )
            yield from sources._stream(runs, merge, low, high)

    def _fan_in(self, runs: Sequence[pl.DataFrame]) -> int:
        """How many runs can be open at once. A file's footer grows with its columns."""
        if len(runs) <= 2:
            return 2
        with opened(self.folder / runs[0][0, FILE]) as file:
            footer = file.metadata.num_columns * (FILE_BYTES // _GROUP_BYTES) * _FOOTER_BYTES_A_CHUNK
        return max(2, min(FAN_IN, _OPEN_BYTES // (footer + _GROUP_BYTES)))

    def _stream(
        self, runs: Sequence[pl.DataFrame], merge: Merge, low: Bound, high: Bound
    ) -> Iterator[pl.DataFrame]:
        """Takes row groups by first key. What sorts before the next group's first key is then complete."""
        waiting: list[pl.DataFrame] = []
        for rows, following in replace(self, index=pl.concat(runs).sort(self.key))._chunks() if runs else ():
            rows = rows if low is None else rows.filter(~before(rows, self.key, low))
            rows = rows if high is None else rows.filter(before(rows, self.key, high))
            rows = pl.concat([*waiting, rows])
            complete = (
                before(rows, self.key, following) if following else pl.repeat(True, len(rows), eager=True)
            )
            waiting = [_compact(rows.filter(~complete))]
            if complete.any():
                yield merge(rows.filter(complete))
            else:
                waiting = [merge(waiting[0])]

    def _chunks(self, columns: Sequence[str] | None = None) -> Iterator[tuple[pl.DataFrame, Bound]]:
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
