"""`./dev demo`: run one example job through a real scheduler, and print its reconciliation."""

import sys
import tempfile
from pathlib import Path

from devtools.airflow_stack import AirflowStack
from devtools.sample_connections import EXAMPLE_JOBS, in_sqlite

JOB = "copy_orders"


def main() -> int:
    print(f"The job, include/jobs/{JOB}.yaml:\n\n{(EXAMPLE_JOBS / f'{JOB}.yaml').read_text()}")
    print("Starting Airflow...", flush=True)
    with tempfile.TemporaryDirectory() as data, AirflowStack(EXAMPLE_JOBS, in_sqlite(Path(data))) as airflow:
        run = airflow.api.trigger(JOB)
        state = run.wait()
        for name, task in run.tasks().items():
            label = task["rendered_map_index"] or ""
            print(f"  {name:<14}{task['state']:<10}{label}")
        print(f"\n{run.log('validate')}")
    return 0 if state == "success" else 1


if __name__ == "__main__":
    sys.exit(main())
