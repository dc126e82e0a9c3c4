"""Airflow's GenericTransfer at its fastest: `executemany`, one unpaged read, and no scheduler."""

from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer

if __name__ == "__main__":
    GenericTransfer(
        task_id="transfer",
        sql="SELECT * FROM orders",
        source_conn_id="source",
        destination_conn_id="target",
        destination_table="orders",
        insert_args={"executemany": True, "commit_every": 10_000},
    ).execute({})
