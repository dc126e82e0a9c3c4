"""An Airflow connection as plain settings, which is all that a store sees of Airflow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Connection:
    id: str
    kind: str
    host: str | None = field(default=None, repr=False)
    port: int | None = None
    login: str | None = None
    password: str | None = field(default=None, repr=False)
    schema: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)


Connections = Mapping[str, Connection]
