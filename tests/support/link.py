"""A link on loopback between a daemon and one test broker, which can be slow or can edit what passes."""

import socket
import struct
import threading
import time
from contextlib import suppress

from tests.support.kafka import HOST, free_port

PRODUCE, FETCH, METADATA, FIND_COORDINATOR, API_VERSIONS, CREATE_TOPICS = 0, 1, 3, 10, 18, 19


class Link:
    """`rate` is in bytes a second, each way, for all connections together. Both may be changed at any time.

    `edit_request` and `edit_response` take an API key and a frame, and return the frame.
    """

    def __init__(self, broker, rate=None, delay=0, edit_request=None, edit_response=None):
        self.rate, self.delay = rate, delay
        self._edit_request = edit_request or (lambda _, frame: frame)
        self._edit_response = edit_response or (lambda _, frame: frame)
        self._broker_port, self._port = int(broker.rpartition(":")[2]), free_port()
        self.address = f"{HOST}:{self._port}"
        self._server = socket.create_server((HOST, self._port))
        self._sockets, self._free_at, self._lock = [self._server], [0, 0], threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(*self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._server.accept()
                try:
                    broker = socket.create_connection((HOST, self._broker_port))
                except OSError:
                    client.close()
                    continue
                self._sockets = [one for one in self._sockets if one.fileno() >= 0] + [client, broker]
                keys = {}
                for one in (client, broker):  # before a thread can close them
                    one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for ends in ((client, broker, keys, False), (broker, client, keys, True)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, keys, is_response):
        with suppress(OSError, struct.error), source.makefile("rb") as frames:
            while True:
                frame = frames.read(struct.unpack(">i", frames.read(4))[0])
                if is_response:
                    key = keys.pop(frame[:4], None)
                    frame = self._edit_response(key, self._readdressed(key, frame))
                    time.sleep(self.delay)
                else:
                    keys[frame[4:8]] = key = int.from_bytes(frame[:2])
                    frame = self._edit_request(key, frame)
                self._send(target, struct.pack(">i", len(frame)) + frame, is_response)
        _close(source, target)

    def _readdressed(self, key, frame):
        """So that the client goes on using the link."""
        old, new = (HOST.encode() + struct.pack(">i", port) for port in (self._broker_port, self._port))
        return frame.replace(old, new) if key in (METADATA, FIND_COORDINATOR) else frame

    def _send(self, target, data, way):
        while data:
            size = 2**14 if (rate := self.rate) else len(data)
            piece, data = data[:size], data[size:]
            if rate:
                with self._lock:
                    self._free_at[way] = due = max(self._free_at[way], time.monotonic()) + len(piece) / rate
                time.sleep(max(0, due - time.monotonic()))
            target.sendall(piece)


def _close(*sockets):
    for one in sockets:
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
        one.close()
