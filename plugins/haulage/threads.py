"""How many threads the numeric libraries take. They read it once, when they are imported."""

import os


def one_thread_each() -> None:
    """The workers are the parallelism, and more threads in each would only take memory."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Arrow's own allocator would keep a third pool of freed memory, beside Polars' and Python's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Without its thread, Polars' allocator frees large blocks at once, such as the copies of a 30 MB value.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
