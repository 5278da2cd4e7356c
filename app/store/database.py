"""Connections, migrations, and all that differs between SQLite and PostgreSQL."""

import re
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from app.store.errors import DiskFullError, StoreError
from app.store.tables import models

_POSTGRES_DISK_FULL = "53100"
_MIGRATION_LOCK = 0x70797261
_WAIT_SECONDS = 60

ID_PATTERN = "[0-9a-f]{32}"


def new_id() -> str:
    """Ids sort by the time they were made, and cannot be guessed."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def as_id(text: str) -> str:
    """Any other text finds nothing. It is kept from the database, which may refuse some characters."""
    return text if re.fullmatch(ID_PATTERN, text) else ""


class Database:
    """Use as a context manager: entering brings the tables up to date."""

    def __init__(self, url: str) -> None:
        try:
            self._engine = _create_engine(sa.make_url(url))
        except (sa.exc.ArgumentError, ValueError):
            raise StoreError("store_unavailable", "Write sqlite:///PATH or postgresql://...") from None
        except ImportError:
            raise StoreError("store_unavailable", "PostgreSQL needs the extra `postgres`.") from None
        except OSError as error:
            raise StoreError("store_unavailable", "The database file cannot be opened.") from error
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        self._autocommit = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        self.needs_scrub = True
        """Whether deleted bytes may still lie in the files, as they may after a crash."""

    def __enter__(self) -> Self:
        try:
            self._migrate()
        except BaseException:
            self._engine.dispose()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @property
    def location(self) -> str:
        """Without the password, which may also stand in the query."""
        url = self._engine.url
        return str(url.database) if self._is_sqlite else str(url.set(drivername="postgresql", query={}))

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "app.store:migrations")
        with self.transaction() as connection:
            # Replicas that start together migrate one after another.
            lock = (
                "BEGIN IMMEDIATE" if self._is_sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            )
            connection.exec_driver_sql(lock)
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise StoreError("store_too_new", "A later version of Pyrafill wrote this store.") from error

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with _named_failures(), self._engine.begin() as connection:
            yield connection

    def rows(self, query: sa.Select[*tuple[Any, ...]]) -> list[sa.Row[*tuple[Any, ...]]]:
        with self.transaction() as connection:
            return list(connection.execute(query))

    def check(self) -> None:
        """Raise unless the store is there."""
        if self._is_sqlite and not Path(str(self._engine.url.database)).exists():
            raise StoreError("store_unavailable", "The store's file is gone.")
        self.rows(sa.select(models.c.size).order_by(models.c.id.desc()).limit(1))

    def scrub(self) -> None:
        """Remove deleted rows from the files. SQLite has zeroed its pages, but its log still holds them."""
        self.needs_scrub = False
        done = False
        try:
            with _named_failures(), self._autocommit.connect() as connection:
                if self._is_sqlite:
                    done = not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                else:
                    connection.exec_driver_sql("VACUUM (SKIP_LOCKED) pieces, models, jobs")
                    done = True
        finally:
            if not done:
                self.needs_scrub = True


def _create_engine(url: sa.URL) -> sa.Engine:
    common: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "max_overflow": 16}
    if url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg")
        return sa.create_engine(url, connect_args={"connect_timeout": 5}, pool_pre_ping=True, **common)
    if url.get_backend_name() != "sqlite" or not url.database or url.database == ":memory:":
        raise ValueError(url.drivername)
    path = Path(url.database).expanduser()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing a file drops the process's locks on it, so one that exists is left to SQLite.
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its log the same mode.
    engine = sa.create_engine(url.set(database=str(path)), connect_args={"timeout": _WAIT_SECONDS}, **common)
    sa.event.listen(engine, "connect", _set_pragmas)
    return engine


def _set_pragmas(connection: sqlite3.Connection, _record: object) -> None:
    # These two last, and setting them would wait for any writer.
    if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        connection.executescript("PRAGMA auto_vacuum=FULL; PRAGMA journal_mode=WAL")
    connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")


@contextmanager
def _named_failures() -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", error)
        if (
            getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
        ):
            detail = "The store's disk is full, so this was not stored. Delete models, or free some space."
            raise DiskFullError("disk_full", detail) from cause
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise StoreError("store_damaged", "The store's file is damaged. Restore a backup.") from cause
        raise StoreError("store_unavailable", "The store cannot be reached. Try again shortly.") from cause
