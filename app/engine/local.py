"""The embedded engine: worker processes on this machine.

Each worker has a channel of its own. The pools of the standard library and of pebble share one locked pipe
between their workers, so a worker that is killed while it sends holds up the others.
"""

import asyncio
import ctypes
import logging
import multiprocessing
import multiprocessing.forkserver
import os
import pickle
import socket
import sys
import threading
from contextlib import suppress

import psutil

from app.core.errors import PyrafillError
from app.engine.base import Order, Progress, worker_lost
from app.engine.worker import WARM_MODULE, Channel, serve
from app.tasks.messages import TaskOutput

log = logging.getLogger(__name__)

if sys.platform == "linux":
    # A new worker is a fork of a process that has loaded every kernel, and is ready in milliseconds.
    _processes = multiprocessing.get_context("forkserver")
    _processes.set_forkserver_preload(["app.cli", WARM_MODULE])
else:
    _processes = multiprocessing.get_context("spawn")

_WORKER_ENVIRONMENT = {
    # Each job raises the count to its share. Left alone, OpenBLAS starts a thread for each core of the host.
    "OPENBLAS_NUM_THREADS": "1",
    # An idle BLAS thread spins for 2**18 cycles, not 2**26, and so leaves its core to a map's threads.
    "OPENBLAS_THREAD_TIMEOUT": "18",
    # The fork server would otherwise look in the current folder first, which may hold another package `app`.
    "PYTHONSAFEPATH": "1",
    "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
}
_RETRY_SECONDS = 1


def prepare() -> None:
    """Start to load the kernels, in another process. Called early, this overlaps the server's own imports."""
    os.environ.update(_WORKER_ENVIRONMENT)
    if sys.platform == "linux":
        multiprocessing.forkserver.ensure_running()


class _Worker:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[float | TaskOutput | PyrafillError | None] = asyncio.Queue()
        self._process: psutil.Process | None = None
        self._killed = False
        self.ended = asyncio.Event()
        ours, self._their_end = socket.socketpair()
        self._channel = Channel(ours)

    async def start(self, cpus: int, busy_workers: ctypes.c_int) -> bool:
        # A daemon thread, since the first start waits for the compiler and must not hold up an exit.
        threading.Thread(target=self._listen, args=(cpus, busy_workers), daemon=True).start()
        return await self._inbox.get() is None

    async def call(self, order: Order, progress: Progress) -> TaskOutput | PyrafillError:
        with suppress(OSError, ValueError):  # The listener reports a dead worker.
            await asyncio.to_thread(self._channel.send, order)
        while isinstance(message := await self._inbox.get(), float):
            progress(message)
        assert message is not None
        return message

    def kill(self) -> None:
        self._killed = True
        if self._process:
            with suppress(psutil.NoSuchProcess):
                self._process.kill()

    def _listen(self, cpus: int, busy_workers: ctypes.c_int) -> None:
        arguments = (self._their_end, cpus, busy_workers, log.getEffectiveLevel())
        process = _processes.Process(target=serve, args=arguments, name="pyrafill-worker")
        # A RuntimeError says that the loop is closed.
        with suppress(EOFError, OSError, pickle.UnpicklingError, psutil.NoSuchProcess, RuntimeError):
            with self._their_end:
                process.start()
            self._process = psutil.Process(process.pid)
            while not self._killed:
                self._loop.call_soon_threadsafe(self._inbox.put_nowait, self._channel.receive())
        self.kill()
        self._channel.close()
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._end)

    def _end(self) -> None:
        self.ended.set()
        self._inbox.put_nowait(worker_lost())


class LocalEngine:
    def __init__(self, workers: int, cpus: int) -> None:
        self.slots = workers
        self.restarts = 0
        self.workers = 0
        self._cpus = cpus
        self._busy = _processes.RawValue(ctypes.c_int)
        # The worker that ran last has the warmest caches.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()

    async def maintain(self) -> None:
        prepare()
        await asyncio.gather(*(self._keep_one_worker() for _ in range(self.slots)))

    async def run(self, order: Order, progress: Progress) -> TaskOutput:
        while (worker := await self._idle.get()).ended.is_set():
            pass
        self._busy.value += 1
        try:
            outcome = await worker.call(order, progress)
        except BaseException:
            worker.kill()
            raise
        finally:
            self._busy.value -= 1
        self._idle.put_nowait(worker)
        if isinstance(outcome, PyrafillError):
            raise outcome
        return outcome

    async def _keep_one_worker(self) -> None:
        while True:
            worker = _Worker()
            try:
                if await worker.start(self._cpus, self._busy):
                    self.workers += 1
                    self._idle.put_nowait(worker)
                    await worker.ended.wait()
                    self.workers -= 1
                    log.warning("worker ended; starting another")
                else:
                    log.error("worker could not start")
                    await asyncio.sleep(_RETRY_SECONDS)
            finally:
                worker.kill()
            self.restarts += 1
