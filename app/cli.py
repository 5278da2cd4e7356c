"""The `pyrafill` command. Each worker imports this module again, so the commands import what they need."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from app.settings import Settings

main = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@main.callback()
def describe() -> None:
    """Fill the gaps in matrices and tables. Every setting is also a PYRAFILL_* variable."""


@main.command()
def serve(
    host: Annotated[str | None, typer.Option(help="Address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="Port to listen on.", show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(help="Worker processes.", show_default="one a CPU")] = None,
) -> None:
    """Start the service."""
    settings = _read_settings(host=host, port=port, workers=workers)
    if not settings.dask_scheduler:
        from app.engine.local import prepare

        prepare()

    import uvicorn

    from app.api.access import DEFAULT_OWNER, is_loopback
    from app.api.application import create_app
    from app.store.database import Database
    from app.store.errors import StoreError
    from app.store.keys import kept_key

    try:
        with Database(settings.database_url) as database:
            if not settings.api_keys and not is_loopback(settings.host):
                key = kept_key(database)
                settings = settings.model_copy(update={"api_keys": {key: DEFAULT_OWNER}})
                typer.echo(f"No keys are set, so /v1 needs this header: Authorization: Bearer {key}")
    except StoreError as error:
        _stop(f"PYRAFILL_DATABASE_URL: {error}", str(error.__cause__ or ""))

    address = f"[{settings.host}]" if ":" in settings.host else settings.host
    typer.echo(f"Pyrafill is starting at http://{address}:{settings.port} (Swagger UI: /docs)")
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=settings.drain_seconds,
    )


@main.command("compile")
def compile_kernels() -> None:
    """Compile the numeric kernels now, so that the first start is quick."""
    from app.tasks.warmup import warm_up

    warm_up()


@main.command()
def schema() -> None:
    """Print the OpenAPI schema."""
    import orjson

    from app.main import app

    sys.stdout.buffer.write(
        orjson.dumps(app.openapi(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    )


def _read_settings(**given: Any) -> "Settings":
    from pydantic import ValidationError

    from app.settings import Settings

    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        _stop(*(f"PYRAFILL_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()))


def _stop(*lines: str) -> NoReturn:
    typer.echo("\n".join(lines), err=True)
    raise typer.Exit(2)
