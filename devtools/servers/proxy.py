"""A TCP proxy to a loopback port that adds delay, cuts connections, and counts bytes."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Queue
from typing import Self

from devtools.process import LOOPBACK


def _in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """`delay` is added to each round trip, in seconds, and does not limit the bandwidth.

    `sent` counts the bytes from clients to the server, and `received` those that came back.
    """

    host = LOOPBACK

    def __init__(self, server_port: int, delay: float = 0) -> None:
        self.server_port, self.delay = server_port, delay
        self.sent = self.received = self.cuts = 0
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        self._clients: set[socket.socket] = set()
        self._allowance: dict[bool, int] = {}
        self._lock = threading.Lock()

    def cut_after(self, count: int, *, sent: bool = False) -> None:
        """Cut the one connection that carries the byte after `count` more received (or sent) bytes."""
        with self._lock:
            self._allowance[sent] = count

    def cut_all(self) -> None:
        _hang_up(*self._clients.copy())

    def _admit(self, size: int, sent: bool) -> int:
        """How many of these bytes may pass."""
        with self._lock:
            if sent in self._allowance:
                self._allowance[sent] -= size
                if self._allowance[sent] < 0:
                    size += self._allowance.pop(sent)
                    self.cuts += 1
            if sent:
                self.sent += size
            else:
                self.received += size
        return size

    def _carry(self, source: socket.socket, sink: socket.socket, sent: bool) -> None:
        in_flight: Queue[tuple[float, bytes] | None] = Queue(maxsize=256)

        def deliver() -> None:
            while chunk := in_flight.get():
                due, data = chunk
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                with suppress(OSError):
                    sink.sendall(data)

        courier = _in_background(deliver)
        with suppress(OSError):
            while data := source.recv(1 << 18):
                passed = self._admit(len(data), sent)
                in_flight.put((time.monotonic() + (0 if sent else self.delay), data[:passed]))
                if passed < len(data):
                    break
        in_flight.put(None)
        courier.join()
        _hang_up(source, sink)

    def _serve(self, client: socket.socket) -> None:
        self._clients.add(client)
        with client, suppress(OSError), socket.create_connection((LOOPBACK, self.server_port)) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream = _in_background(lambda: self._carry(client, server, sent=True))
            self._carry(server, client, sent=False)
            upstream.join()
        self._clients.discard(client)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def __enter__(self) -> Self:
        _in_background(self._accept)
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.cut_all()
