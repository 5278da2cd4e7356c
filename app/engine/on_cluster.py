"""What runs on a Dask worker: a whole task, and the pieces that it spreads over the other workers."""

import asyncio
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from distributed import Future, KilledWorker, Status, Worker, WorkerPlugin, get_worker, worker_client
from threadpoolctl import threadpool_limits

from app.core.runtime import Item, Result, Runtime, Shared, map_in_turn
from app.engine.base import Progress, carry_out, throttled, worker_lost
from app.engine.worker import WARM_MODULE

PROGRESS_TOPIC = "pyrafill-progress"
LOSSES = (CancelledError, KilledWorker, OSError)
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Running:
    progress: Progress
    is_piece: bool


_running: ContextVar[_Running] = ContextVar("running")


class Parcel:
    """Dask looks inside containers and logs its arguments. It does neither with this."""

    def __init__(self, content: Any) -> None:
        self.content = content


class Prepare(WorkerPlugin):  # type: ignore[misc]
    """A worker loads the kernels before it takes work, and uses one core for each of its threads."""

    name = "pyrafill"
    idempotent = True

    async def setup(self, worker: Worker) -> None:
        await asyncio.to_thread(importlib.import_module, WARM_MODULE)
        threadpool_limits(1)


def run_order(order: Parcel) -> Parcel:
    with _watched(is_piece=False):
        return Parcel(carry_out(order.content, Runtime(_progress, _map)))


def unwrap(future: Future, check: Callable[[], None]) -> Any:
    """Wait for a parcel, calling `check` meanwhile. An error in it is raised."""
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not (future.done() or done.wait(_POLL_SECONDS)):
        check()
    content = future.result().content
    if isinstance(content, Exception):
        raise content
    return content


@contextmanager
def _watched(is_piece: bool) -> Iterator[None]:
    worker = get_worker()
    key = worker.get_current_task()
    task = worker.state.tasks[key]

    def report(share: float) -> None:
        # Dask does not interrupt a task that is cancelled, or whose client is gone. It only marks it.
        if task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
            raise worker_lost()
        if not is_piece:
            worker.log_event(PROGRESS_TOPIC, [key, share])

    token = _running.set(_Running(throttled(report), is_piece))
    try:
        yield
    finally:
        _running.reset(token)


def _progress(share: float) -> None:
    """It holds no state, so a task may hand it to its pieces on other machines."""
    _running.get().progress(share)


def _map(
    function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    if _running.get().is_piece:
        yield from map_in_turn(function, shared, items)
        return
    futures: list[Future] = []
    # This frees the task's own thread for a piece, so that even a cluster of one thread cannot block.
    with worker_client() as client:
        try:
            common = client.scatter(Parcel((function, shared)), broadcast=len(items), hash=False)
            futures.append(common)
            name = getattr(function, "__name__", "piece").strip("_<>")
            parcels = [Parcel(item) for item in items]
            futures += client.map(_run_piece, parcels, common=common, key=f"{name}-{common.key}", pure=False)
            for future in futures[1:]:
                result = unwrap(future, lambda: _progress(0))
                future.release()
                yield result
        except LOSSES as error:
            raise worker_lost() from error
        finally:
            for future in futures:
                future.release()


def _run_piece(item: Parcel, common: Parcel) -> Parcel:
    function, shared = common.content
    with _watched(is_piece=True):
        try:
            return Parcel(function(shared, item.content))
        except Exception as error:
            return Parcel(error)
