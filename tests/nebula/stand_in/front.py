"""NebulaGraph's wire protocol on loopback, in front of a graph service, with faults on request."""

import socket
import threading
from contextlib import suppress

from nebula3.fbthrift.protocol.THeaderProtocol import THeaderProtocol
from nebula3.fbthrift.transport.THeaderTransport import THeaderTransport
from nebula3.fbthrift.transport.TSocket import TSocket
from nebula3.fbthrift.transport.TTransport import TBufferedTransport, TTransportException
from nebula3.graph import GraphService
from nebula3.graph.ttypes import VerifyClientVersionResp

from devtools.process import LOOPBACK


class HangUp(BaseException):
    """Raised by a fault to cut the connection. Thrift would answer an Exception."""


class Front:
    """`connect()` gives a context manager of the service behind it, for one client."""

    def __init__(self, connect, tls=None, port=0):
        self.requests, self.sessions, self._clients = [], set(), []
        self._connect, self._tls, self._faults = connect, tls, []
        self._listener = socket.create_server((LOOPBACK, port))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def on(self, text, fault):
        """The next request that holds `text` gets the reply of `fault(call)`."""
        self._faults.append((text.encode(), fault))

    @property
    def faults_left(self):
        return len(self._faults)

    def abandoned_sessions(self):
        """Signing out has no reply, so this waits for the clients to hang up."""
        for serving in self._clients:
            serving.join()
        return len(self.sessions)

    def sent(self, text):
        return [request for request in self.requests if text.encode() in request]

    def answer(self, call):
        self.requests.append(call.request)
        for at, (text, fault) in enumerate(self._faults):
            if text in call.request:
                del self._faults[at]
                return fault(call)
        return call.forward()

    def _accept(self):
        with suppress(OSError):
            while True:
                serving = threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True)
                self._clients.append(serving)
                serving.start()

    def _serve(self, client):
        with (
            suppress(OSError, TTransportException, HangUp),
            self._tls.wrap_socket(client, server_side=True) if self._tls else client as stream,
            self._connect() as service,
        ):
            transport = TSocket()
            transport.setHandle(stream)
            protocol = THeaderProtocol(THeaderTransport(TBufferedTransport(transport)))
            processor = GraphService.Processor(_Handler(self, service))
            while True:
                processor.process(protocol, protocol)


class Call:
    def __init__(self, service, session, request):
        self.service, self.session, self.request = service, session, request

    def forward(self, request=None):
        return self.service.executeJsonWithParameter(self.session, request or self.request, None)


class _Handler(GraphService.Iface):
    def __init__(self, front, service):
        self._front, self._service = front, service

    def verifyClientVersion(self, request):
        return VerifyClientVersionResp(error_code=0)

    def authenticate(self, user, password):
        answer = self._service.authenticate(user, password)
        if not answer.error_code:
            self._front.sessions.add(answer.session_id)
        return answer

    def signout(self, session):
        self._service.signout(session)
        self._front.sessions.discard(session)

    def executeJsonWithParameter(self, session, request, parameters):
        return self._front.answer(Call(self._service, session, request))
