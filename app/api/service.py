"""The parts of a running server, and their start and end."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from fastapi import Request

from app.api.metrics import Metrics
from app.api.quick import TRUST_SECONDS, QuickFills
from app.api.runner import Runner
from app.api.work import Dispatcher
from app.engine.admission import Queue
from app.engine.base import Engine
from app.engine.local import LocalEngine
from app.settings import Settings
from app.store.database import Database
from app.store.jobs import Jobs
from app.store.models import Models

log = logging.getLogger(__name__)

_CHORE_SECONDS = 0.5
# Threads here only wait: for the store, or for a worker to take an order.
_WAITING_THREADS = 128


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = _choose_engine(settings)
        self.queue = Queue(lambda: self.engine.slots, settings.max_queue, settings.max_memory_bytes)
        self.metrics = Metrics(self.engine, self.queue)

    @asynccontextmanager
    async def running(self, _app: object) -> AsyncIterator[None]:
        settings = self.settings
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_WAITING_THREADS))
        with Database(settings.database_url) as self.database:
            quota = settings.max_stored_bytes
            self.models = Models(self.database, quota)
            self.jobs = Jobs(self.database, quota, settings.job_lease_seconds, settings.result_ttl_seconds)
            self.dispatcher = Dispatcher(settings, self.engine, self.queue, self.models, self.metrics)
            self.runner = Runner(self.jobs, self.dispatcher, self.queue, self.metrics)
            self.quick = QuickFills(self.models, self.dispatcher.limits, settings.model_cache_bytes)
            taking_over = asyncio.create_task(_repeat(self._take_over))
            background = [
                asyncio.create_task(self.engine.maintain()),
                asyncio.create_task(self._warm_up()),
                asyncio.create_task(_repeat(self.runner.renew)),
                asyncio.create_task(_repeat(self.quick.check, TRUST_SECONDS / 2)),
                asyncio.create_task(_repeat(partial(asyncio.to_thread, self._tidy))),
            ]
            try:
                yield
            finally:
                log.info("stopping")
                taking_over.cancel()
                await self.runner.drain(settings.drain_seconds)
                for task in background:
                    task.cancel()
                await asyncio.wait(background)

    async def _warm_up(self) -> None:
        # By the time a worker is up, it has compiled the kernels, and this process finds them on disk.
        while not self.engine.workers:
            await asyncio.sleep(0.05)
        await asyncio.to_thread(self.quick.warm_up)
        log.info("ready")

    async def _take_over(self) -> None:
        self.queue.wake()  # A cluster may have grown.
        if self.engine.workers:
            await self.runner.take_over()

    def _tidy(self) -> None:
        self.jobs.delete_expired()
        if self.database.needs_scrub:
            self.database.scrub()


def service_of(request: Request) -> Service:
    """A plain call, since FastAPI's dependencies would take a good part of a one-row fill's time."""
    service: Service = request.app.state.service
    return service


def _choose_engine(settings: Settings) -> Engine:
    if settings.dask_scheduler:
        from app.engine.cluster import ClusterEngine  # Dask is an extra.

        tls = (settings.dask_tls_ca_file, settings.dask_tls_cert_file, settings.dask_tls_key_file)
        return ClusterEngine(settings.dask_scheduler, *tls)
    return LocalEngine(settings.workers or settings.cpus, settings.cpus)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float = _CHORE_SECONDS) -> None:
    failing = False
    while True:
        try:
            await chore()
            if failing:
                log.info("upkeep works again")
            failing = False
        except Exception:
            if not failing:
                log.exception("upkeep failed; trying again")
            failing = True
        await asyncio.sleep(seconds)
