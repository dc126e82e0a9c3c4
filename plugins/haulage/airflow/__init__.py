"""Everything that knows Airflow. The command line imports parts of it, so this file imports nothing."""
