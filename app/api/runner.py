"""Runs this server's stored jobs, and takes over those that another has dropped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from app.api.metrics import Metrics
from app.api.problems import describe
from app.api.work import Dispatcher, Done, Work
from app.core.errors import PyrafillError
from app.engine.admission import Queue, Ticket
from app.engine.base import UnavailableError, unforeseen
from app.logs import request_id
from app.store.errors import StoreError
from app.store.jobs import JobRecord, Jobs

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MAX_ATTEMPTS = 3
_RETRY_SECONDS = 1
_LOOK_SECONDS = 0.1


@dataclass
class _Run:
    """It does not hold its task: a cancelled one would then keep the job's data in a cycle."""

    stage: Literal["waiting", "working", "saving"] = "waiting"
    progress: float = 0.0


class Runner:
    def __init__(self, jobs: Jobs, dispatcher: Dispatcher, queue: Queue, metrics: Metrics) -> None:
        self._jobs = jobs
        self._dispatcher = dispatcher
        self._queue = queue
        self._metrics = metrics
        self._runs: dict[str, _Run] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def accept(self, work: Work, body: bytes) -> JobRecord:
        job = await asyncio.to_thread(self._jobs.add, work.owner, work.model_dump_json(), body)
        self._launch(job)
        return job

    def progress(self, job_id: str) -> float:
        """Fresher than the store's, if the job runs here."""
        return run.progress if (run := self._runs.get(job_id)) else 0.0

    async def wait(self, job_id: str, seconds: float) -> None:
        """Until the job ends here. For one that runs elsewhere, until the store is worth another look."""
        if task := self._tasks.get(job_id):
            await asyncio.wait([task], timeout=seconds)
        else:
            await asyncio.sleep(min(seconds, _LOOK_SECONDS))

    def stop(self, job_id: str) -> None:
        if (run := self._runs.get(job_id)) and run.stage != "saving":
            self._tasks[job_id].cancel()

    async def renew(self) -> None:
        """Keep the leases, and stop what was cancelled through another replica."""
        if progress := {job_id: run.progress for job_id, run in self._runs.items()}:
            for job_id in progress.keys() - await asyncio.to_thread(self._jobs.renew, progress):
                self.stop(job_id)

    async def take_over(self) -> None:
        if (room := self._queue.room) > 0:
            for job in await asyncio.to_thread(self._jobs.take_over, room, list(self._runs)):
                self._launch(job)

    async def drain(self, seconds: float) -> None:
        """Let the running jobs finish within this time, and leave all others to the next server."""
        for job_id, run in self._runs.items():
            if run.stage == "waiting":
                self.stop(job_id)
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=seconds)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(StoreError):  # Then their leases run out.
                await asyncio.to_thread(self._jobs.hand_back)

    def _launch(self, job: JobRecord) -> None:
        if job.id in self._runs:  # Its lease ran out while a large input was being saved.
            return
        ticket = Ticket(self._queue)

        def forget(_: object) -> None:
            ticket.release()
            del self._runs[job.id], self._tasks[job.id]

        self._runs[job.id] = _Run()
        self._tasks[job.id] = asyncio.create_task(self._run(job))
        self._tasks[job.id].add_done_callback(forget)

    async def _run(self, job: JobRecord) -> None:
        try:
            done = await _despite_outages(partial(self._attempt, job))
            self._runs[job.id].stage = "saving"
            outcome = {"media_type": done.output.media_type, "headers": dict(done.output.headers)}
            finish = partial(self._jobs.finish, job, "succeeded", outcome, done.output.body, done.model)
            await _despite_outages(partial(asyncio.to_thread, finish))
            status, code = "succeeded", None
        except Exception as error:
            if not isinstance(error, PyrafillError):
                log.exception("job failed")
            problem = describe(error if isinstance(error, PyrafillError) else unforeseen())
            await self._record_failure(job, problem.model_dump(exclude_none=True))
            status, code = "failed", problem.code
        self._metrics.jobs.labels(status).inc()
        log.info("job", extra={"fields": {"job": job.id, "status": status, "code": code, "owner": job.owner}})

    async def _attempt(self, job: JobRecord) -> Done:
        work = Work.model_validate_json(job.request)
        request_id.set(work.request_id)
        if job.attempts >= _MAX_ATTEMPTS:
            detail = f"The server ended {job.attempts} times while it ran this job. Send it again."
            raise UnavailableError("interrupted", detail)
        run = self._runs[job.id]

        async def start() -> bytes:
            run.stage = "working"
            return await asyncio.to_thread(self._jobs.start, job.id)

        def note(share: float) -> None:
            run.progress = max(run.progress, share)

        return await self._dispatcher.run(work, start, note)

    async def _record_failure(self, job: JobRecord, problem: dict[str, Any]) -> None:
        while True:
            with suppress(StoreError):
                return await asyncio.to_thread(self._jobs.finish, job, "failed", problem, b"", None)
            await asyncio.sleep(_RETRY_SECONDS)


async def _despite_outages(step: Callable[[], Awaitable[Result]]) -> Result:
    """An accepted job waits for a store that cannot be reached."""
    while True:
        try:
            return await step()
        except StoreError as error:
            if error.code != "store_unavailable":
                raise
        await asyncio.sleep(_RETRY_SECONDS)
