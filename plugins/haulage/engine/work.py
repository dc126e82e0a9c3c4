"""The work folder, with `<job>/<run>/staged` and `<job>/<run>/rejected`."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from upath import UPath

from haulage.errors import HaulageError
from haulage.stores.connection import Connections
from haulage.stores.paths import is_storage_error, locate


def work_location() -> str:
    location = os.environ.get("HAULAGE_WORK_DIR") or "~/.haulage"
    return location if "://" in location else str(Path(location).expanduser().resolve())


def job_folder(job: str, connections: Connections) -> UPath:
    return locate(work_location(), connections) / job


def rejects_folder(job: str, plan: str, connections: Connections) -> UPath:
    return job_folder(job, connections) / plan / "rejected"


@contextmanager
def work_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_storage_error(error):
            raise
        raise HaulageError(
            f"The work folder {work_location()} cannot be used: {error}. "
            "Make room in it, or set HAULAGE_WORK_DIR."
        ) from None


@contextmanager
def created(path: UPath) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all. On disk only its owner can read it."""
    with work_errors():
        if path.protocol not in ("", "file"):
            with path.open("wb") as file:
                yield file
            return
        final = Path(path.path)
        for folder in reversed(final.parents[:4]):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        draft = final.with_name(f".{secrets.token_hex(8)}")
        try:
            with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


def remove(folder: UPath) -> None:
    """A folder with all that it holds, and the run's own if that leaves it empty."""
    with work_errors(), suppress(FileNotFoundError):
        folder.fs.rm(folder.path, recursive=True)
    with suppress(OSError):
        if folder.protocol in ("", "file"):
            Path(folder.parent.path).rmdir()


def note(path: UPath) -> str:
    """A short text that an earlier run left, or nothing."""
    with work_errors(), suppress(FileNotFoundError):
        return str(path.read_text())
    return ""


def leave_note(path: UPath, text: str) -> None:
    with created(path) as file:
        file.write(text.encode())
