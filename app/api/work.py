"""The way of one piece of work through the queue and the engine, for a waiting call and for a job alike."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from app.api.metrics import Metrics
from app.engine.admission import Queue
from app.engine.base import DeadlineError, Engine, Order, Progress
from app.settings import Settings
from app.store.models import ModelRecord, Models
from app.tasks.approximate import approximate
from app.tasks.evaluate import evaluate
from app.tasks.extend import extend
from app.tasks.impute import impute
from app.tasks.inspect import inspect
from app.tasks.messages import Limits, ModelStamp, Task, TaskInput, TaskOutput, Upload
from app.tasks.models import import_model

TaskName = Literal["impute", "extend", "import_model", "inspect", "evaluate", "approximate"]
_TASKS: dict[str, Task] = {
    task.__name__: task for task in (impute, extend, import_model, inspect, evaluate, approximate)
}


class Work(BaseModel):
    """All of a request but its body. A job keeps it as JSON."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    task: TaskName
    owner: str
    memory: int
    upload: Upload | None
    wants_json: bool
    model_id: str | None
    keep_as: ModelStamp | None
    request_id: str | None


@dataclass(frozen=True)
class Done:
    output: TaskOutput
    model: ModelRecord | None
    """To be stored before the reply goes out."""


class Dispatcher:
    def __init__(
        self, settings: Settings, engine: Engine, queue: Queue, models: Models, metrics: Metrics
    ) -> None:
        self.limits = Limits(settings.max_cells, settings.max_unpacked_bytes, settings.max_model_bytes)
        self._seconds = settings.job_timeout_seconds
        self._engine = engine
        self._queue = queue
        self._models = models
        self._metrics = metrics

    async def run(
        self, work: Work, start: Callable[[], Awaitable[bytes]], progress: Progress = lambda _share: None
    ) -> Done:
        """`start` gives the body, and is called when the work's turn has come."""
        async with self._queue.turn(work.memory):
            limits, model = self.limits, None
            if work.model_id:
                model = await asyncio.to_thread(self._models.blob, work.owner, work.model_id)
            if work.keep_as:
                room = await asyncio.to_thread(self._models.room, work.owner, 1)
                limits = replace(limits, max_model_bytes=min(limits.max_model_bytes, room))
            task_input = TaskInput(await start(), limits, work.upload, work.wants_json, model, work.keep_as)
            order = Order(_TASKS[work.task], task_input, self._seconds, work.request_id)
            output = await self._within_deadline(order, progress)
        self._metrics.count(output)
        if not (work.keep_as and output.model):
            return Done(output, None)
        located = replace(output, headers={**output.headers, "Location": f"/v1/models/{work.keep_as.id}"})
        return Done(located, ModelRecord(work.keep_as.id, output.model.description, output.model.blob))

    async def _within_deadline(self, order: Order, progress: Progress) -> TaskOutput:
        try:
            async with asyncio.timeout(order.seconds):
                return await self._engine.run(order, progress)
        except TimeoutError:
            detail = (
                f"The work did not finish in {order.seconds:g} s. Send fewer rows, pick a quicker method, "
                "or raise PYRAFILL_JOB_TIMEOUT_SECONDS."
            )
            raise DeadlineError("deadline_exceeded", detail) from None
