"""How many threads the numeric libraries take. They read it once, when they are imported."""

import os


def one_thread_each() -> None:
    """The workers are the parallelism, and more threads in each would only take memory."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Arrow's own allocator would keep a third pool of freed memory, beside Polars' and Python's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
