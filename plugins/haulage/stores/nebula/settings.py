"""What a `nebula` connection may say."""

import re
import ssl

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from haulage.errors import JobError
from haulage.stores.connection import Connection

DEFAULT_PORT = 9669
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")


class Extras(BaseModel):
    # A misspelt `tls` must not end in plain text.
    model_config = ConfigDict(extra="forbid", frozen=True)

    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    timeout: PositiveFloat = 300
    max_request_bytes: PositiveInt = 4 << 20
    partition_num: PositiveInt | None = None
    replica_factor: PositiveInt | None = None


def extras_of(connection: Connection) -> Extras:
    # Airflow's form stores its empty fields too.
    given = {name: value for name, value in connection.extra.items() if value not in (None, "")}
    try:
        return Extras.model_validate(given)
    except ValidationError as error:
        wrong = error.errors()[0]
        known = f"use {', '.join(Extras.model_fields)}"
        fix = known if wrong["type"] == "extra_forbidden" else wrong["msg"].lower()
        raise JobError(
            f"The connection `{connection.id}` has a wrong extra, `{wrong['loc'][0]}`: {fix}."
        ) from None


def addresses_of(connection: Connection) -> list[tuple[str, int]]:
    addresses = []
    for text in (connection.host or "").split(","):
        found = _ADDRESS.fullmatch(text.strip())
        if not found or (port := int(found[3] or connection.port or DEFAULT_PORT)) > 65535:
            raise JobError(
                f"The connection `{connection.id}` needs the addresses of the graph services as its host, "
                f"such as graphd1:{DEFAULT_PORT},graphd2:{DEFAULT_PORT}."
            )
        addresses.append((found[1] or found[2], port))
    return addresses


def tls_context(conn_id: str, extras: Extras) -> ssl.SSLContext | None:
    """Checks the server's certificate and its name. Naming a file turns TLS on."""
    if not (extras.tls or extras.ca_file or extras.cert_file or extras.key_file):
        return None
    try:
        context = ssl.create_default_context(cafile=extras.ca_file)
        if extras.cert_file:
            context.load_cert_chain(extras.cert_file, extras.key_file)
    except OSError as error:
        raise JobError(
            f"The connection `{conn_id}` needs PEM files in ca_file, cert_file and key_file: {error}."
        ) from None
    return context
