"""`haulage retry`: what the report's button does, from a machine that can reach Airflow's database."""

from haulage.airflow.isolated import in_own_process
from haulage.errors import JobError


def retry_failed(dag_id: str, run_id: str | None = None) -> str:
    """Clears the failed tasks of a run, by default the latest one, and says which they were."""
    return in_own_process(_clear_failed, dag_id, run_id)


def _clear_failed(dag_id: str, run_id: str | None) -> str:
    from airflow.models.dagrun import DagRun
    from airflow.models.taskinstance import clear_task_instances
    from airflow.utils.session import create_session
    from airflow.utils.state import State
    from sqlalchemy import select
    from sqlalchemy.exc import DBAPIError

    from haulage.report.wording import counted

    runs = select(DagRun).where(DagRun.dag_id == dag_id).order_by(DagRun.run_after.desc(), DagRun.id.desc())
    with create_session() as session:
        try:
            run = session.scalar((runs.where(DagRun.run_id == run_id) if run_id else runs).limit(1))
        except DBAPIError:
            raise JobError(
                "Airflow's database cannot be read from here. Run this where `airflow dags list` works, "
                "with the same AIRFLOW_HOME, or use the button in the run's Report tab."
            ) from None
        if run is None:
            raise JobError(
                f"Airflow has no run{f' `{run_id}`' if run_id else ''} of a DAG `{dag_id}`. "
                f"`airflow dags list-runs {dag_id}` lists the runs."
            )
        failed = run.get_task_instances(state=list(State.failed_states), session=session)
        if not failed:
            raise JobError(f"The run `{run.run_id}` has no failed task to re-run: its state is {run.state}.")
        names = [
            f"{task.task_id} [{task.rendered_map_index}]" if task.map_index >= 0 else task.task_id
            for task in sorted(failed, key=lambda task: (task.task_id, task.map_index))
        ]
        clear_task_instances(failed, session=session)
        heading = f"Airflow will re-run {counted(len(names), 'task')} of the run `{run.run_id}`:"
        return "\n  - ".join([heading, *names])
