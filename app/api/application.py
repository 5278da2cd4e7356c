"""Puts the routes, the gate and the service together."""

from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI, Response

from app.api.access import Access
from app.api.gate import Gate
from app.api.openapi import build_schema
from app.api.pages import add_pages
from app.api.problems import handle_problems
from app.api.routes import jobs, models, operation, tables
from app.api.service import Service
from app.logs import configure_logs
from app.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    configure_logs(settings.log_level.upper())
    service = Service(settings)
    app = FastAPI(
        title="Pyrafill",
        version=version("pyrafill"),
        description="Fills the gaps in matrices and tables. To try it, open `POST /v1/impute`.",
        openapi_tags=[{"name": name} for name in ("Tables", "Models", "Jobs", "Operation")],
        lifespan=service.running,
        docs_url=None,
        redoc_url=None,
        default_response_class=Response,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.service = service
    for routes in (models, tables, jobs, operation):
        app.include_router(routes.router)
    add_pages(app)
    handle_problems(app)
    app.add_middleware(models.NewRowsShortcut)
    app.add_middleware(Gate, Access(settings.api_keys), service.metrics)
    app.openapi = cache(partial(build_schema, app))  # type: ignore[method-assign]
    return app
