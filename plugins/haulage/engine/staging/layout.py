"""What is staged for one target: its columns, and where the files are."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl
from upath import UPath

from haulage.data.keys import matching
from haulage.engine.leg import Leg
from haulage.engine.merge import merge
from haulage.engine.run import Run
from haulage.engine.staging.files import ROWS, SortedFiles, before, damage_named, opened

ORIGIN = "__haulage_source_"
"""Before the name of each column that says where a row came from."""
CHANGED, POSITION = "__haulage_changed", "__haulage_order"
"""Together they order the rows of one key."""


def digest(attempts: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(attempts).encode()).hexdigest()[:16]


class Staged:
    def __init__(self, run: Run, table: int, position: int, leg: Leg) -> None:
        self.leg, self._table = leg, run.plan.tables[table]
        self.folder = run.staged_folder / f"{table}-{position}"

    def index_path(self, piece: int) -> UPath:
        return self.folder / f"index-{piece}.parquet"

    def merge(self, rows: pl.DataFrame) -> pl.DataFrame:
        leg = self.leg
        order = [name for name in (CHANGED, POSITION) if name in rows]
        # A row with no `changed_at` is read by every incremental run, so it must count as the newest.
        # Asking for that makes Polars' sort several times slower.
        rows = rows.sort([*leg.key, *order], nulls_last=CHANGED in rows and rows[CHANGED].has_nulls())
        return merge(rows, leg.merged_schema, leg.spec, leg.duplicates)

    @cached_property
    def _indexes(self) -> tuple[pl.DataFrame, str]:
        indexes, attempts = [], []
        for piece in range(len(self._table.spans)):
            with opened(self.index_path(piece)) as file, damage_named(self.index_path(piece)):
                indexes.append(pl.DataFrame(file.read()))
                attempts.append(file.schema_arrow.metadata[b"attempt"].decode())
        return pl.concat([index for index in indexes if index.height] or indexes), digest(attempts)

    @property
    def digest(self) -> str:
        """Changes when any `stage` task has run again."""
        return self._indexes[1]

    def _bound(self, at: int) -> tuple[object, ...] | None:
        """The key at which range `at` starts.

        Quantiles of real keys spread evenly, whatever the keys look like.
        """
        index, ranges = self._indexes[0].sort(self.leg.key), self._table.key_ranges
        if at in (0, ranges):
            return None
        starts = index[ROWS].cum_sum() - index[ROWS]
        group = min(index.height - 1, starts.search_sorted(int(index[ROWS].sum()) * at // ranges))
        return index[self.leg.key].row(group)

    def rows(self, key_range: int) -> Iterator[pl.DataFrame]:
        """Merged, in key order."""
        return self._read(key_range, keys_only=False)

    def keys(self, key_range: int | None) -> Iterator[pl.DataFrame]:
        return self._read(key_range, keys_only=True)

    def _read(self, key_range: int | None, keys_only: bool) -> Iterator[pl.DataFrame]:
        if self._indexes[0].is_empty():
            return iter(())
        bounds = (None, None) if key_range is None else (self._bound(key_range), self._bound(key_range + 1))
        return self._between(*bounds, keys_only)

    def _between(
        self, low: Sequence[object] | None, high: Sequence[object] | None, keys_only: bool
    ) -> Iterator[pl.DataFrame]:
        files, key = SortedFiles(self.folder, self._indexes[0], self.leg.key), self.leg.key
        if keys_only:
            return files.merged(lambda rows: rows.unique().sort(key), low, high, key)
        return files.merged(self.merge, low, high)

    def holding(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Those of `keys` that were staged."""
        found = [keys.clear()]
        if keys.height and self._indexes[0].height:
            ordered = keys[self.leg.key].sort(self.leg.key)
            for staged in self._between(ordered.row(0), None, keys_only=True):
                found.append(matching(keys, staged))
                if not before(staged.tail(1), self.leg.key, ordered.row(-1)).item():
                    break
        return pl.concat(found)
