"""Move very large tables between databases, and prove that they arrived."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from haulage.airflow.assets import target_asset
    from haulage.airflow.dag import job_dag, job_group
    from haulage.airflow.folder import check_jobs, job_dags

__all__ = ["check_jobs", "job_dag", "job_dags", "job_group", "target_asset"]

_HOMES = {
    "check_jobs": "folder",
    "job_dag": "dag",
    "job_dags": "folder",
    "job_group": "dag",
    "target_asset": "assets",
}


def __getattr__(name: str) -> Any:
    """The public names load on first use, so that the command line does not import Airflow."""
    if name not in _HOMES:
        raise AttributeError(f"module 'haulage' has no attribute {name!r}")
    return getattr(import_module(f"haulage.airflow.{_HOMES[name]}"), name)
