"""docker-compose.yaml, as far as it can be checked without a Docker engine."""

import json
import subprocess

import pytest

from devtools import ROOT
from devtools.compose_env import write_secrets
from devtools.servers.base import BIN


def compose_config(env_file):
    options = ["--env-file", env_file, "--profile", "*", "config", "--format", "json"]
    return subprocess.run(
        [BIN / "docker-compose", *options], cwd=ROOT, env={}, capture_output=True, text=True
    )


@pytest.fixture
def env_file(tmp_path):
    write_secrets(tmp_path / ".env")
    return tmp_path / ".env"


@pytest.fixture
def services(env_file):
    config = compose_config(env_file)
    assert (config.returncode, config.stderr) == (0, "")
    return json.loads(config.stdout)["services"]


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}


def test_workers_share_the_work_folder(services):
    worker = services["worker"]
    volumes = {mount["target"] for mount in worker["volumes"] if mount["type"] == "volume"}
    assert worker["environment"]["HAULAGE_WORK_DIR"] in volumes
    assert worker["environment"]["HAULAGE_WORK_DIR_SHARED"] == "true"


def test_no_secret_has_a_default(env_file):
    lines = env_file.read_text().splitlines()
    for missing in lines:
        env_file.write_text("\n".join(line for line in lines if line != missing))
        config = compose_config(env_file)
        assert config.returncode != 0
        assert "run ./dev env" in config.stderr


def test_secrets_are_private_and_never_overwritten(env_file):
    assert env_file.stat().st_mode & 0o077 == 0
    with pytest.raises(FileExistsError):
        write_secrets(env_file)
