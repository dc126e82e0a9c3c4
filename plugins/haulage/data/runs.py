"""Cuts a column into runs that each fit one statement or request."""

from collections.abc import Iterator

import numpy as np
import polars as pl


def runs(
    items: pl.Series, max_bytes: int, max_items: int | None = None, overhead: int = 0
) -> Iterator[tuple[int, pl.Series]]:
    """Where each run starts, and its items. Each takes `overhead` more bytes; a long one stands alone."""
    sizes = items.cast(pl.Binary).bin.size().to_numpy().astype(np.int64) + overhead
    ends, start = sizes.cumsum(), 0
    while start < len(items):
        fitting = int(ends.searchsorted(ends[start] - sizes[start] + max_bytes, "right")) - start
        count = max(1, min(fitting, max_items or fitting))
        yield start, items.slice(start, count)
        start += count
