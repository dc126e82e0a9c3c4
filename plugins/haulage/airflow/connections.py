"""Finds a job's connections where Airflow does: a secrets backend, the environment, its database."""

import configparser
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from haulage.airflow.connection_text import connection_of, parse_connection, variable_of
from haulage.airflow.isolated import in_own_process
from haulage.errors import JobError
from haulage.job import Job
from haulage.stores.connection import Connection
from haulage.stores.paths import connection_in

_FIELDS = ("conn_type", "host", "port", "login", "password", "schema", "extra")
_SECRET_NAME = re.compile(r"pass|secret|token|key\.pem|private_key|api_?key|credential", re.IGNORECASE)
_URI_PASSWORD = re.compile(r"://[^/:@]*:([^/@]+)@")


def resolve(job: Job) -> dict[str, Connection]:
    locations = (job.source.file or "", os.environ.get("HAULAGE_WORK_DIR", ""))
    return resolve_ids({*job.connection_ids, *filter(None, map(connection_in, locations))})


def resolve_ids(conn_ids: Iterable[str]) -> dict[str, Connection]:
    wanted = sorted(conn_ids)
    # Airflow's own test for "inside a task", where only the supervisor may be asked.
    if hasattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS"):
        return _from_supervisor(wanted)
    found = {} if _has_secrets_backend() else _from_environment(wanted)
    missing = [conn_id for conn_id in wanted if conn_id not in found]
    return found | (in_own_process(from_airflow_home, missing) if missing else {})


def from_airflow_home(conn_ids: list[str]) -> dict[str, Connection]:
    """For a process that may read Airflow's database: no task is one."""
    from airflow.models.connection import Connection as StoredConnection

    return _looked_up(conn_ids, StoredConnection.get_connection_from_secrets)


def secrets_of(connection: Connection) -> set[str]:
    """Every spelling in which a driver or a URI may show the connection's secrets."""
    plain = {connection.password or "", *_secrets_in({"host": connection.host, **connection.extra})} - {""}
    return {spelt for secret in plain for spelt in (secret, quote(secret, safe=""), quote_plus(secret))}


def _secrets_in(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif isinstance(value, str):
            if _SECRET_NAME.search(name):
                yield value
            for password in _URI_PASSWORD.findall(value):
                yield from (password, unquote(password))


def _from_supervisor(conn_ids: list[str]) -> dict[str, Connection]:
    from airflow.sdk import Connection as TaskConnection
    from airflow.sdk.log import mask_secret

    connections = _looked_up(conn_ids, TaskConnection.get)
    for secret in {secret for connection in connections.values() for secret in secrets_of(connection)}:
        mask_secret(secret)
    return connections


def _looked_up(conn_ids: list[str], get: Callable[[str], object]) -> dict[str, Connection]:
    from airflow.sdk.exceptions import AirflowNotFoundException

    connections = {}
    for conn_id in conn_ids:
        try:
            found = get(conn_id)
        except AirflowNotFoundException:
            # Airflow passes over a variable that it cannot read, so say what is wrong with it.
            _from_environment([conn_id])
            raise JobError(
                f"The connection `{conn_id}` is not defined. Add it in Airflow (Admin > Connections, or "
                f"`airflow connections add`), or set {variable_of(conn_id)} to a URI that starts with its "
                "type, as mysql://user:password@host:3306/database does."
            ) from None
        try:
            connections[conn_id] = connection_of(conn_id, {name: getattr(found, name) for name in _FIELDS})
        except (ValueError, TypeError):
            raise JobError(
                f"The connection `{conn_id}` needs a type, a numeric port and a JSON object as its extra."
            ) from None
    return connections


def _from_environment(conn_ids: list[str]) -> dict[str, Connection]:
    texts = {conn_id: os.environ.get(variable_of(conn_id)) for conn_id in conn_ids}
    return {conn_id: parse_connection(conn_id, text) for conn_id, text in texts.items() if text}


def _has_secrets_backend() -> bool:
    """Airflow asks a backend before the environment, so a variable may not be the answer."""
    home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow"))
    config = configparser.ConfigParser(interpolation=None, strict=False)
    config.read(Path(os.environ.get("AIRFLOW_CONFIG", home / "airflow.cfg")).expanduser())
    return bool(os.environ.get("AIRFLOW__SECRETS__BACKEND", config.get("secrets", "backend", fallback="")))
