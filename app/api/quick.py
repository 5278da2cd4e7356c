"""A few new rows against a stored model are filled in the server's process, and never wait behind a fit."""

import asyncio
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from cachetools import LRUCache
from threadpoolctl import threadpool_limits

from app.core.errors import TooLargeError
from app.core.runtime import Runtime
from app.store.models import Models
from app.tasks.extend import extend_loaded
from app.tasks.messages import Limits, TaskInput, TaskOutput
from app.tasks.models import StoredModel, load_model
from app.tasks.warmup import warm_up

MAX_BODY_BYTES = 2**16
# A small body can still ask for much, by `draws` or of a slow method. Such work goes to the pool after all.
_MAX_CELLS = 2**15
_MAX_SECONDS = 0.1
_THREADS = 4


class _NotQuickError(Exception):
    pass


@dataclass(frozen=True)
class _Loaded:
    model: StoredModel
    size: int


class QuickFills:
    def __init__(self, models: Models, limits: Limits, cache_bytes: int) -> None:
        self.ready = False
        self._models = models
        self._limits = replace(limits, max_cells=min(limits.max_cells, _MAX_CELLS))
        self._cache: LRUCache[str, _Loaded] = LRUCache(cache_bytes, getsizeof=lambda loaded: loaded.size)
        self._cache_lock = threading.Lock()
        self._loading = threading.Lock()
        self._threads = ThreadPoolExecutor(_THREADS)

    def warm_up(self) -> None:
        threadpool_limits(1)  # The cores are the workers'.
        warm_up()
        self.ready = True

    async def fill(self, owner: str, model_id: str, body: bytes) -> TaskOutput | None:
        """None if this is work for the pool."""
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, self._fill, owner, model_id, body
        )

    def forget(self, model_ids: Collection[str]) -> None:
        with self._cache_lock:
            for model_id in model_ids:
                self._cache.pop(model_id, None)

    def forget_deleted(self) -> None:
        """Free the models that were deleted through another replica."""
        with self._cache_lock:
            cached = set(self._cache)
        if cached:
            self.forget(cached - self._models.existing(cached))

    def _fill(self, owner: str, model_id: str, body: bytes) -> TaskOutput | None:
        # The store is asked on every call, so a delete holds at once on every replica.
        size = self._models.size(owner, model_id)
        if size > self._cache.maxsize:
            return None
        model = self._cached(model_id) or self._load(owner, model_id, size)
        deadline = time.thread_time() + _MAX_SECONDS

        def give_up_late(_share: float) -> None:
            if time.thread_time() > deadline:
                raise _NotQuickError

        try:
            return extend_loaded(model, TaskInput(body, self._limits), Runtime(give_up_late))
        except (_NotQuickError, TooLargeError):
            return None

    def _cached(self, model_id: str) -> StoredModel | None:
        with self._cache_lock:
            loaded = self._cache.get(model_id)
        return loaded.model if loaded else None

    def _load(self, owner: str, model_id: str, size: int) -> StoredModel:
        with self._loading:
            if model := self._cached(model_id):
                return model
            model = load_model(self._models.blob(owner, model_id))
            with self._cache_lock:
                self._cache[model_id] = _Loaded(model, size)
            return model
