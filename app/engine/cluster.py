"""The Dask engine, as the server sees it. Dask's client has a thread of its own, off the server's loop."""

import asyncio
import logging
import threading
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

from distributed import Client, Security

from app.engine.base import Order, Progress, UnavailableError, worker_lost
from app.engine.on_cluster import LOSSES, PROGRESS_TOPIC, Parcel, Prepare, run_order, unwrap
from app.tasks.messages import TaskOutput

log = logging.getLogger(__name__)

_ATTEMPTS = 3
_POLL_SECONDS = 0.5
_REPLY_SECONDS = 10
_PATIENCE_SECONDS = 30
# A smaller order travels inside its task. A larger one goes to a worker, and the scheduler keeps no copy.
_SCATTER_BYTES = 2**20


class ClusterEngine:
    def __init__(
        self, address: str, ca_file: Path | None, cert_file: Path | None, key_file: Path | None
    ) -> None:
        self.restarts = 0
        self._address = address
        self._security = None
        if ca_file or cert_file or key_file:
            files = {"tls_ca_file": ca_file, "tls_client_cert": cert_file, "tls_client_key": key_file}
            self._security = Security(True, **{name: str(path) for name, path in files.items() if path})
        self._client: Client | None = None
        self._threads_by_worker: dict[str, int] = {}
        self._listeners: dict[str, Progress] = {}

    @property
    def workers(self) -> int:
        return len(self._threads_by_worker)

    @property
    def slots(self) -> int:
        return max(1, sum(self._threads_by_worker.values()))

    async def maintain(self) -> None:
        while True:
            try:
                await self._watch(await asyncio.to_thread(self._connect))
            except Exception as error:
                log.error("no connection to the Dask scheduler", extra={"fields": {"cause": str(error)}})
            await asyncio.sleep(_POLL_SECONDS)

    async def run(self, order: Order, progress: Progress) -> TaskOutput:
        stop = threading.Event()
        try:
            # Dask runs a dead worker's tasks again, but not when the data that they need died with it.
            for _ in range(_ATTEMPTS):
                client = await self._connected()
                with suppress(UnavailableError):
                    return await asyncio.to_thread(self._attempt, client, order, progress, stop)
            raise worker_lost()
        finally:
            stop.set()

    def _connect(self) -> Client:
        client = Client(self._address, security=self._security, timeout=_REPLY_SECONDS, set_as_default=False)
        try:
            client.register_plugin(Prepare())
            client.subscribe_topic(PROGRESS_TOPIC, self._hear)
        except Exception:
            client.close()
            raise
        return client

    async def _watch(self, client: Client) -> None:
        """Follow the workers, until the scheduler is gone or is another one."""
        scheduler_id = None
        try:
            while True:
                ask = client.scheduler.identity
                state = await asyncio.to_thread(
                    client.sync, ask, n_workers=-1, callback_timeout=_REPLY_SECONDS
                )
                if scheduler_id not in (None, state["id"]):
                    return
                scheduler_id, self._client = state["id"], client
                # One that is still loading the kernels does not count yet.
                up = {
                    address: worker
                    for address, worker in state["workers"].items()
                    if worker["status"] != "init"
                }
                threads = {address: worker["nthreads"] for address, worker in up.items()}
                self.restarts += len(self._threads_by_worker.keys() - threads.keys())
                self._threads_by_worker = threads
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._client, self._threads_by_worker = None, {}
            await asyncio.to_thread(client.close, _REPLY_SECONDS)

    async def _connected(self) -> Client:
        for _ in range(int(_PATIENCE_SECONDS / _POLL_SECONDS)):
            if self._client and self._client.status == "running" and self.workers:
                return self._client
            await asyncio.sleep(_POLL_SECONDS)
        raise UnavailableError("no_workers", "The Dask cluster has no worker, or cannot be reached.")

    def _attempt(self, client: Client, order: Order, progress: Progress, stop: threading.Event) -> TaskOutput:
        def check() -> None:
            if stop.is_set():
                raise CancelledError

        key = f"{order.task.__name__}-{uuid.uuid4().hex}"
        self._listeners[key] = progress
        futures = []
        try:
            parcel = Parcel(order)
            if order.size > _SCATTER_BYTES:
                futures.append(parcel := client.scatter(parcel, hash=False))
            futures.append(client.submit(run_order, parcel, key=key))
            output: TaskOutput = unwrap(futures[-1], check)
        except LOSSES as error:
            raise worker_lost() from error
        finally:
            del self._listeners[key]
            for future in futures:
                future.release()
        return output

    def _hear(self, event: tuple[float, tuple[str, float]]) -> None:
        _, (key, share) = event
        if listener := self._listeners.get(key):
            listener(share)
