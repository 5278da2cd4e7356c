"""Probes and metrics. They need no key."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from app.api.openapi import failures
from app.api.service import service_of
from app.engine.base import UnavailableError

router = APIRouter(tags=["Operation"], responses=failures(403))

_OK = b'{"status":"ok"}'
_JSON = {"content": {"application/json": {"schema": {"type": "object"}}}}


@router.get("/livez", responses={200: _JSON})
async def is_alive() -> Response:
    """The process answers."""
    return Response(_OK, media_type="application/json")


@router.get("/readyz", responses={200: _JSON, **failures(503)})
async def is_ready(request: Request) -> Response:
    """The kernels are compiled, a worker is up, and the store answers."""
    service = service_of(request)
    if not (service.engine.workers and service.quick.ready):
        on_cluster = service.settings.dask_scheduler and not service.engine.workers
        cause = (
            "The Dask cluster has none, or cannot be reached." if on_cluster else "The first start compiles."
        )
        raise UnavailableError("not_ready", f"No worker is ready. {cause}")
    await asyncio.to_thread(service.database.check)
    return Response(_OK, media_type="application/json")


@router.get("/metrics", responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}})
async def get_metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(
        generate_latest(service_of(request).metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )
