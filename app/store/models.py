"""Stored models. One never changes, and only its owner finds it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from app.store.blobs import check_quota, read_blob, stored_bytes, write_blob
from app.store.database import Database, as_id
from app.store.errors import NotFoundError
from app.store.tables import jobs, models, pieces


@dataclass(frozen=True)
class ModelRecord:
    id: str
    description: bytes
    blob: bytes


def no_such_model() -> NotFoundError:
    return NotFoundError("model_not_found", "You have no model with this id. GET /v1/models lists yours.")


def insert_model(connection: sa.Connection, owner: str, model: ModelRecord) -> None:
    row = {"id": model.id, "owner": owner, "size": len(model.blob), "description": model.description}
    connection.execute(models.insert(), row)
    write_blob(connection, model.id, model.blob)


class Models:
    def __init__(self, database: Database, quota: int) -> None:
        self._database = database
        self._quota = quota

    def add(self, owner: str, model: ModelRecord) -> None:
        with self._database.transaction() as connection:
            insert_model(connection, owner, model)
            check_quota(stored_bytes(connection, owner), self._quota)

    def room(self, owner: str, needed: int) -> int:
        """The bytes that this owner may still store. Raises if they are fewer than needed."""
        with self._database.transaction() as connection:
            stored = stored_bytes(connection, owner)
        check_quota(stored + needed, self._quota)
        return self._quota - stored

    def size(self, owner: str, model_id: str) -> int:
        return int(self._one(models.c.size, owner, model_id))

    def description(self, owner: str, model_id: str) -> bytes:
        return bytes(self._one(models.c.description, owner, model_id))

    def blob(self, owner: str, model_id: str) -> bytes:
        with self._database.transaction() as connection:
            blob = read_blob(connection, model_id, sa.exists().where(_owned(owner, model_id)))
        if blob is None:
            raise no_such_model()
        return blob

    def page(self, owner: str, limit: int, cursor: str | None) -> tuple[list[bytes], str | None]:
        """Descriptions, newest first, and the cursor of the next page."""
        query = sa.select(models.c.id, models.c.description).where(models.c.owner == owner)
        if cursor:
            query = query.where(models.c.id < cursor)
        rows = self._database.rows(query.order_by(models.c.id.desc()).limit(limit + 1))
        return [row.description for row in rows[:limit]], rows[limit - 1].id if len(rows) > limit else None

    def existing(self, model_ids: Collection[str]) -> set[str]:
        return {
            row.id for row in self._database.rows(sa.select(models.c.id).where(models.c.id.in_(model_ids)))
        }

    def delete(self, owner: str, model_id: str) -> None:
        """The job that made the model goes too, since its result holds the same rows."""
        with self._database.transaction() as connection:
            if not connection.execute(models.delete().where(_owned(owner, model_id))).rowcount:
                raise no_such_model()
            makers = connection.scalars(
                jobs.delete().where(jobs.c.made_model == model_id).returning(jobs.c.id)
            )
            connection.execute(pieces.delete().where(pieces.c.id.in_([model_id, *makers])))
        self._database.scrub()

    def _one(self, column: sa.Column[Any], owner: str, model_id: str) -> Any:
        for row in self._database.rows(sa.select(column).where(_owned(owner, model_id))):
            return row[0]
        raise no_such_model()


def _owned(owner: str, model_id: str) -> sa.ColumnElement[bool]:
    return (models.c.id == as_id(model_id)) & (models.c.owner == owner)
