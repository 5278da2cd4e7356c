"""The OpenAPI schema. Routes pass raw bytes to the workers, so they name their models here, by hand."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from app.api import bodies, problems
from app.schemas.jobs import Job
from app.schemas.problems import Problem

Json = dict[str, Any]

BINARY = "application/octet-stream"
FILE: Json = {"schema": {"type": "string", "format": "binary"}}
_REF = "#/components/schemas/{model}"
_named_models: dict[type[BaseModel], None] = {}

_FAILURES = {
    401: "The key is missing or wrong.",
    403: "No keys are set, and the caller is not local.",
    404: "There is no such id, or it is another owner's.",
    408: "The body stopped arriving.",
    409: "The job has not ended, or was cancelled.",
    413: "Past a limit.",
    415: "An unknown format.",
    422: "Bad input.",
    429: "The queue is full. See `Retry-After`.",
    503: "A worker was lost, or the store cannot be reached.",
    504: "The deadline passed.",
    507: "The store's disk is full.",
}
WORK_FAILURES = (408, 413, 415, 422, 429, 504, 507)
_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`respond-async` answers at once with a job.",
    "schema": {"type": "string", "enum": ["respond-async"]},
}


def json_of(model: type[BaseModel], media_type: str = "application/json") -> Json:
    _named_models[model] = None
    return {media_type: {"schema": {"$ref": _REF.format(model=model.__name__)}}}


def failures(*statuses: int) -> dict[int | str, Json]:
    content = json_of(Problem, problems.MEDIA_TYPE)
    return {status: {"description": _FAILURES[status], "content": content} for status in sorted(statuses)}


def replies(content: Json | None, *failing: int, status: int = 200) -> Json:
    """The arguments of a route under `/v1` that describe its replies."""
    success = {"content": content} if content else {}
    responses = {status: success, **failures(401, 403, 503, *failing)}
    return {"status_code": status, "responses": responses}


def computing(body: Json, reply: Json, *failing: int, status: int = 200) -> Json:
    """The arguments of a route that runs a task."""
    arguments = replies(reply, *WORK_FAILURES, *failing, status=status)
    arguments["responses"][202] = {"description": "A job, at `Location`.", "content": json_of(Job)}
    extra = {"requestBody": {"required": True, "content": body}, "parameters": [_PREFER]}
    return {**arguments, "openapi_extra": extra}


def table(request: type[BaseModel], options: type[BaseModel]) -> Json:
    """A body that holds a table: as JSON, or as a file."""
    _named_models[options] = None
    fields = {
        "file": {**FILE["schema"], "description": "Delimited text, Excel, `.npy` or Parquet."},
        "options": {
            "type": "string",
            "description": f"The other fields of the request, as JSON: see `{options.__name__}`.",
            "default": "{}",
        },
    }
    form = {"type": "object", "properties": fields, "required": ["file"], "additionalProperties": False}
    return {**json_of(request), bodies.FORM: {"schema": form}}


def filled_table(reply: type[BaseModel]) -> Json:
    """JSON, or the upload's own format."""
    return {**json_of(reply), "*/*": FILE}


def build_schema(app: FastAPI) -> Json:
    schema = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        tags=app.openapi_tags,
    )
    _, definitions = models_json_schema([(model, "validation") for model in _named_models], ref_template=_REF)
    key = {"type": "http", "scheme": "bearer", "description": "Needed where the service has keys."}
    schema["components"] = {"schemas": definitions["$defs"], "securitySchemes": {"key": key}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            responses = operation["responses"]
            # FastAPI adds a 422 of its own form to each route with a parameter, also where none can occur.
            if "application/json" in responses.get("422", {}).get("content", {}):
                del responses["422"]
            operation["responses"] = dict(sorted(responses.items()))
            if path.startswith("/v1/"):
                operation["security"] = [{"key": []}, {}]
    return schema
