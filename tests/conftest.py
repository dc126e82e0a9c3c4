import os
import tempfile

# Airflow reads these once, when first imported; keep it away from the developer's own home.
_airflow_home = tempfile.TemporaryDirectory(prefix="haulage-airflow-home-")
os.environ["AIRFLOW_HOME"] = _airflow_home.name
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "false"
# No test may look for cloud credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

pytest_plugins = [
    "tests.support.servers",
    "tests.support.databases",
    "tests.support.command",
    "tests.support.airflow",
]


def pytest_unconfigure():
    _airflow_home.cleanup()
