"""Adds the Report tab to each run's page."""

from typing import Any
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import conf

_ROOT = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")


class HaulagePlugin(AirflowPlugin):
    name = "haulage"
    external_views = [  # noqa: RUF012 - Airflow's own attribute
        {
            "name": "Report",
            "destination": "dag_run",
            "url_route": "haulage-report",
            "href": f"{_ROOT}/haulage/report/{{DAG_ID}}?run_id={{RUN_ID}}",
        }
    ]

    @property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        """A property, because every task loads the plugins and none needs the web application."""
        from haulage.airflow.web import app

        return [{"app": app, "url_prefix": "/haulage", "name": "Haulage"}]
