"""What every engine is given, and how it fails."""

import copy
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from app.core.errors import PyrafillError, TooLargeError
from app.core.runtime import Runtime
from app.logs import request_id
from app.tasks.messages import Task, TaskInput, TaskOutput

log = logging.getLogger(__name__)

Progress = Callable[[float], None]
_PROGRESS_SECONDS = 0.1


class UnavailableError(PyrafillError):
    """The work was lost, or there is nothing to run it on. The same request may succeed later."""


class DeadlineError(PyrafillError):
    """The work ran for longer than is allowed."""


class QueueFullError(PyrafillError):
    """Too much work is waiting."""


class TaskBugError(PyrafillError):
    """The task failed in a way that nobody foresaw."""


@dataclass(frozen=True)
class Order:
    task: Task
    input: TaskInput
    seconds: float
    request_id: str | None = None

    @property
    def size(self) -> int:
        return len(self.input.body) + len(self.input.model or b"")


class Engine(Protocol):
    restarts: int
    """How many workers were lost or ended so far."""

    @property
    def workers(self) -> int:
        """How many workers are up now."""

    @property
    def slots(self) -> int:
        """How many orders to run at once."""

    async def maintain(self) -> None:
        """Start the workers and keep them up, until cancelled."""

    async def run(self, order: Order, progress: Progress) -> TaskOutput:
        """Cancelling this call stops the work."""


def carry_out(order: Order, runtime: Runtime) -> TaskOutput | PyrafillError:
    """Run the task where it has arrived. A failure is returned, so that it travels as any other value."""
    request_id.set(order.request_id)
    try:
        return order.task(order.input, replace(runtime, deadline=time.monotonic() + order.seconds))
    except PyrafillError as error:
        # A copy has no traceback, which would keep the table in memory.
        return copy.copy(error)
    except MemoryError:
        detail = "The work ran out of memory. Send fewer cells, or give the service more memory."
        return TooLargeError("out_of_memory", detail)
    except Exception:
        log.exception("task failed")
        return unforeseen()


def unforeseen() -> TaskBugError:
    return TaskBugError(
        "internal_error", "The service failed. Its log has the cause, under this request's id."
    )


def worker_lost() -> UnavailableError:
    detail = "The worker ended in mid-job, perhaps for lack of memory. Send the request again."
    return UnavailableError("worker_lost", detail)


def throttled(report: Progress) -> Progress:
    """Tasks report from their inner loops, far more often than is worth sending. Progress never falls."""
    due = time.monotonic() + _PROGRESS_SECONDS
    highest = 0.0

    def progress(share: float) -> None:
        nonlocal due, highest
        highest = max(highest, float(share))
        if (now := time.monotonic()) >= due:
            due = now + _PROGRESS_SECONDS
            report(min(highest, 1.0))

    return progress
