"""Jobs: their state, their result, and cancelling."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.api.openapi import FILE, WORK_FAILURES, json_of, replies
from app.api.problems import NoResultError, respond
from app.api.service import service_of
from app.schemas.jobs import Job
from app.schemas.problems import Problem
from app.store.jobs import JobRecord

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])


def job_response(job: JobRecord, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    reply = Job.model_validate({**vars(job), "error": job.outcome if job.status == "failed" else None})
    return Response(reply.model_dump_json(), status, headers, "application/json")


@router.get("/{id}", **replies(json_of(Job), 404, 422))
async def describe_job(
    request: Request,
    id: str,
    wait: Annotated[float, Query(ge=0, le=10, description="Wait up to so many seconds for its end.")] = 0,
) -> Response:
    """A job comes from any computing route that is called with `Prefer: respond-async`."""
    service, until = service_of(request), time.monotonic() + wait
    while True:
        job = await asyncio.to_thread(service.jobs.get, request.user, id)
        if job.expires_at is not None or (left := until - time.monotonic()) <= 0:
            break
        await service.runner.wait(id, left)
    return job_response(replace(job, progress=max(job.progress, service.runner.progress(id))))


@router.get(
    "/{id}/result", **replies({"application/json": {"schema": {}}, "*/*": FILE}, 404, 409, *WORK_FAILURES)
)
async def get_result(request: Request, id: str) -> Response:
    """What the call would have answered had it waited: the reply, or the error."""
    jobs = service_of(request).jobs
    job = await asyncio.to_thread(jobs.get, request.user, id)
    if job.status == "cancelled":
        raise NoResultError("job_cancelled", "The job was cancelled, so it has no result.")
    if job.outcome is None:
        raise NoResultError("job_not_finished", f"The job is {job.status}. Ask again when it has ended.")
    if job.status == "failed":
        return respond(Problem.model_validate(job.outcome))
    return Response(await asyncio.to_thread(jobs.result, request.user, id), **job.outcome)


@router.delete("/{id}", **replies(json_of(Job), 404, 422, 507))
async def cancel_job(
    request: Request,
    id: str,
    discard: Annotated[bool, Query(description="Also delete the job and its result now.")] = False,
) -> Response:
    """Stop the work. A job that has already ended stays as it is."""
    service = service_of(request)
    job = await asyncio.to_thread(service.jobs.cancel, request.user, id, discard)
    service.runner.stop(id)
    return job_response(job)
