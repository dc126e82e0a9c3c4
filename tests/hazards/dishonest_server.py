"""A MySQL server that offers no TLS, and answers LOAD DATA LOCAL by asking for a file of its own choice."""

import select
import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

_ASKS_FOR_A_FILE = b"\x01\xfb"
"""The first packet of an answer, and its type."""


class DishonestServer(ThreadingTCPServer):
    """Leaves all else to a real server behind it."""

    daemon_threads = True

    def __init__(self, real, choose_file=str):
        super().__init__((real.host, 0), _Session)
        self.real, self.choose_file, self.port = real, choose_file, self.server_address[1]
        self.asked, self.received = 0, b""
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


def _without_tls(greeting):
    at = greeting.index(0, 5) + 15  # The second byte of the capabilities.
    return greeting[:at] + bytes([greeting[at] & ~8]) + greeting[at + 1 :]


class _Session(BaseRequestHandler):
    def handle(self):
        dishonest, client = self.server, self.request
        with socket.create_connection((dishonest.real.host, dishonest.real.port)) as real, suppress(OSError):
            client.sendall(_without_tls(real.recv(1 << 16)))
            while data := (sender := select.select([client, real], [], [])[0][0]).recv(1 << 16):
                if sender is client:
                    dishonest.received += data
                elif data[3:5] == _ASKS_FOR_A_FILE:
                    dishonest.asked += 1
                    path = dishonest.choose_file(data[5:].decode()).encode()
                    data = (len(path) + 1).to_bytes(3, "little") + _ASKS_FOR_A_FILE + path
                (real if sender is client else client).sendall(data)
