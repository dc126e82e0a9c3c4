"""The `nebula` connection type and its form. Every Airflow process loads this, so it imports nothing."""

from typing import Any


def _optional(label: str, kind: str, description: str) -> dict[str, Any]:
    return {"label": label, "description": description, "schema": {"type": [kind, "null"]}}


CONNECTION_TYPE: dict[str, Any] = {
    "connection-type": "nebula",
    "hook-name": "NebulaGraph",
    "hook-class-name": "haulage.airflow.nebula_hook.NebulaHook",
    "conn-fields": {
        "tls": _optional("TLS", "boolean", "Encrypts, and checks the server's certificate and name."),
        "ca_file": _optional("CA file", "string", "A PEM file on the workers. Default: the system's."),
        "cert_file": _optional("Client certificate file", "string", "For a server that asks for one."),
        "key_file": _optional("Client key file", "string", "Unless the certificate's file holds the key."),
        "timeout": _optional("Timeout", "number", "Seconds to wait for a reply. Default: 300."),
        "max_request_bytes": _optional(
            "Largest request", "integer", "The server's max_allowed_query_size. Default: 4194304."
        ),
        "partition_num": _optional("Partitions", "integer", "For a new space. Default: the server's."),
        "replica_factor": _optional("Replicas", "integer", "For a new space. Default: the server's."),
    },
    "ui-field-behaviour": {
        "hidden-fields": [],
        "relabeling": {"host": "Graph addresses", "schema": "Space", "login": "User"},
        "placeholders": {"host": "graphd1:9669,graphd2:9669", "port": "9669", "login": "root"},
    },
}
