"""An S3-compatible object store: SeaweedFS, with random keys."""

import json
import secrets
from pathlib import Path
from typing import Any

import boto3

from devtools.process import free_port
from devtools.servers.base import BIN, Server, Settings

REGION = "us-east-1"


class S3(Server):
    def __init__(self) -> None:
        super().__init__()
        self.key, self.secret = secrets.token_hex(8), secrets.token_hex(16)
        self.endpoint = f"http://{self.host}:{self.port}"
        identity = {
            "name": "haulage",
            "credentials": [{"accessKey": self.key, "secretKey": self.secret}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["master.port", "volume.port", "filer.port"]
        inner = [*parts, *(f"{part}.grpc" for part in [*parts, "s3.port"])]
        self._inner_ports = [f"-{name}={free_port()}" for name in inner]

    def command(self) -> list[str | Path]:
        return [
            *(BIN / "weed", "server", f"-dir={self.folder}", f"-ip={self.host}", f"-ip.bind={self.host}"),
            *("-s3", f"-s3.port={self.port}", f"-s3.config={self.folder / 's3.json'}", "-s3.port.iceberg=0"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
            "-master.peers=none",  # A lone master need not wait for an election.
            *self._inner_ports,
        ]

    def client(self) -> Any:
        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.key,
            aws_secret_access_key=self.secret,
            region_name=REGION,
        )

    def bucket(self) -> str:
        """Create a bucket, and return its name."""
        name = f"bucket-{secrets.token_hex(4)}"
        self.client().create_bucket(Bucket=name)
        return name

    def settings(self) -> Settings:
        extra = {"endpoint_url": self.endpoint, "region_name": REGION}
        return {"conn_type": "aws", "login": self.key, "password": self.secret, "extra": extra}
