"""The life of a local worker process, and the channel to it."""

import ctypes
import importlib
import multiprocessing
import os
import pickle
import signal
import socket
import threading
from contextlib import suppress
from typing import Any

from app.core.runtime import Runtime
from app.engine.base import Order, carry_out, throttled
from app.engine.threads import Threads
from app.logs import configure_logs

WARM_MODULE = "app.engine.warm"


class Channel:
    """Objects over a private socket.

    Pickle streams large `bytes` straight to and from a file, with no copy and without the GIL, so a body of
    a gigabyte does not stall the server. Only the server and its own child hold the two ends.
    """

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._reader = end.makefile("rb")
        self._writer = end.makefile("wb")
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            pickle.dump(message, self._writer, pickle.HIGHEST_PROTOCOL)
            self._writer.flush()

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def close(self) -> None:
        for part in (self._reader, self._writer, self._socket):
            with suppress(OSError):
                part.close()


def serve(end: socket.socket, cpus: int, busy_workers: ctypes.c_int, log_level: int) -> None:
    """Says `None` when ready, and then answers each order with shares of progress and an outcome."""
    # A signal to the whole process group is for the server, which lets the work finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(5)  # Probes and one-row fills get a core at once, also when every core is busy.
    threading.Thread(target=_end_with_server, daemon=True).start()
    configure_logs(log_level)
    importlib.import_module(WARM_MODULE)
    channel = Channel(end)
    threads = Threads(cpus, lambda: busy_workers.value)
    # The server reports any of these as a lost worker.
    with suppress(EOFError, MemoryError, OSError, pickle.UnpicklingError):
        channel.send(None)
        while True:
            _answer(channel.receive(), channel, threads)


def _answer(order: Order, channel: Channel, threads: Threads) -> None:
    def report(share: float) -> None:
        threads.adjust()
        channel.send(share)

    threads.begin(order.size)
    channel.send(carry_out(order, Runtime(throttled(report), threads.map, threads.map)))


def _end_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
