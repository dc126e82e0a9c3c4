"""Sorts MongoDB's errors, by their codes, into Haulage's three kinds."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pymongo import errors

from haulage.errors import BadRowsError, HaulageError, JobError, TransientError
from haulage.stores.connection import Connection

DUPLICATE_KEY, UNAUTHORIZED = 11000, 13
TOO_LARGE = "makes a document larger than MongoDB's limit of 16 MiB"

_AUTHENTICATION_FAILED, _INVALID_DOCUMENT = 18, 121
_NETWORK = {6, 7, 70, 74, 89, 133, 202, 384, 9001}
_ELECTION = {64, 91, 109, 134, 189, 10107, 11600, 11602, 13435, 13436}
_INTERRUPTED = {24, 43, 46, 50, 82, 83, 90, 112, 117, 175, 237, 251, 262, 279, 462, 11601}
_DATA_MOVED = {63, 150, 249, 272, 325, 13388}
_TRANSIENT = _NETWORK | _ELECTION | _INTERRUPTED | _DATA_MOVED
_OUT_OF_SPACE = {8000, 14031}
_OVERSIZED = {10334, 17419, 17420}
_TOO_DEEP = 15
_SECRET_WORDS = ("password", "secret", "token", "properties")


@contextmanager
def translated(connection: Connection) -> Iterator[None]:
    try:
        yield
    except errors.DocumentTooLarge:
        raise BadRowsError(TOO_LARGE) from None
    except errors.PyMongoError as error:
        raise _sorted(error, connection) from None


def raise_unless_about_row(error: Mapping[str, Any]) -> None:
    """A write's reply also lists, row by row, failures that have nothing to do with the row."""
    if error["code"] in {*_TRANSIENT, *_OUT_OF_SPACE, UNAUTHORIZED}:
        raise errors.OperationFailure(error["errmsg"], error["code"], error)


def refusal(error: Mapping[str, Any]) -> tuple[str, str, str]:
    """The field, reason and detail for a row that the server refused."""
    if error["code"] == DUPLICATE_KEY:
        return *clash(error.get("keyPattern", ())), error["errmsg"]
    if error["code"] == _INVALID_DOCUMENT:
        rules = error.get("errInfo", {}).get("details", {})
        return next(_properties(rules), ""), "fails the collection's validator", str(rules)[:1000]
    if error["code"] in _OVERSIZED:
        return "", TOO_LARGE, error["errmsg"]
    return "", f"is refused by MongoDB (code {error['code']})", error["errmsg"][:1000]


def clash(names: Iterable[str]) -> tuple[str, str]:
    fields = ", ".join(names)
    return fields, f"clashes with another document on a unique index ({fields})"


def without_secrets(text: str, connection: Connection) -> str:
    named = [
        value for name, value in connection.extra.items() if any(w in name.lower() for w in _SECRET_WORDS)
    ]
    for secret in filter(None, [connection.password, *named]):
        text = text.replace(str(secret), "***")
    return text


def _sorted(error: errors.PyMongoError, connection: Connection) -> HaulageError:
    code = error.code if isinstance(error, errors.OperationFailure) else None
    details = getattr(error, "details", None)
    text = details.get("errmsg", "") if isinstance(details, Mapping) else ""
    # The driver appends its settings and its view of every server.
    said = without_secrets(
        text or str(error).split(" (configured timeouts")[0].split(", Timeout:")[0], connection
    )
    server = f"MongoDB at `{connection.id}`"
    if "CERTIFICATE_VERIFY_FAILED" in said:  # OpenSSL's code, which the driver keeps only as text.
        return JobError(f"The certificate of {server} is not trusted: {said}. Set tlsCAFile in its extras.")
    if isinstance(error, errors.ServerSelectionTimeoutError):
        return TransientError(f"{server} does not answer: {said}. Check its host, port and TLS settings.")
    if isinstance(error, errors.ConnectionFailure) or code in _TRANSIENT:
        return TransientError(f"{server}: {said}")
    if code == _AUTHENTICATION_FAILED:
        return JobError(f"{server} refused the login. Check login, password and the extra authSource.")
    if code == UNAUTHORIZED:
        action = said.split(" { ")[0]  # The command follows, with its values.
        return JobError(f"{server} denied access: {action}. Log in as a user with the readWrite role.")
    if code in _OVERSIZED:
        return BadRowsError(TOO_LARGE, detail=said[:1000])
    if code == _TOO_DEEP:
        return BadRowsError("is nested deeper than MongoDB allows")
    return JobError(f"{server}: {said}")


def _properties(rules: object) -> Iterator[str]:
    """The fields that a validator's report names."""
    if isinstance(rules, Mapping):
        yield from [rules["propertyName"]] if "propertyName" in rules else rules.get("missingProperties", [])
        rules = list(rules.values())
    if isinstance(rules, list):
        for rule in rules:
            yield from _properties(rule)
