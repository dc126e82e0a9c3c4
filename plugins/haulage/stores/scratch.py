"""Temporary folders for rows. One that a killed process left is removed when the next is made."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_PREFIX = "haulage-scratch-"


class ScratchFolder:
    """Only its owner can read it. A lock, which ends with the process, shows that it is in use."""

    def __init__(self) -> None:
        remove_abandoned()
        # It gets its name only once it is locked, or it would look abandoned.
        draft = Path(tempfile.mkdtemp(prefix="haulage-new-"))
        lock = os.open(draft, os.O_RDONLY)
        with suppress(OSError):  # Where folders cannot be locked, none is ever taken for abandoned.
            fcntl.flock(lock, fcntl.LOCK_EX)
        self.name = str(draft.rename(draft.with_name(_PREFIX + draft.name)))
        self.cleanup = weakref.finalize(self, _remove, self.name, lock)

    def __enter__(self) -> str:
        return self.name

    def __exit__(self, *_: object) -> None:
        self.cleanup()


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
            finally:
                os.close(lock)


def _remove(folder: str, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
