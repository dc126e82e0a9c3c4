"""Sorts the server's errors. Bad data and passing trouble share one code, and differ only in their text."""

import re

from nebula3.common.ttypes import ErrorCode

from haulage.errors import BadRowsError, HaulageError, JobError, TransientError

# Some messages go on to quote row data, so these match at the start and are tried first.
_BAD_ROW = re.compile(
    r"Storage Error: (Out of range|The data type|The VID|The not null field cannot|Invalid (data|field))"
    r"|Wrong value type|Wrong vertex id type|SemanticError: The non-nullable property"
)
_UNKNOWN_NAME = re.compile(
    r"(Space|Tag|Edge|Index)NotFound|SemanticError: (No schema found|Unknown column|.*not found the property)"
    r"|Storage Error: (Space|Part \d+|Tag|Edge|Index|Tag prop|Edge prop) not found|There is no index"
)
_PASSING = re.compile(
    r"leader|rpc failure|retry later|more than one request|high watermark|MemoryExceeded|Space was not chosen"
    r"|Request to storage failed|Storage Error: part|Not ready|Part not found",
    re.IGNORECASE,
)
_FINAL = (ErrorCode.E_SYNTAX_ERROR, ErrorCode.E_EXECUTION_ERROR, ErrorCode.E_SEMANTIC_ERROR)
SESSION_LOST = (ErrorCode.E_SESSION_INVALID, ErrorCode.E_SESSION_TIMEOUT)


class NotReadyError(TransientError):
    """The server answered, and cannot do it just now."""


class UnknownNameError(NotReadyError):
    """A space, tag, edge type or property is missing, or so new that some service has yet to hear of it."""

    def __init__(self, conn_id: str, text: str) -> None:
        super().__init__(f"NebulaGraph `{conn_id}` does not know a name: {text}")
        self.uncached = "Name `" in text
        """Whether the graph service's cache lacks it. The meta service words its own answer otherwise."""


class DeniedError(JobError):
    """The user's role does not allow the statement."""


def refusal(conn_id: str, code: int, text: str) -> HaulageError:
    if code == ErrorCode.E_BAD_PERMISSION:
        return DeniedError(
            f"NebulaGraph denies the user of `{conn_id}`: {text} Writing rows takes the role USER, "
            "creating a tag or an edge type takes DBA, and only root creates a space."
        )
    if _BAD_ROW.match(text):
        return BadRowsError("was refused by NebulaGraph", detail=text)
    if _UNKNOWN_NAME.match(text):
        return UnknownNameError(conn_id, text)
    if code == ErrorCode.E_SYNTAX_ERROR and text.startswith("SyntaxError: Query is too large"):
        return JobError(
            f"NebulaGraph `{conn_id}` takes smaller requests than usual: set the connection's extra "
            f"max_request_bytes to the server's max_allowed_query_size. {text}"
        )
    if text == "Host not enough!":
        return JobError(
            f"NebulaGraph `{conn_id}` has too few storage hosts for a new space: see SHOW HOSTS, "
            "or lower the connection's extra replica_factor."
        )
    passing = code != ErrorCode.E_SYNTAX_ERROR and _PASSING.search(text)
    if code == ErrorCode.E_BAD_USERNAME_PASSWORD and not passing:
        return JobError(
            f"NebulaGraph refuses the login of `{conn_id}` ({text}): check its user and password."
        )
    kind = NotReadyError if passing or code not in _FINAL else JobError
    return kind(f"NebulaGraph `{conn_id}` answers: {text}")
