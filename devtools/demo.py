"""`./dev demo`: run one example job through a real scheduler, and print its reconciliation."""

import sys
import tempfile
from pathlib import Path

from devtools.airflow_stack import AirflowStack
from devtools.sample_connections import EXAMPLE_JOBS, in_sqlite
from haulage.engine.verdict import Report
from haulage.report.text import report_text

JOB = "copy_orders"
STEPS = ["plan", "partition", "validate"]


def main() -> int:
    print(f"The job, include/jobs/{JOB}.yaml:\n\n{(EXAMPLE_JOBS / f'{JOB}.yaml').read_text()}")
    print("Starting Airflow...", flush=True)
    with tempfile.TemporaryDirectory() as data, AirflowStack(EXAMPLE_JOBS, in_sqlite(Path(data))) as airflow:
        run = airflow.api.trigger(JOB)
        state = run.wait()
        for name, task in sorted(run.tasks().items(), key=lambda item: STEPS.index(item[1]["task_id"])):
            label = task["rendered_map_index"] or ""
            print(f"  {name:<14}{task['state']:<10}{label}")
        if state != "success":
            print(f"\n{run.log('plan')}\n\n{run.log('validate')}")
            return 1
        print(f"\n{report_text(Report.model_validate(run.xcom('validate', 'report')))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
