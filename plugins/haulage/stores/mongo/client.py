"""From an Airflow connection to a MongoDB client."""

import secrets
from typing import Any
from urllib.parse import quote

from pymongo import MongoClient
from pymongo.errors import ConfigurationError
from pymongo.server_description import ServerDescription

from haulage.errors import JobError
from haulage.stores.connection import Connection
from haulage.stores.mongo.failures import without_secrets

Client = MongoClient[dict[str, Any]]

_DEFAULTS = {
    "appname": "haulage",
    "connecttimeoutms": 10_000,
    "serverselectiontimeoutms": 10_000,
    "sockettimeoutms": 300_000,
}
# Whatever the connection asks for: only what a majority holds survives an election, so nothing else counts
# as written or as found.
_FIXED = {"w": "majority", "readconcernlevel": "majority", "readpreference": "primary", "retrywrites": True}
_FOR_SECONDARIES = ("readpreferencetags", "maxstalenessseconds")


def open_client(connection: Connection) -> Client:
    if not connection.host or any(sign in connection.host for sign in "/@?"):
        raise JobError(
            f"The connection `{connection.id}` needs a host such as db1, or db1:27017,db2:27017. "
            "Login, password and options go in their own fields."
        )
    extra = {name.lower(): value for name, value in connection.extra.items() if value not in (None, "")}
    scheme = "mongodb+srv" if _is_on(extra.pop("srv", False)) else "mongodb"
    port = f":{connection.port}" if connection.port else ""
    tls = _tls(extra, implied=scheme == "mongodb+srv")
    login = (
        {"username": connection.login, "password": connection.password or None} if connection.login else {}
    )
    passed = {name: value for name, value in extra.items() if name not in _FOR_SECONDARIES}
    options: dict[str, Any] = _DEFAULTS | passed | tls | login | _FIXED
    try:
        uri = f"{scheme}://{connection.host}{port}/{quote(connection.schema or '')}"
        return MongoClient(uri, server_selector=_Loyal(), **options)
    except (ConfigurationError, ValueError, TypeError, OSError) as error:
        problem = without_secrets(str(error), connection)
        raise JobError(f"The connection `{connection.id}` has a wrong setting: {problem}") from None


def _tls(extra: dict[str, Any], implied: bool) -> dict[str, bool]:
    """Takes the switches out of `extra`. Any one that asks for TLS wins."""
    switches = [_is_on(extra.pop(name)) for name in ("ssl", "tls") if name in extra]
    insecure = _is_on(extra.pop("allow_insecure", False))
    wanted = any(switches) or any(name.startswith("tls") for name in extra) or (implied and not switches)
    return {"tls": True, "tlsallowinvalidcertificates": True} if wanted and insecure else {"tls": wanted}


def _is_on(switch: object) -> bool:
    return str(switch).lower() not in ("false", "0", "no", "off")


class _Loyal:
    """Keeps a client to one mongos while it answers, since a cursor lives on the one that opened it."""

    def __init__(self) -> None:
        self._taste = secrets.token_hex(4)

    def __call__(self, servers: list[ServerDescription]) -> list[ServerDescription]:
        return sorted(servers, key=lambda server: hash((self._taste, server.address)))[:1]
