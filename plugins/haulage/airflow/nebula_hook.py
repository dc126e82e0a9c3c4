"""NebulaGraph for your own tasks, through the connections that jobs use."""

from contextlib import closing

from airflow.sdk import BaseHook

from haulage.airflow.connections import resolve_ids
from haulage.errors import HaulageError
from haulage.stores.nebula.client import Client, Rows
from haulage.stores.nebula.space import Space


class NebulaHook(BaseHook):
    conn_name_attr = "nebula_conn_id"
    default_conn_name = "nebula_default"
    conn_type = "nebula"
    hook_name = "NebulaGraph"

    def __init__(self, nebula_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.nebula_conn_id = nebula_conn_id

    def get_conn(self) -> Client:
        """A session for several requests. Close it: the server keeps an abandoned one for hours."""
        return Client(resolve_ids([self.nebula_conn_id])[self.nebula_conn_id])

    def run(self, ngql: str) -> Rows:
        """Runs statements in the connection's space, and returns the last one's rows."""
        with closing(self.get_conn()) as client:
            space = client.connection.schema
            return Space(client, space).run(ngql) if space else client.run(ngql)

    def test_connection(self) -> tuple[bool, str]:
        """It passes without the space, which the first run creates."""
        try:
            with closing(self.get_conn()) as client:
                client.run("SHOW SPACES")
        except HaulageError as error:
            return False, str(error)
        return True, "Connected to NebulaGraph."
