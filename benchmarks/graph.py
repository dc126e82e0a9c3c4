"""What the `product_brand` example costs the client. Run it as `./dev run python -m benchmarks.graph`.

It is no Case, since NebulaGraph decides the wall time and may be the stand-in. HAULAGE_TEST_NEBULA=host:port
names a real server, in which the benchmark creates and drops a space of its own.
"""

import argparse
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import yaml

from benchmarks.case import Command, script
from benchmarks.lab import Lab
from benchmarks.measure import Cost, time_command
from benchmarks.scripts.parallel import WORKERS
from benchmarks.workloads.generate import generate
from devtools.process import LOOPBACK, Process, accepts_connections, free_port
from devtools.sample_connections import EXAMPLE_JOBS
from haulage.airflow.connection_text import parse_connection
from haulage.stores.nebula.client import Client

PRODUCT_BRAND = {
    "id BIGINT": "n",
    "sku_id BIGINT NOT NULL": "1000000000 + n",
    "brand_id INT NOT NULL": "r % 50000",
}


def start_stand_in(lab: Lab) -> str:
    port = free_port()
    stand_in = Process(
        [sys.executable, "-m", "tests.nebula.stand_in", str(port)], lab.folder / "graph.log", None
    )
    lab.callback(stand_in.kill)
    stand_in.wait_until(lambda: accepts_connections(port))
    return f"{LOOPBACK}:{port}"


def use_new_space(lab: Lab, address: str) -> None:
    space = f"bench_{secrets.token_hex(4)}"
    lab.connections["graph"] = {
        "conn_type": "nebula",
        "host": address,
        "password": os.environ.get("HAULAGE_TEST_NEBULA_PASSWORD", "nebula"),
        "schema": space,
        "extra": {"partition_num": 10},
    }
    client = lab.enter_context(
        closing(Client(parse_connection("graph", json.dumps(lab.connections["graph"]))))
    )
    lab.callback(client.run, f"DROP SPACE IF EXISTS {space}")


def write_job(lab: Lab, name: str, targets: slice) -> Path:
    job = yaml.safe_load(
        (EXAMPLE_JOBS / "product_brand.yaml").read_text().replace("conn: shop", "conn: source")
    )
    path = lab.folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(job | {"targets": job["targets"][targets]}))
    return path


def costs(lab: Lab, steps: list[str]) -> Iterator[tuple[str, Cost]]:
    def timed(command: Command) -> Cost:
        work = {"HAULAGE_WORK_DIR": str(lab.folder / "work")}
        return time_command(command, {**os.environ, **lab.environment(), **work}, [])

    def haulage(action: str, job: Path) -> Cost:
        return timed(
            [Path(sys.executable).with_name("haulage"), action, job, "--json", f"--workers={WORKERS}"]
        )

    generate(lab, "product_brand", PRODUCT_BRAND, "PRIMARY KEY (id)")
    address = os.environ.get("HAULAGE_TEST_NEBULA") or start_stand_in(lab)
    whole, edges = write_job(lab, "whole", slice(None)), write_job(lab, "edges", slice(2, None))
    use_new_space(lab, address)
    if "format" in steps:
        yield "read and format: Haulage", timed(script("format_graph", "haulage", str(whole))(lab))
        for driver in "PyMySQL", "mysqlclient":
            yield f"read and format: row by row, {driver}", timed(script("format_graph", driver)(lab))
    if "whole" in steps:
        yield "vertices and edges, with read-back", haulage("run", whole)
    if "edges" in steps:
        use_new_space(lab, address)
        yield "edges alone, with read-back", haulage("run", edges)
        yield "edges alone, again", haulage("run", edges)


def main() -> None:
    steps = ["format", "whole", "edges"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the whole workload has 6538587")
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps)
    options = parser.parse_args()
    print("| step | wall s | client CPU s | a million rows | peak MB |\n| --- | --: | --: | --: | --: |")
    with (
        tempfile.TemporaryDirectory(prefix="haulage-bench-") as folder,
        Lab(Path(folder), options.rows, delay=0, mysql_flags=(), mongo_cache_gb=0) as lab,
    ):
        for step, cost in costs(lab, options.steps):
            seconds = f"{cost.wall:.1f} | {cost.client_cpu:.1f} | {cost.client_cpu / lab.rows * 1e6:.2f}"
            print(f"| {step} | {seconds} | {cost.peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
