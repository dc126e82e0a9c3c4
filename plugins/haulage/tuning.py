"""The threads and the memory that a worker takes. The libraries read these settings once, when imported."""

import ctypes
import os

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # The workers are the parallelism, and more threads in each would only take memory.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Arrow's own allocator would keep a third pool of freed memory, beside Polars' and Python's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Without its thread, Polars' allocator frees large blocks at once, such as the copies of a 30 MB value.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # By default glibc returns each batch's buffers to the kernel, and the next batch faults them in again.
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_MMAP_THRESHOLD, 20 << 20)
        tune(_TRIM_THRESHOLD, 64 << 20)
