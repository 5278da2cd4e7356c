"""The bounded queue before an engine: who may wait, and whose turn it is."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from app.core.errors import TooLargeError
from app.engine.base import QueueFullError

# Copies of the text (request, reply), and the matrices and neighbour lists of a fit.
_MEMORY_PER_BYTE = 3
_MEMORY_PER_CELL = 80
# The bodies that the server holds for waiting calls may take this share of the memory.
_WAITING_SHARE = 0.25


def estimate_memory(size: int, cells: int = 0) -> int:
    """A worker's peak for a body or a model of this many bytes and cells."""
    return _MEMORY_PER_BYTE * size + _MEMORY_PER_CELL * cells


class Ticket:
    """A place in the queue, from before the body is read until the work ends."""

    def __init__(self, queue: "Queue") -> None:
        self.queue = queue
        self.held_bytes = 0
        queue.admitted += 1

    def release(self) -> None:
        self.hold(0)
        self.queue.admitted -= 1

    def hold(self, size: int) -> None:
        """Account for a body of this size in the server's memory."""
        others = self.queue.held_bytes - self.held_bytes
        if size > self.held_bytes and others and others + size > _WAITING_SHARE * self.queue.memory:
            raise QueueFullError("queue_full", "Too many large requests are waiting. Try again shortly.")
        self.queue.held_bytes, self.held_bytes = others + size, size


class Queue:
    def __init__(self, slots: Callable[[], int], length: int, memory: int) -> None:
        self.memory = memory
        self.admitted = 0
        self.running = 0
        self.held_bytes = 0
        self._slots = slots
        self._length = length
        self._memory_in_use = 0
        self._line: deque[asyncio.Event] = deque()

    @property
    def room(self) -> int:
        return self._slots() + self._length - self.admitted

    @contextmanager
    def admit(self) -> Iterator[Ticket]:
        if self.room <= 0:
            detail = f"Every worker is busy, and the queue of {self._length} is full. Try again shortly."
            raise QueueFullError("queue_full", detail)
        ticket = Ticket(self)
        try:
            yield ticket
        finally:
            ticket.release()

    def check_memory(self, memory: int) -> None:
        if memory > self.memory:
            detail = (
                f"This request would need about {memory / 1e6:,.0f} MB of memory, and the service may use "
                f"{self.memory / 1e6:,.0f} MB. Fit a model on fewer rows and fill the rest in batches, "
                "or raise PYRAFILL_MAX_MEMORY_BYTES."
            )
            raise TooLargeError("not_enough_memory", detail)

    @asynccontextmanager
    async def turn(self, memory: int) -> AsyncIterator[None]:
        """Wait, in order of arrival, for a free slot and for this much memory."""
        self.check_memory(memory)
        nudge = asyncio.Event()
        self._line.append(nudge)
        try:
            while not (self._line[0] is nudge and self._fits(memory)):
                nudge.clear()
                await nudge.wait()
        finally:
            self._line.remove(nudge)
            self.wake()
        self.running += 1
        self._memory_in_use += memory
        try:
            yield
        finally:
            self.running -= 1
            self._memory_in_use -= memory
            self.wake()

    def wake(self) -> None:
        """Let the first in line look again."""
        if self._line:
            self._line[0].set()

    def _fits(self, memory: int) -> bool:
        return self.running < self._slots() and self._memory_in_use + memory <= self.memory
