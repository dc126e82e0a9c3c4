"""An error's type says what to do about it: change the job, try again, or set rows aside."""

import difflib
from collections.abc import Sequence


class HaulageError(Exception):
    """A failure whose message is all that the user needs: it is shown without a traceback."""


class JobError(HaulageError):
    """The job, a connection or a table is wrong. Trying again cannot help."""


class TransientError(HaulageError):
    """A deadlock, a lost connection, an election: the same work may succeed a moment later."""


class BadRowsError(HaulageError):
    """Some row of a batch is at fault, and nobody said which. The engine halves the batch to find it."""

    def __init__(self, reason: str, field: str = "", detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.field, self.detail = reason, field, detail


def suggestion(wrong: str, known: Sequence[str]) -> str:
    """A sentence that names the nearest known name, or nothing."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(wrong.lower(), list(by_lower), n=1, cutoff=0.5)
    return f" Did you mean `{by_lower[nearest[0]]}`?" if nearest else ""
