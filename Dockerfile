ARG AIRFLOW_VERSION=3.3.2
FROM apache/airflow:${AIRFLOW_VERSION}-python3.11

COPY --chown=airflow:0 pyproject.toml /tmp/haulage/
COPY --chown=airflow:0 plugins/haulage /tmp/haulage/plugins/haulage
# Naming Airflow's own version keeps pip from replacing it. The base image brings Celery and mysqlclient.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/tmp/haulage[all]"

# A new named volume takes its owner from the folder that it is mounted on.
RUN mkdir -p /opt/airflow/work
# Jobs name their transforms as include.transforms.<module>.
ENV PYTHONPATH=/opt/airflow
