"""Which files a job reads, and whether they are still the ones that it planned with."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from upath import UPath

from haulage.errors import JobError, TransientError
from haulage.stores.connection import Connections
from haulage.stores.paths import is_storage_error, locate

_LEFTOVERS = ("~$", ".")
"""Excel's lock files and hidden files lie beside the real ones, with the same extension."""


class Folder:
    """The folder that a job's `file` points to: everything before its first wildcard."""

    def __init__(self, file: str, job_folder: Path, connections: Connections) -> None:
        self._job_folder = job_folder
        self._remote = "://" in file and not file.startswith("file://")
        parts = file.removeprefix("file://").split("/")
        literal = not self._remote and (job_folder / file).is_file()
        wild = (at for at, part in enumerate(parts) if glob.has_magic(part) and not literal)
        cut = next(wild, len(parts) - 1)
        start = "".join(f"{part}/" for part in parts[:cut])
        self.path = locate(start if self._remote else str((job_folder / start).resolve()), connections)
        self._pattern = "/".join(parts[cut:])

    def matches(self) -> list[str]:
        """The job's files, in the order that people number them: part2 before part10."""
        with reading(self._pattern):
            if (self.path / self._pattern).is_file():
                return [self._pattern]
            found = [
                self._name_of(path.path)
                for path in self.path.glob(self._pattern)
                if not path.name.startswith(_LEFTOVERS) and path.is_file()
            ]
        if not found:
            raise JobError(
                f"No file matches {self._pattern} in {self.path}. Correct `file`; a relative path starts at "
                "the job file's folder."
            )
        return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))

    def member(self, file: str) -> str:
        """The name of a file that someone else chose, which must not lead out of this folder."""
        url = urlsplit(file if "://" in file else "")
        if self._remote:
            bucket = url.netloc.rpartition("@")[2]
            path = PurePosixPath(bucket + url.path) if url.scheme else PurePosixPath(self.path.path, file)
            allowed = url.scheme in ("", self.path.protocol) and ".." not in path.parts
        else:
            given = unquote(url.path) if url.scheme else file
            places = [(start / given).resolve() for start in (Path(self.path.path), self._job_folder)]
            inside = (place for place in places if place.is_relative_to(self.path.path) and place.is_file())
            path, allowed = PurePosixPath(next(inside, places[0])), url.scheme in ("", "file")
        if not allowed or not path.is_relative_to(self.path.path):
            raise JobError(f"The run's `file` lies outside {self.path}. Name a file within that folder.")
        name = self._name_of(str(path))
        with reading(name):
            if not (self.path / name).is_file():
                raise JobError(f"There is no file {name} in {self.path}. Correct the run's `file`.")
        return name

    def stamp(self, name: str) -> str:
        """Differs once the file has been written to, replaced or removed."""
        with reading(name):
            try:
                about = self.path.fs.info((self.path / name).path)
            except FileNotFoundError:
                return "gone"
        return f"{about['size']}:{about.get('ETag') or about.get('mtime')}"

    def _name_of(self, path: str) -> str:
        return str(PurePosixPath(path).relative_to(self.path.path))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns what a disk or an object store raises into Haulage's errors."""
    try:
        yield
    except (PermissionError, FileNotFoundError, NotADirectoryError) as error:
        raise JobError(
            f"{name} cannot be read: {error}. Check `file` and the worker's access to it."
        ) from None
    except Exception as error:
        if not is_storage_error(error):
            raise
        raise TransientError(f"{name} cannot be read: {error}") from None


def size_of(path: UPath) -> int:
    return int(path.stat().st_size)
