"""The `graph` fixture. With HAULAGE_TEST_NEBULA=host:port, a real server takes the stand-in's place.

That server's root needs the password in HAULAGE_TEST_NEBULA_PASSWORD, by default `nebula`.
"""

import json
import os
import re
import secrets
import time
from contextlib import ExitStack, closing, contextmanager, nullcontext

import pytest
from nebula3.gclient.net import Connection

from devtools.process import LOOPBACK
from tests.nebula.stand_in.front import Front
from tests.nebula.stand_in.graph import MemoryGraph

REAL_SERVER = os.environ.get("HAULAGE_TEST_NEBULA")
PASSWORD = os.environ.get("HAULAGE_TEST_NEBULA_PASSWORD", "nebula") if REAL_SERVER else "nebula"
_NOT_YET = re.compile("NotFound|No schema found|not found|Not the leader|no index")


@contextmanager
def _real_service():
    host, _, port = REAL_SERVER.rpartition(":")
    with closing(Connection()) as connection:
        connection.open(host, int(port), 120_000)
        yield connection._connection


class Graph:
    """A space that does not exist yet. Haulage reaches it through `front`, and a test goes round that."""

    conn = "graph"

    def __init__(self, stack):
        self.memory = MemoryGraph()
        self.connect = _real_service if REAL_SERVER else lambda: nullcontext(self.memory)
        self.space = f"test_{secrets.token_hex(4)}"
        self.front = stack.enter_context(closing(Front(self.connect)))
        self._service = stack.enter_context(self.connect())
        self._session = self._service.authenticate(b"root", PASSWORD.encode()).session_id
        stack.callback(self._service.signout, self._session)
        stack.callback(self.execute, f"DROP SPACE IF EXISTS {self.space}")

    def settings(self, extra=None, **fields):
        login = {"login": "root", "password": PASSWORD, "schema": self.space}
        address = {"conn_type": "nebula", "host": LOOPBACK, "port": self.front.port}
        return address | login | {"extra": {"partition_num": 4, **(extra or {})}} | fields

    def execute(self, request):
        """Rows as tuples. Waits for names that are new."""
        deadline = time.monotonic() + 60
        while True:
            reply = self._service.executeJsonWithParameter(self._session, request.encode(), None)
            answer = json.loads(reply.decode(errors="surrogateescape"))
            if not (message := answer["errors"][0].get("message")):
                return [tuple(row["row"]) for row in answer["results"][0].get("data", ())]
            assert _NOT_YET.search(message) and time.monotonic() < deadline, message
            time.sleep(0.2 if REAL_SERVER else 0)

    def run(self, statement):
        return self.execute(f"USE {self.space}; {statement}")

    def rows(self, query):
        return sorted(self.run(query), key=lambda row: row[:1] + tuple(map(repr, row[1:])))

    def define(self, *statements):
        """Creates the space with these tags and edge types, and waits until they are usable."""
        create = f"CREATE SPACE {self.space} (partition_num = 4, vid_type = INT64)"
        self.execute("; ".join([create, f"USE {self.space}", *statements]))
        for word, name in re.findall(r"CREATE (TAG|EDGE) (\w+) ?\(", " ".join(statements)):
            # One id in each partition.
            keys, column = (
                ("0,1,2,3", "id(vertex)") if word == "TAG" else ("0->0,1->1,2->2,3->3", "src(edge)")
            )
            self.run(f"FETCH PROP ON {name} {keys} YIELD {column}")

    def walks(self, edge, starts, direction="", more=""):
        """The edges that a traversal finds from these ids."""
        ids = ", ".join(json.dumps(vid, ensure_ascii=False) for vid in starts)
        return self.rows(f"GO FROM {ids} OVER {edge} {direction} YIELD src(edge), dst(edge){more}")

    def user(self, role):
        """The settings of a new user with this role in the space."""
        name = f"user_{secrets.token_hex(4)}"
        self.execute(
            f'CREATE USER {name} WITH PASSWORD "secret"; GRANT ROLE {role} ON {self.space} TO {name}'
        )
        while (login := self._service.authenticate(name.encode(), b"secret")).error_code:
            time.sleep(0.2)
        self._service.signout(login.session_id)
        return self.settings(login=name, password="secret")


@pytest.fixture
def graph(export_connection):
    with ExitStack() as stack:
        graph = Graph(stack)
        export_connection(graph.conn, graph.settings())
        yield graph
