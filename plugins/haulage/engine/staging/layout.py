"""What is staged for one target: its columns, and where the files are."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl
from upath import UPath

from haulage.engine.leg import Leg
from haulage.engine.merge import merge
from haulage.engine.run import Run
from haulage.engine.staging.files import ROWS, Bound, SortedFiles, read_indexes, write_index, write_sorted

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
        index, attempts = read_indexes(map(self.index_path, range(len(self._table.spans))))
        return index, digest(attempts)

    @property
    def digest(self) -> str:
        """Changes when any `stage` task has run again."""
        return self._indexes[1]

    def _bound(self, at: int) -> Bound:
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
        """Merged, in key order.

        Once all are taken, their keys are kept, which spares `validate` the merge.
        """
        index, key, kept = self._indexes[0], self.leg.key, []
        if index.height:
            bounds = self._bound(key_range), self._bound(key_range + 1)
            for rows in SortedFiles(self.folder, index, key).merged(self.merge, *bounds):
                kept.append(write_sorted(rows[key], key, self.folder, least_groups=1))
                yield rows
        write_index(kept, self._keys_path(key_range))

    def _keys_path(self, key_range: int) -> UPath:
        return self.folder / f"keys-{key_range}.parquet"

    def loaded(self, *key_ranges: int) -> SortedFiles:
        """The keys of ranges that have been loaded; by default, of all."""
        paths = map(self._keys_path, key_ranges or range(self._table.key_ranges))
        return SortedFiles(self.folder, read_indexes(paths)[0], self.leg.key)

    @property
    def unmerged(self) -> SortedFiles:
        return SortedFiles(self.folder, self._indexes[0], self.leg.key)
