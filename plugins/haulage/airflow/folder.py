"""A folder of job files as DAGs.

An error in a DAG file takes all of that file's DAGs away. So one file calls `job_dags`, which leaves broken
jobs out, and another calls `check_jobs`, which builds nothing and names them.
"""

from pathlib import Path

from airflow.sdk import DAG, get_parsing_context
from airflow.sdk.exceptions import AirflowException, AirflowTimetableInvalid

from haulage.airflow.dag import build_dag
from haulage.errors import JobError
from haulage.job import job_files, load_job
from haulage.job.loader import jobs_folder


def job_dags(folder: Path) -> dict[str, DAG]:
    """A DAG for each sound job file in HAULAGE_JOBS_DIR, or else in `folder`."""
    # Every task parses the DAG file again, and needs only its own DAG.
    wanted = get_parsing_context().dag_id
    dags, _ = _built([path for path in job_files(jobs_folder(folder)) if wanted in (None, path.stem)])
    return {f"dag:{name}": dag for name, dag in dags.items()}


def check_jobs(folder: Path) -> None:
    """Raises one error that names every job which `job_dags` leaves out."""
    folder = jobs_folder(folder)
    _, problems = _built(job_files(folder))
    if not folder.is_dir():
        problems = [f"There is no folder {folder}. Put the job files there, or set HAULAGE_JOBS_DIR."]
    if problems:
        raise JobError("\n".join(["These jobs have no DAG until they are fixed:", *problems]))


def _built(paths: list[Path]) -> tuple[dict[str, DAG], list[str]]:
    dags, problems = {}, []
    stems = [path.stem for path in paths]
    for path in paths:
        try:
            if stems.count(path.stem) > 1:
                raise JobError(f"{path}: another job file has the name `{path.stem}`. Rename one of them.")
            dags[path.stem] = build_dag(load_job(path))
        except JobError as error:
            problems.append(str(error))
        except AirflowTimetableInvalid as error:
            problems.append(
                f"{path}: `schedule` is wrong: {error} Give a cron expression such as '0 * * * *', a preset "
                "such as '@hourly', or a list of assets."
            )
        except (AirflowException, ValueError, TypeError) as error:
            problems.append(f"{path}: Airflow refuses its name, `tags` or `schedule`: {error}")
    return dags, problems
