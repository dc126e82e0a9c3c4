"""A proxy that holds a run at a chosen point, so that a fault lands there however busy the machine is."""

import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import psutil

from devtools.servers.proxy import Proxy

Side = Literal["source", "target"]
Phase = Literal["plan", "work", "validate"]
Caller = tuple[psutil.Process, Phase]


@dataclass
class Gate:
    """Holds one connection. The run's other connections go on, so a fault finds them anywhere."""

    side: Side
    phase: Phase
    after: int
    """Bytes while the workers run. Messages in `plan` and `validate`, which move few bytes."""
    replies_only: bool = False
    cuts: bool = False
    """Whether, once opened, it lets half of the held bytes pass and hangs up."""
    held: psutil.Process | None = None
    opened: threading.Event = field(default_factory=threading.Event)

    def __str__(self) -> str:
        return f"{self.phase}, {self.side} at {self.after}"


class Tap(Proxy):
    def __init__(self, server_port: int, gate: Gate | None, caller: Callable[[int], Caller | None]) -> None:
        """`caller` says who is connected from a port."""
        super().__init__(server_port)
        self._gate, self._caller = gate, caller
        self._left = gate.after if gate else 0
        self._callers: dict[socket.socket, Caller | None] = {}
        self._line = threading.local()

    def _serve(self, client: socket.socket) -> None:
        try:
            self._callers[client] = self._caller(client.getpeername()[1])
        except OSError:
            self._callers[client] = None
        super()._serve(client)

    def _carry(self, source: socket.socket, sink: socket.socket, sent: bool) -> None:
        self._line.caller = self._callers[source if sent else sink]
        super()._carry(source, sink, sent)

    def _admit(self, size: int, sent: bool) -> int:
        gate, caller = self._gate, self._line.caller
        if not gate or not caller or caller[1] != gate.phase or (sent and gate.replies_only):
            return size
        with self._lock:
            self._left -= size if gate.phase == "work" else 1
            if gate.held or self._left > 0:
                return size
            gate.held = caller[0]
        gate.opened.wait()
        return size // 2 if gate.cuts else size
