"""The `pyrafill` command. Each worker imports this module again, so the commands import what they need."""

import sys
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from app.settings import Settings

main = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(version("pyrafill"))
        raise typer.Exit


@main.callback()
def describe(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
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
    elif not find_spec("distributed"):
        _stop("PYRAFILL_DASK_SCHEDULER: Dask needs the extra `dask`.")

    import uvicorn

    from app.api.access import DEFAULT_OWNER, is_loopback
    from app.api.application import create_app
    from app.store.database import Database
    from app.store.errors import StoreError
    from app.store.keys import kept_key

    try:
        with Database(settings.database_url) as database:
            typer.echo(f"Store: {database.location}")
            if settings.api_keys:
                typer.echo(f"/v1 needs a key. Owners: {', '.join(sorted(set(settings.api_keys.values())))}")
            elif is_loopback(settings.host):
                typer.echo("No keys are set, so every caller on this machine is served, a proxy included.")
            else:
                key = kept_key(database)
                settings = settings.model_copy(update={"api_keys": {key: DEFAULT_OWNER}})
                typer.echo(f"No keys are set, so /v1 needs this header: Authorization: Bearer {key}")
    except StoreError as error:
        _stop(f"PYRAFILL_DATABASE_URL: {error}", str(error.__cause__ or ""))

    address = f"[{settings.host}]" if ":" in settings.host else settings.host
    typer.echo(f"Pyrafill is starting at http://{address}:{settings.port} (Swagger UI: /docs)")
    typer.echo('The log will say "ready". The first start compiles for about a minute before that.')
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
        _stop(*(_setting_fault(fault["loc"], fault["msg"]) for fault in error.errors()))


def _setting_fault(place: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    return f"PYRAFILL_{str(place[0]).upper()}: {message}" if place else message


def _stop(*lines: str) -> NoReturn:
    typer.echo("\n".join(lines), err=True)
    raise typer.Exit(2)
