"""`./dev up`: Airflow, MySQL, MongoDB and Redis on loopback with the examples, until Ctrl-C."""

import argparse
import json
import shlex
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from devtools import DEV, ROOT
from devtools.airflow_stack import AirflowStack
from devtools.sample_connections import EXAMPLE_JOBS, in_sqlite, on_servers
from devtools.servers.base import Settings
from devtools.servers.mongo import Mongo
from devtools.servers.mysql import MySQL
from devtools.servers.redis import Redis

SHELL_FILE = DEV / "up.env"


def write_shell_file(connections: dict[str, Settings]) -> None:
    exports = [
        f"export AIRFLOW_CONN_{conn.upper()}={shlex.quote(json.dumps(settings))}\n"
        for conn, settings in connections.items()
    ]
    SHELL_FILE.touch(mode=0o600)
    SHELL_FILE.write_text("".join(exports))


def serve(port: int | None) -> None:
    print("Starting MySQL, MongoDB, Redis and Airflow...", flush=True)
    with (
        tempfile.TemporaryDirectory() as data,
        MySQL("--innodb-buffer-pool-size=512M") as mysql,
        Mongo(cache_gb=0.5) as mongo,
        Redis() as redis,
    ):
        connections = in_sqlite(Path(data)) | on_servers(mysql, mongo, redis)
        write_shell_file(connections)
        with AirflowStack(EXAMPLE_JOBS, connections, port=port) as airflow:
            client = f"./dev run mysql -h {mysql.host} -P {mysql.port}"
            print(
                f"\nAirflow  {airflow.url}   user {airflow.user}, password {airflow.password}\n"
                f"MySQL    {client} -u {mysql.user} -p{mysql.password} shop\n"
                f"MongoDB  mongodb://{mongo.address}/docs\n"
                f"Jobs     {EXAMPLE_JOBS.relative_to(ROOT)}/: a file that you add there becomes a DAG\n"
                f"Shell    . {SHELL_FILE.relative_to(ROOT)} && ./dev run haulage run orders_to_mysql\n\n"
                "Ctrl-C stops everything and deletes the data.",
                flush=True,
            )
            signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev up", description=__doc__)
    parser.add_argument("--port", type=int, help="the port of Airflow's UI; default: a free one")
    port = parser.parse_args().port
    for stop in signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(port)
    SHELL_FILE.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
