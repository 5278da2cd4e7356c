"""What every request passes: its id, access, the last resort for errors, the log line and the metrics."""

import asyncio
import logging
import re
import secrets
import time
from http import HTTPMethod

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.access import Access
from app.api.metrics import Metrics
from app.api.problems import describe, respond
from app.core.errors import PyrafillError
from app.engine.base import UnavailableError, unforeseen
from app.logs import request_id
from app.store.database import ID_PATTERN

log = logging.getLogger(__name__)

_CALLERS_ID = re.compile(rb"[\w.-]{1,64}")
_ID = re.compile(ID_PATTERN)
_METHODS = frozenset(HTTPMethod)
_HUNG_UP = 499  # For the log and the metrics, since nobody is left to read it.


class Gate:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app = app
        self._access = access
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        headers = dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        identity = given.decode() if _CALLERS_ID.fullmatch(given) else secrets.token_hex(8)
        request_id.set(identity)
        status = 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = ((b"x-request-id", identity.encode()), (b"x-content-type-options", b"nosniff"))
                message["headers"] = [*message["headers"], *added]
            await send(message)

        async def refuse(error: PyrafillError) -> None:
            facts["code"] = error.code
            if not status:
                await respond(describe(error))(scope, receive, send_with_headers)

        peer = (scope.get("client") or ("",))[0]
        facts: dict[str, object] = {"peer": peer}
        try:
            scope["user"], facts["key"] = self._access.caller(scope["path"], peer, headers)
            await self._app(scope, receive, send_with_headers)
        except PyrafillError as error:
            await refuse(error)
        except asyncio.CancelledError:  # The time for draining is over.
            await refuse(UnavailableError("shutting_down", "The server is stopping. Send the request again."))
        except ClientDisconnect:
            status = _HUNG_UP
        except Exception:
            log.exception("request failed")
            await refuse(unforeseen())
        finally:
            self._record(scope, status, time.perf_counter() - began, facts)

    def _record(self, scope: Scope, status: int, seconds: float, facts: dict[str, object]) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.latency.labels(method, route, status).observe(seconds)
        fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 6)}
        if subject := _ID.search(scope["path"]):
            facts["id"] = subject[0]
        log.info("request", extra={"fields": {**fields, "owner": scope.get("user"), **facts}})
