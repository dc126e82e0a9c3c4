"""Loads the plugin where this folder is copied into Airflow. An installed package registers it by itself."""

from importlib.metadata import entry_points

if not entry_points(group="airflow.plugins", name="haulage"):
    from haulage.airflow.plugin import HaulagePlugin  # noqa: F401
