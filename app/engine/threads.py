"""A worker's use of the cores: its share of those that the other workers leave idle."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from threadpoolctl import ThreadpoolController

from app.core.runtime import Item, Result, Shared

# A job is large, and worth more threads, if it starts with so many bytes or has run for so long.
_LARGE_BYTES = 100_000
_LARGE_SECONDS = 0.002


class Threads:
    def __init__(self, cpus: int, busy_workers: Callable[[], int]) -> None:
        self._cpus = cpus
        self._busy_workers = busy_workers
        self._blas = ThreadpoolController().lib_controllers
        self._blas_threads = 0
        self._executor = self._new_executor()
        self._turn = threading.Condition()
        self._pieces_running = 0
        self._mapping = False
        self._large_from = 0.0

    def begin(self, job_bytes: int) -> None:
        self._large_from = 0 if job_bytes >= _LARGE_BYTES else time.monotonic() + _LARGE_SECONDS
        self.adjust()

    def share(self) -> int:
        if time.monotonic() < self._large_from:
            return 1
        return max(1, self._cpus // max(1, self._busy_workers()))

    def adjust(self) -> None:
        """Give BLAS the present share, unless a map's threads have it."""
        if not self._mapping:
            self._set_blas(self.share())

    def map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
    ) -> Iterator[Result]:
        for index, item in enumerate(items):
            if not self._mapping and index + 1 < len(items) and self.share() > 1:
                yield from self._map_on_threads(partial(function, shared), items[index:])
                return
            self.adjust()
            yield function(shared, item)

    def _map_on_threads(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        self._mapping = True
        self._set_blas(1)
        try:
            yield from self._share_out(partial(self._run_in_turn, function), items)
        finally:
            # After a failure some pieces still run, and must not spill into the next job.
            with self._turn:
                self._turn.wait_for(lambda: self._pieces_running == 0)
            self._mapping = False
            self.adjust()

    def _share_out(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The caller takes pieces too. If it only waited, short pieces would often all land on one core."""
        futures = deque(self._submit(function, item) for item in items)
        untried = 0
        try:
            for index in range(len(items)):
                untried = max(untried, index)
                while not futures[0].done() and untried < len(items):
                    if futures[untried - index].cancel():
                        futures[untried - index] = _run_here(function, items[untried])
                    untried += 1
                yield futures.popleft().result()
        finally:
            for future in futures:
                future.cancel()

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        try:
            return self._executor.submit(function, item)
        except RuntimeError as error:  # There was no room for a thread's stack.
            self._executor.shutdown(cancel_futures=True)
            self._executor = self._new_executor()
            raise MemoryError from error

    def _new_executor(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(max(self._cpus - 1, 1))

    def _run_in_turn(self, function: Callable[[Item], Result], item: Item) -> Result:
        """The share shrinks when another worker gets a job, so each piece asks anew."""
        with self._turn:
            self._turn.wait_for(lambda: self._pieces_running < self.share())
            self._pieces_running += 1
        try:
            return function(item)
        finally:
            with self._turn:
                self._pieces_running -= 1
                self._turn.notify_all()

    def _set_blas(self, threads: int) -> None:
        if threads != self._blas_threads:
            self._blas_threads = threads
            for library in self._blas:
                library.set_num_threads(threads)


def _run_here(function: Callable[[Item], Result], item: Item) -> Future[Result]:
    """A failure waits in the future, so that failures come in the order of the items."""
    future: Future[Result] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:
        future.set_exception(error)
    return future
