"""Every failure becomes `application/problem+json` here."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.core.errors import InvalidInputError, Place, PyrafillError, TooLargeError, UnknownFormatError
from app.engine.base import DeadlineError, QueueFullError, UnavailableError
from app.logs import request_id
from app.schemas.problems import Problem
from app.store.errors import DiskFullError, NotFoundError, StoreError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"


class NoKeyError(PyrafillError):
    """The route needs a key that the service knows."""


class NotLocalError(PyrafillError):
    """With no keys set, only a local caller is served."""


class StalledUploadError(PyrafillError):
    """The body stopped arriving."""


class NoResultError(PyrafillError):
    """The job has not ended, or was cancelled."""


_STATUSES: dict[type, int] = {
    NoKeyError: 401,
    NotLocalError: 403,
    NotFoundError: 404,
    StalledUploadError: 408,
    NoResultError: 409,
    TooLargeError: 413,
    UnknownFormatError: 415,
    InvalidInputError: 422,
    QueueFullError: 429,
    PyrafillError: 500,
    StoreError: 503,
    UnavailableError: 503,
    DeadlineError: 504,
    DiskFullError: 507,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def describe(error: PyrafillError) -> Problem:
    status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    if isinstance(error, StoreError):
        # The driver's first line. Those after it may quote a row.
        cause = str(error.__cause__ or error).partition("\n")[0]
        log.error("store failed", extra={"fields": {"code": error.code, "cause": cause}})
    return _problem(
        status,
        error.code,
        error.detail,
        errors=[asdict(place) for place in error.places] or None,
        remedies=[asdict(remedy) for remedy in error.remedies] or None,
    )


def respond(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    body = problem.model_dump_json(exclude_none=True)
    return Response(body, problem.status, headers or _HEADERS.get(problem.status), MEDIA_TYPE)


def handle_problems(app: FastAPI) -> None:
    """FastAPI's own refusals. The gate answers for ours."""

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        places = [Place(fault["msg"], field=str(fault["loc"][-1])) for fault in error.errors()]
        detail = " ".join(f"`{place.field}`: {place.message}." for place in places)
        return respond(describe(InvalidInputError("invalid_request", detail, places)))

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}. The routes are listed at /docs."
        return respond(_problem(error.status_code, code, detail), error.headers)


def _problem(status: int, code: str, detail: str, **more: object) -> Problem:
    title = HTTPStatus(status).phrase
    fields = {
        "title": title,
        "status": status,
        "code": code,
        "detail": detail,
        "request_id": request_id.get(),
    }
    return Problem.model_validate(fields | more)
