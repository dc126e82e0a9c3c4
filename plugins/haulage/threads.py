"""How many threads the numeric libraries take. They read it once, when they are imported."""

import os


def one_thread_each() -> None:
    """The workers are the parallelism, and more threads in each would only take memory."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
