"""One session with a graph service.

The library's pools fail when any address is down, its sessions resend statements unasked, and its TLS knows
neither the system's authorities nor addresses in certificates. So its Thrift client gets a socket of ours.
"""

import json
import random
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from typing import Any

import msgspec
from nebula3.fbthrift.protocol.THeaderProtocol import THeaderProtocol
from nebula3.fbthrift.Thrift import TException
from nebula3.fbthrift.transport.THeaderTransport import THeaderTransport
from nebula3.fbthrift.transport.TSocket import TSocket
from nebula3.fbthrift.transport.TTransport import TBufferedTransport
from nebula3.graph import GraphService

from haulage.errors import JobError, TransientError
from haulage.stores.connection import Connection
from haulage.stores.nebula.refusals import SESSION_LOST, refusal
from haulage.stores.nebula.settings import addresses_of, extras_of, tls_context

Rows = list[tuple[Any, ...]]
"""As JSON has them. Bytes that are not UTF-8 are surrogate escapes."""

_CONNECT_SECONDS = 10


class _Row(msgspec.Struct, gc=False):
    row: tuple[Any, ...]


class _Result(msgspec.Struct):
    data: list[_Row] = []


class _Status(msgspec.Struct):
    code: int
    message: str = ""


class _Reply(msgspec.Struct):
    errors: list[_Status]
    results: list[_Result] = []


class Client:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.extras = extras_of(connection)
        self._addresses = addresses_of(connection)
        self._tls = tls_context(connection.id, self.extras)
        self._socket: socket.socket | None = None
        self._service: Any = None
        # It outlives the socket: any graph service takes it, and an abandoned one lingers for hours.
        self._session: int | None = None

    def run(self, request: str | bytes) -> Rows:
        """The rows of the last statement. JSON costs the client a twentieth of what Thrift values do."""
        encoded = request.encode() if isinstance(request, str) else request
        with self._wire() as service:
            if self._session is None:
                self._session = self._log_in(service)
            reply = _decoded(service.executeJsonWithParameter(self._session, encoded, None))
        if (status := reply.errors[0]).code:
            if status.code in SESSION_LOST:
                self._session = None
            raise refusal(self.connection.id, status.code, _printable(status.message))
        return [*map(attrgetter("row"), reply.results[0].data)]

    def close(self) -> None:
        if self._session is not None:
            with suppress(TransientError), self._wire() as service:
                service.signout(self._session)
        self._session = None
        self._hang_up()

    def _log_in(self, service: Any) -> int:
        answer = service.authenticate(self.connection.login or "root", self.connection.password or "")
        if answer.error_code:
            raise refusal(self.connection.id, answer.error_code, answer.error_msg.decode(errors="replace"))
        return int(answer.session_id)

    @contextmanager
    def _wire(self) -> Iterator[Any]:
        if self._socket is None:
            self._socket = self._connected()
            transport = TSocket()
            transport.setHandle(self._socket)
            self._service = GraphService.Client(
                THeaderProtocol(THeaderTransport(TBufferedTransport(transport)))
            )
        try:
            yield self._service
        except (TException, OSError) as error:
            self._hang_up()
            hint = "" if self._session else " Is that a graph service's port, and is `tls` set as it needs?"
            raise TransientError(
                f"The connection to NebulaGraph `{self.connection.id}` broke: {error}.{hint}"
            ) from None
        except KeyboardInterrupt:
            # The reply is still on its way, and would be taken for the next one.
            self._hang_up()
            raise

    def _connected(self) -> socket.socket:
        failures = []
        # In any order, so that workers spread over the services.
        for host, port in random.sample(self._addresses, len(self._addresses)):
            try:
                return self._opened(host, port)
            except ssl.SSLCertVerificationError as error:
                raise JobError(
                    f"The certificate of NebulaGraph `{self.connection.id}` at {host}:{port} is not trusted: "
                    f"{error.verify_message}. Set the extra ca_file, and use a host that it names."
                ) from None
            except OSError as error:
                failures.append(f"{host}:{port} ({error.strerror or error})")
        over = " over TLS" if self._tls else ""
        raise TransientError(
            f"NebulaGraph `{self.connection.id}` is not reachable{over} at {', '.join(failures)}."
        )

    def _opened(self, host: str, port: int) -> socket.socket:
        with ExitStack() as unless_done:
            opened = unless_done.enter_context(socket.create_connection((host, port), _CONNECT_SECONDS))
            if self._tls:
                opened = self._tls.wrap_socket(opened, server_hostname=host)
            unless_done.pop_all()
        opened.settimeout(self.extras.timeout)
        return opened

    def _hang_up(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None


def _decoded(reply: bytes) -> _Reply:
    try:
        return msgspec.json.decode(reply, type=_Reply)
    except msgspec.DecodeError:
        # A string property holds any bytes, and the server puts them in its JSON as they are.
        parsed = json.loads(reply.decode(errors="surrogateescape"))
        results = [_Result([_Row(tuple(r["row"])) for r in one.get("data", ())]) for one in parsed["results"]]
        return _Reply([_Status(**status) for status in parsed["errors"]], results)


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
