"""Folders and files, on disk or in an object store."""

from typing import Any
from urllib.parse import urlsplit

from upath import UPath

from haulage.errors import JobError
from haulage.stores.connection import Connections


def connection_in(location: str) -> str | None:
    """The connection id in a URL such as s3://aws_default@bucket/folder, as Airflow writes it."""
    return urlsplit(location).username if "://" in location else None


def is_storage_error(error: Exception) -> bool:
    """s3fs passes on botocore's errors, which share no base class with the standard library's."""
    return isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aio"))


def locate(location: str, connections: Connections) -> UPath:
    """Without a connection id, an object store's library finds credentials in its usual places."""
    options: dict[str, Any] = {}
    if conn_id := connection_in(location):
        connection = connections[conn_id]
        if connection.kind != "aws":
            raise JobError(
                f"`{conn_id}` in an object-store URL must be an aws connection, not {connection.kind}."
            )
        location = location.replace(f"{conn_id}@", "", 1)
        options = {
            "key": connection.login,
            "secret": connection.password,
            "token": connection.extra.get("aws_session_token"),
            "endpoint_url": connection.extra.get("endpoint_url"),
            "client_kwargs": {"region_name": connection.extra.get("region_name")},
        }
    try:
        # Other workers write here too, so a cached listing would be stale.
        path = UPath(location, use_listings_cache=False, **options) if "://" in location else UPath(location)
        path.fs  # noqa: B018 - loads the store's library
    except (ImportError, ValueError) as error:
        raise JobError(f"{location} cannot be opened: {error}. For S3, install haulage[s3].") from None
    return path
