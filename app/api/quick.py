"""A few new rows against a stored model are filled in the server's process, and never wait behind a fit.

Asking the store on every call would take longer than the fill. So a cached model is trusted for a moment
after the store last showed it, and a delete waits that long before it answers: then it holds everywhere.
"""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from cachetools import Cache, LRUCache
from threadpoolctl import threadpool_limits

from app.core.errors import TooLargeError
from app.core.runtime import Runtime
from app.store.models import Models
from app.tasks.extend import extend_loaded
from app.tasks.messages import Limits, TaskInput, TaskOutput
from app.tasks.models import StoredModel, load_model
from app.tasks.warmup import warm_up

MAX_BODY_BYTES = 2**16
TRUST_SECONDS = 0.1
# While fills keep coming, the trust is renewed ahead of them. Otherwise a look now and then frees the cache.
_ACTIVE_SECONDS = 60
_IDLE_CHECK_SECONDS = 1
_MOST_MODELS = 256  # Keeps that look cheap.


@dataclass(frozen=True)
class _Budget:
    """A small body can still ask for much, by `draws` or of a slow method. Then it moves on."""

    cells: int
    seconds: float


# Handing work to a thread and back costs more than a row's fill. And a thread, too, may keep the GIL from
# the loop for 5 ms.
_ON_THE_LOOP = _Budget(cells=2**9, seconds=0.002)
_ON_A_THREAD = _Budget(cells=2**15, seconds=0.1)
_THREADS = 4


class _OverBudgetError(Exception):
    pass


@dataclass
class _Cached:
    model: StoredModel
    owner: str
    size: int
    seen_at: float
    seconds_per_byte: float = math.inf
    """Of the last body filled. It predicts the next."""


class QuickFills:
    def __init__(self, models: Models, limits: Limits, cache_bytes: int) -> None:
        self.ready = False
        self._models = models
        self._limits = {
            budget: replace(limits, max_cells=min(limits.max_cells, budget.cells))
            for budget in (_ON_THE_LOOP, _ON_A_THREAD)
        }
        self._cache: LRUCache[str, _Cached] = LRUCache(cache_bytes, getsizeof=lambda cached: cached.size)
        self._loading = asyncio.Lock()
        self._threads = ThreadPoolExecutor(_THREADS)
        self._used_at = self._checked_at = -math.inf

    def warm_up(self) -> None:
        threadpool_limits(1)  # The cores are the workers'.
        warm_up()
        self.ready = True

    async def fill(self, owner: str, model_id: str, body: bytes) -> TaskOutput | None:
        """None if this is work for the pool."""
        self._used_at = now = time.monotonic()
        cached = self._cache.get(model_id)
        if not (cached and cached.owner == owner and now < cached.seen_at + TRUST_SECONDS):
            cached = await self._fetch(owner, model_id)
        if not cached:
            return None
        is_instant = len(body) * cached.seconds_per_byte < _ON_THE_LOOP.seconds
        if is_instant and (output := self._fill(cached, body, _ON_THE_LOOP)):
            return output
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, self._fill, cached, body, _ON_A_THREAD
        )

    async def forget(self, model_id: str) -> None:
        """Returns when no replica can fill from this deleted model any more."""
        await asyncio.sleep(TRUST_SECONDS)
        self._cache.pop(model_id, None)

    async def check(self) -> None:
        """Renew the trust in the cached models, and free those that were deleted through another replica."""
        now = time.monotonic()
        is_due = now < self._used_at + _ACTIVE_SECONDS or now > self._checked_at + _IDLE_CHECK_SECONDS
        if not (self._cache and is_due):
            return
        self._checked_at = now
        # The base class's look-up leaves the order of use as it is.
        cached = {model_id: Cache.__getitem__(self._cache, model_id) for model_id in self._cache}
        existing = await asyncio.to_thread(self._models.existing, list(cached))
        for model_id, entry in cached.items():
            if model_id in existing:
                entry.seen_at = now
            else:
                self._cache.pop(model_id, None)

    async def _fetch(self, owner: str, model_id: str) -> _Cached | None:
        asked_at = time.monotonic()
        size = await asyncio.to_thread(self._models.size, owner, model_id)
        if size > self._cache.maxsize:
            return None
        if model_id not in self._cache:
            async with self._loading:
                if model_id not in self._cache:
                    model = await asyncio.to_thread(lambda: load_model(self._models.blob(owner, model_id)))
                    self._cache[model_id] = _Cached(
                        model, owner, max(size, int(self._cache.maxsize) // _MOST_MODELS), asked_at
                    )
        cached = self._cache[model_id]
        cached.seen_at = asked_at
        return cached

    def _fill(self, cached: _Cached, body: bytes, budget: _Budget) -> TaskOutput | None:
        began = time.thread_time()

        def give_up_late(_share: float) -> None:
            if time.thread_time() > began + budget.seconds:
                raise _OverBudgetError

        try:
            output = extend_loaded(cached.model, TaskInput(body, self._limits[budget]), Runtime(give_up_late))
        except (_OverBudgetError, TooLargeError):
            return None
        cached.seconds_per_byte = (time.thread_time() - began) / len(body)
        return output
