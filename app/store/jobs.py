"""Stored jobs.

A server holds each unfinished job on a lease, which it renews. When a lease runs out, any server may take the
job over. Only the holder can finish a job, so one that runs twice still has one result.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from app.store.blobs import check_quota, read_blob, stored_bytes, write_blob
from app.store.database import Database, as_id, new_id
from app.store.errors import NotFoundError
from app.store.models import ModelRecord, insert_model
from app.store.tables import jobs, pieces

_UNFINISHED = jobs.c.expires_at.is_(None)


@dataclass(frozen=True)
class JobRecord:
    id: str
    owner: str
    request: str
    """All of the request but its body."""
    created_at: float
    status: str = "queued"
    progress: float = 0.0
    attempts: int = 0
    outcome: dict[str, Any] | None = None
    """All of the reply but its body."""
    made_model: str | None = None
    expires_at: float | None = None


_RECORD = [jobs.c[field.name] for field in fields(JobRecord)]


def no_such_job() -> NotFoundError:
    return NotFoundError("job_not_found", "You have no job with this id. It may have expired.")


class Jobs:
    """The jobs as one server sees them."""

    def __init__(self, database: Database, quota: int, lease_seconds: float, ttl_seconds: float) -> None:
        self._database = database
        self._quota = quota
        self._lease_seconds = lease_seconds
        self._ttl_seconds = ttl_seconds
        self._runner = new_id()
        self._mine = jobs.c.runner == self._runner

    def add(self, owner: str, request: str, body: bytes) -> JobRecord:
        job = JobRecord(new_id(), owner, request, time.time())
        with self._database.transaction() as connection:
            write_blob(connection, job.id, body)
            connection.execute(jobs.insert(), {**vars(job), "size": len(body), **self._lease()})
            check_quota(stored_bytes(connection, owner), self._quota)
        return job

    def get(self, owner: str, job_id: str) -> JobRecord:
        for row in self._database.rows(sa.select(*_RECORD).where(_visible(owner, job_id))):
            return JobRecord(*row)
        raise no_such_job()

    def result(self, owner: str, job_id: str) -> bytes:
        succeeded = sa.exists().where(_visible(owner, job_id), jobs.c.status == "succeeded")
        return self._blob(job_id, succeeded)

    def start(self, job_id: str) -> bytes:
        """Mark the job as running, and return its input."""
        held = (jobs.c.id == job_id) & self._mine
        with self._database.transaction() as connection:
            connection.execute(
                jobs.update().where(held).values(status="running", attempts=jobs.c.attempts + 1)
            )
        return self._blob(job_id, sa.exists().where(held))

    def finish(
        self, job: JobRecord, status: str, outcome: dict[str, Any], body: bytes, model: ModelRecord | None
    ) -> None:
        """The result takes the input's place, in one transaction with the model that the job made."""
        values = {"outcome": outcome, "size": len(body), "made_model": model and model.id}
        if status == "succeeded":
            values["progress"] = 1.0
        with self._database.transaction() as connection:
            if self._end(connection, (jobs.c.id == job.id) & self._mine, status, values) and body:
                write_blob(connection, job.id, body)
                if model:
                    insert_model(connection, job.owner, model)
                check_quota(stored_bytes(connection, job.owner), self._quota)
        self._database.needs_scrub = True

    def cancel(self, owner: str, job_id: str, discard: bool) -> JobRecord:
        """Cancel the job unless it has ended. With `discard`, delete it and its result too."""
        with self._database.transaction() as connection:
            self._end(connection, _visible(owner, job_id) & _UNFINISHED, "cancelled", {"size": 0})
            row = connection.execute(sa.select(*_RECORD).where(_visible(owner, job_id))).first()
            if row is None:
                raise no_such_job()
            if discard:
                _delete(connection, jobs.c.id == job_id)
        self._database.needs_scrub = True
        return JobRecord(*row)

    def renew(self, progress: Mapping[str, float]) -> set[str]:
        """Save the progress of these jobs, and return those that this server still holds."""
        held = jobs.c.id.in_(progress) & self._mine
        moved = {job_id: share for job_id, share in progress.items() if share}
        values = self._lease() | ({"progress": sa.case(moved, value=jobs.c.id, else_=0.0)} if moved else {})
        with self._database.transaction() as connection:
            return set(connection.scalars(jobs.update().where(held).values(values).returning(jobs.c.id)))

    def take_over(self, limit: int, running: Collection[str]) -> list[JobRecord]:
        """Take on the oldest jobs whose lease has run out."""
        lapsed = (jobs.c.lease_ends_at < time.time()) & jobs.c.id.not_in(running)
        oldest = self._database.rows(sa.select(jobs.c.id).where(lapsed).order_by(jobs.c.id).limit(limit))
        if not oldest:
            return []
        take = jobs.update().where(lapsed, jobs.c.id.in_([row.id for row in oldest]))
        with self._database.transaction() as connection:
            rows = connection.execute(
                take.values(status="queued", progress=0, **self._lease()).returning(*_RECORD)
            )
            return sorted((JobRecord(*row) for row in rows), key=lambda job: job.id)

    def hand_back(self) -> None:
        """Give up every unfinished job, for another server or the next start. The attempt does not count."""
        attempts = jobs.c.attempts - sa.case((jobs.c.status == "running", 1), else_=0)
        values = {"status": "queued", "progress": 0, "runner": None, "lease_ends_at": 0, "attempts": attempts}
        with self._database.transaction() as connection:
            connection.execute(jobs.update().where(self._mine).values(values))

    def delete_expired(self) -> None:
        expired = jobs.c.expires_at <= time.time()
        if self._database.rows(sa.select(jobs.c.id).where(expired).limit(1)):
            with self._database.transaction() as connection:
                _delete(connection, expired)
            self._database.needs_scrub = True

    def _lease(self) -> dict[str, Any]:
        return {"runner": self._runner, "lease_ends_at": time.time() + self._lease_seconds}

    def _end(
        self, connection: sa.Connection, which: sa.ColumnElement[bool], status: str, values: Mapping[str, Any]
    ) -> bool:
        ending = {"runner": None, "lease_ends_at": None, "expires_at": time.time() + self._ttl_seconds}
        end = jobs.update().where(which).values(status=status, **ending, **values)
        job_id = connection.scalar(end.returning(jobs.c.id))
        if job_id:
            connection.execute(pieces.delete().where(pieces.c.id == job_id))
        return job_id is not None

    def _blob(self, job_id: str, condition: sa.ColumnElement[bool]) -> bytes:
        with self._database.transaction() as connection:
            blob = read_blob(connection, job_id, condition)
        if blob is None:
            raise no_such_job()
        return blob


def _visible(owner: str, job_id: str) -> sa.ColumnElement[bool]:
    return (
        (jobs.c.id == as_id(job_id))
        & (jobs.c.owner == owner)
        & (_UNFINISHED | (jobs.c.expires_at > time.time()))
    )


def _delete(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    connection.execute(pieces.delete().where(pieces.c.id.in_(sa.select(jobs.c.id).where(which))))
    connection.execute(jobs.delete().where(which))
