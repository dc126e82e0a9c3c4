"""How many messages to ask for, when a broker counts them and our memory is in bytes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from haulage.stores.protocol import BATCH_BYTES

FIRST_PAGE = 16
PAGE_MESSAGES = 10_000
"""Redis serves nobody else while it builds a reply, and each message is a Python object for a moment."""

_GROWTH = 32


def next_page(last: pl.DataFrame, asked: int) -> int:
    return min(int(BATCH_BYTES * last.height / (last.estimated_size() + 1)) + 1, asked * _GROWTH)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A reply's lists form no cycles, yet so many would have Python search its whole heap every few pages."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
