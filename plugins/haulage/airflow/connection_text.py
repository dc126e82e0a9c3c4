"""Reads an AIRFLOW_CONN_* value as Airflow does, without the second that importing Airflow takes."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from haulage.errors import JobError
from haulage.stores.connection import Connection


def parse_connection(conn_id: str, text: str) -> Connection:
    try:
        fields = json.loads(text) if text.lstrip().startswith("{") else _uri_fields(text.strip())
        if "uri" in fields:
            fields = _uri_fields(fields["uri"])
        return connection_of(conn_id, fields)
    except (ValueError, TypeError, KeyError):
        # The parsers' own messages quote the text, which holds a password.
        raise JobError(
            f"{variable_of(conn_id)} is not a connection. Give JSON such as "
            '{"conn_type": "mysql", "host": "db", "port": 3306, "login": "me", "password": "...", '
            '"schema": "shop"}, or a URI such as mysql://me:password@db:3306/shop with the password '
            "URL-encoded."
        ) from None


def variable_of(conn_id: str) -> str:
    return f"AIRFLOW_CONN_{conn_id.upper()}"


def connection_of(conn_id: str, fields: dict[str, Any]) -> Connection:
    """From the fields of an Airflow connection, where an empty one means that it was left out."""
    texts = {name: str(fields[name]) for name in ("host", "login", "password", "schema") if fields.get(name)}
    extra = fields.get("extra") or {}
    if not fields["conn_type"]:
        raise ValueError("a connection has a type")
    kind = str(fields["conn_type"]).replace("-", "_")
    return Connection(
        conn_id,
        "postgres" if kind == "postgresql" else kind,
        port=int(fields["port"]) if fields.get("port") else None,
        extra=dict(json.loads(extra) if isinstance(extra, str) else extra),
        **texts,
    )


def _uri_fields(uri: str) -> dict[str, Any]:
    kind, rest = uri.split("://", 1)
    # The host may have a protocol of its own: kind://https://host.
    parts = urlsplit(rest if "://" in rest else f"//{rest}")
    if "://" in rest and (not parts.scheme or not parts.netloc or rest.count("://") > 1):
        raise ValueError("a protocol stands before the login")
    host = unquote(parts.hostname or "")
    if "/" in host:
        # A path keeps its case.
        host = unquote(parts.netloc.rpartition("@")[2].partition(":")[0])
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return {
        "conn_type": kind.lower(),
        "host": f"{parts.scheme}://{host}" if host and parts.scheme else host,
        "port": parts.port,
        "login": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "schema": unquote(parts.path[1:]),
        "extra": query.get("__extra__", {name: _typed(value) for name, value in query.items()}),
    }


def _typed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text
