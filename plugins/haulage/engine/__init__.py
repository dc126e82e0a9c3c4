"""The steps of a run: plan, stage, partition and validate. The engine knows no Airflow and no driver."""
