"""The job file. Airflow imports this on every parse, so it loads no driver and no Polars."""

from haulage.job.loader import find_job, job_files, load_job, parse_job
from haulage.job.model import Job, LookupSpec, SourceSpec, TargetSpec

__all__ = ["Job", "LookupSpec", "SourceSpec", "TargetSpec", "find_job", "job_files", "load_job", "parse_job"]
