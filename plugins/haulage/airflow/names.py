"""The keys under which tasks leave things in Airflow, for each other and for the Report tab."""

PLAN = "plan"
RECEIPT = "receipt"
FAILURE = "failure"
REPORT = "report"
PROGRESS = "progress"


def sibling(task_id: str, step: str) -> str:
    """The id of another step of the same job, which may be in a task group."""
    group, dot, _ = task_id.rpartition(".")
    return f"{group}{dot}{step}"
