"""A lean keep-alive HTTP client, so that timings show the server and not a client library."""

import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httptools
import numpy as np
import orjson

from app.core.arrays import Floats
from benchmarks.server import started_server

_TIMEOUT_SECONDS = 1800
# Under uvicorn's five seconds, after which it closes an idle connection.
_IDLE_SECONDS = 2


@dataclass(frozen=True)
class Reply:
    body: bytes
    seconds: float
    """From the request's first byte to the reply's last."""

    @cached_property
    def json(self) -> Any:
        return orjson.loads(self.body)

    @property
    def data(self) -> Floats:
        return np.array(self.json["data"], dtype=float)


class _Incoming:
    """The callbacks of httptools."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.on_body = self.parts.append
        self.complete = False

    def on_message_complete(self) -> None:
        self.complete = True


def encode(fields: dict[str, Any]) -> bytes:
    """NaN becomes null."""
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY, default=np.ascontiguousarray)


class Client:
    def __init__(self, url: str) -> None:
        self._address = urlsplit(url)
        self._socket: socket.socket | None = None
        self._last_used = 0.0

    def send(self, verb: str, path: str, body: bytes = b"", *, prefer_async: bool = False) -> Reply:
        connection = self._connect()
        head = (
            f"{verb} {path} HTTP/1.1\r\nHost: {self._address.netloc}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n" + "Prefer: respond-async\r\n" * prefer_async + "\r\n"
        )
        request = head.encode() + body
        incoming = _Incoming()
        parser = httptools.HttpResponseParser(incoming)
        start = time.perf_counter()
        connection.sendall(request)
        while not incoming.complete:
            if not (received := connection.recv(1 << 16)):
                raise ConnectionError(f"The server hung up on {verb} {path}.")
            parser.feed_data(received)
        self._last_used = time.perf_counter()
        reply = Reply(b"".join(incoming.parts), self._last_used - start)
        if parser.get_status_code() >= 400:
            raise RuntimeError(f"{verb} {path} gave {parser.get_status_code()}: {reply.body[:1000]!r}")
        return reply

    def post(self, path: str, **fields: Any) -> Reply:
        return self.send("POST", path, encode(fields))

    def impute(self, data: Floats, **fields: Any) -> Reply:
        return self.post("/v1/impute", data=data, **fields)

    def keep_model(self, data: Floats) -> str:
        """Fit and store a model, and return the path that fills new rows from it."""
        return f"/v1/models/{self.post('/v1/models', data=data).json['model']['id']}/impute"

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()

    def _connect(self) -> socket.socket:
        if self._socket is None or time.perf_counter() - self._last_used > _IDLE_SECONDS:
            self.close()
            self._socket = socket.create_connection(
                (self._address.hostname, self._address.port), _TIMEOUT_SECONDS
            )
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._socket


@contextmanager
def served(**environment: str) -> Iterator[Client]:
    """A client of a server that runs for the length of the block."""
    with started_server(**environment) as server, closing(Client(server.url)) as client:
        yield client
