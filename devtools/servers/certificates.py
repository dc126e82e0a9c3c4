"""A throwaway certificate authority, and a server certificate for loopback."""

import subprocess
from pathlib import Path

from devtools.process import LOOPBACK
from devtools.servers.base import BIN


def issue_certificates(folder: Path) -> Path:
    """Write ca.pem, server.pem and server.key into the folder, and return the first."""

    def issue(name: str, *options: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
        subject = ["-subj", f"/CN=Haulage test {name}", "-out", f"{name}.pem"]
        command: list[str | Path] = [
            BIN / "openssl",
            "req",
            "-x509",
            "-config",
            "/dev/null",
            *key,
            *subject,
            *options,
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    issue("ca", "-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=keyCertSign")
    issue(
        "server",
        *("-CA", "ca.pem", "-CAkey", "ca.key"),
        *("-addext", f"subjectAltName=IP:{LOOPBACK}", "-addext", "basicConstraints=CA:FALSE"),
    )
    return folder / "ca.pem"
