"""Shows broken job files as an import error in Airflow, while every other job keeps its DAG."""

from pathlib import Path

from haulage import check_jobs

check_jobs(Path(__file__).parents[1] / "include/jobs")
