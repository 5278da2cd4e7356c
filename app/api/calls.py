"""What every computing route does: admit, receive, and then wait for the work or make a job of it."""

import asyncio
from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Any

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from app.api import bodies, quick
from app.api.routes.jobs import job_response
from app.api.service import service_of
from app.api.work import Done, TaskName, Work
from app.engine.admission import estimate_memory
from app.logs import request_id
from app.store.database import new_id
from app.tasks.messages import ModelStamp, TaskOutput


async def compute(
    request: Request,
    task: TaskName,
    *,
    keep: bool = False,
    model_id: str | None = None,
    received: bodies.Body | None = None,
) -> Response:
    service, owner = service_of(request), request.user
    settings, queue = service.settings, service.queue
    is_table = task != "import_model"
    if is_table:
        bodies.require_table(request)
    size = bodies.declared_size(request, settings) or 0
    model_size = await asyncio.to_thread(service.models.size, owner, model_id) if model_id else 0
    queue.check_memory(estimate_memory(size + model_size))
    as_job = _prefers_job(request)
    if as_job:
        await asyncio.to_thread(service.models.room, owner, size)

    with queue.admit() as ticket:
        ticket.hold(size)
        body = received or await bodies.receive(request, settings, ticket)
        cells = min(body.cells, settings.max_cells) if is_table else 0
        work = Work(
            task=task,
            owner=owner,
            memory=estimate_memory(len(body.content) + model_size, cells),
            upload=body.upload,
            wants_json="application/json" in request.headers.get("accept", "").lower(),
            model_id=model_id,
            keep_as=ModelStamp(new_id(), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}") if keep else None,
            request_id=request_id.get(),
        )
        queue.check_memory(work.memory)
        if as_job:
            job = await service.runner.accept(work, body.content)
            headers = {"Location": f"/v1/jobs/{job.id}", "Preference-Applied": "respond-async"}
            return job_response(job, 202, headers)

        async def start() -> bytes:
            return body.content

        done = await _while_connected(request, service.dispatcher.run(work, start))
    if done.model:
        await asyncio.to_thread(service.models.add, owner, done.model)
    return _respond(done.output, 201 if done.model else 200)


async def extend(request: Request, model_id: str) -> Response:
    service = service_of(request)
    size = bodies.declared_size(request, service.settings)
    body = None
    is_small = size is not None and size <= quick.MAX_BODY_BYTES
    if (
        is_small
        and service.quick.ready
        and bodies.media_type(request) != bodies.FORM
        and not _prefers_job(request)
    ):
        bodies.require_table(request)
        body = await bodies.receive(request, service.settings)
        if output := await service.quick.fill(request.user, model_id, body.content):
            service.metrics.count(output)
            return _respond(output, 200)
    return await compute(request, "extend", model_id=model_id, received=body)


def _prefers_job(request: Request) -> bool:
    return any("respond-async" in value.lower() for value in request.headers.getlist("prefer"))


async def _while_connected(request: Request, work: Coroutine[Any, Any, Done]) -> Done:
    """Once the body has been read, the only message that can still come says that the client has hung up."""
    working = asyncio.create_task(work)
    hanging_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((working, hanging_up), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        hanging_up.cancel()
        # An error's traceback holds this frame. With the task in it, the body would stay in a cycle.
        del working


def _respond(output: TaskOutput, status: int) -> Response:
    return Response(output.body, status, output.headers, output.media_type)
