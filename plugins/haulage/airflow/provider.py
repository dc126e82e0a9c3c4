"""What Airflow learns from the installed package: the connection types that it adds."""

from typing import Any

from haulage.airflow.nebula_form import CONNECTION_TYPE


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "haulage",
        "name": "Haulage",
        "description": "Move very large tables between databases, and prove that they arrived.",
        "connection-types": [CONNECTION_TYPE],
    }
