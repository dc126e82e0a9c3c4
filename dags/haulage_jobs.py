"""An Airflow DAG for each job file."""

from pathlib import Path

from haulage import job_dags

globals().update(job_dags(Path(__file__).parents[1] / "include/jobs"))
