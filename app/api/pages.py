"""The web page and Swagger UI. Neither loads anything from another host."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_WEB = Path(__file__).parents[1] / "web"
_SWAGGER = Path(__file__).parent / "swagger"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; font-src 'self'; "
    "connect-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "same-origin", "Cache-Control": "no-cache"}


class _Files(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_HEADERS)
        return response


def add_pages(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_WEB / "index.html", headers=_HEADERS)

    @app.get("/docs", include_in_schema=False)
    async def swagger_ui() -> Response:
        return FileResponse(_SWAGGER / "index.html", headers=_HEADERS)

    app.mount("/static", _Files(directory=_WEB, check_dir=False))
    app.mount("/swagger", _Files(directory=_SWAGGER, packages=[("fastapi_offline", "static")]))
