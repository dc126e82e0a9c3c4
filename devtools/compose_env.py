"""`./dev env`: write the random secrets that docker-compose.yaml needs."""

import secrets
import sys
from pathlib import Path

from cryptography.fernet import Fernet

from devtools import ROOT


def write_secrets(path: Path) -> None:
    # NebulaGraph takes passwords of at most 24 characters.
    owners = ["AIRFLOW_ADMIN", "POSTGRES", "REDIS", "MYSQL", "MONGO", "NEBULA"]
    values = {f"{owner}_PASSWORD": secrets.token_hex(12) for owner in owners} | {
        "AIRFLOW_FERNET_KEY": Fernet.generate_key().decode(),
        "AIRFLOW_SECRET_KEY": secrets.token_hex(32),
        "AIRFLOW_JWT_SECRET": secrets.token_hex(64),
    }
    path.touch(mode=0o600, exist_ok=False)
    path.write_text("".join(f"{name}={value}\n" for name, value in values.items()))


if __name__ == "__main__":
    try:
        write_secrets(ROOT / ".env")
    except FileExistsError:
        sys.exit(".env exists, and the volumes may hold its passwords. To start afresh, delete both.")
    print("Wrote .env. Log in to Airflow as admin, with its AIRFLOW_ADMIN_PASSWORD.")
