"""Stored models."""

import asyncio
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api import calls
from app.api.openapi import BINARY, FILE, computing, filled_table, json_of, replies, table
from app.api.service import service_of
from app.schemas.impute import ImputeOptions, ImputeRequest
from app.schemas.models import ExtendOptions, ExtendReply, ExtendRequest, ModelDescription, ModelReply
from app.store.database import ID_PATTERN

router = APIRouter(prefix="/v1/models", tags=["Models"])


class ModelPage(BaseModel):
    items: list[ModelDescription] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="The `cursor` of the next page, if there is one.")


@router.post("", **computing(table(ImputeRequest, ImputeOptions), filled_table(ModelReply), status=201))
async def fit_model(request: Request) -> Response:
    """Fill a table as `/v1/impute` does, and keep the model at `Location`. It holds the table's rows."""
    return await calls.compute(request, "impute", keep=True)


@router.post("/{id}/impute", **computing(table(ExtendRequest, ExtendOptions), filled_table(ExtendReply), 404))
async def fill_new_rows(request: Request, id: str) -> Response:
    """Fill new rows from a stored model, which does not change."""
    return await calls.extend(request, id)


class NewRowsShortcut:
    """Middleware that calls `fill_new_rows` at once. FastAPI's routing is slow beside a row's fill."""

    _ROUTE = Route(f"{router.prefix}/{{id}}/impute", fill_new_rows, methods=["POST"])

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and (match := self._ROUTE.path_regex.match(scope["path"])):
            scope["route"] = self._ROUTE
            response = await fill_new_rows(Request(scope, receive), match["id"])
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)


@router.get("", **replies(json_of(ModelPage), 422))
async def list_models(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str, Query(pattern=f"^({ID_PATTERN})?$")] = "",
) -> Response:
    items, next_cursor = await asyncio.to_thread(service_of(request).models.page, request.user, limit, cursor)
    page = {"items": [orjson.Fragment(item) for item in items], "next_cursor": next_cursor}
    return Response(orjson.dumps(page), media_type="application/json")


@router.post("/import", **computing({BINARY: FILE}, json_of(ModelDescription), status=201))
async def import_model(request: Request) -> Response:
    """Store an exported model under a new id. Send the file as the body, or in the form field `file`."""
    return await calls.compute(request, "import_model", keep=True)


@router.get("/{id}", **replies(json_of(ModelDescription), 404))
async def describe_model(request: Request, id: str) -> Response:
    description = await asyncio.to_thread(service_of(request).models.description, request.user, id)
    return Response(description, media_type="application/json")


@router.get("/{id}/export", **replies({BINARY: FILE}, 404))
async def export_model(request: Request, id: str) -> Response:
    """One safetensors file. It holds the training rows, so guard it as you do the data."""
    blob = await asyncio.to_thread(service_of(request).models.blob, request.user, id)
    return Response(blob, 200, {"Content-Disposition": f'attachment; filename="{id}.safetensors"'}, BINARY)


@router.delete("/{id}", **replies(None, 404, 507, status=204))
async def delete_model(request: Request, id: str) -> Response:
    """Remove the model from the store and from every cache, with the job that made it, if any."""
    service = service_of(request)
    await asyncio.to_thread(service.models.delete, request.user, id)
    await service.quick.forget(id)
    return Response(status_code=204)
