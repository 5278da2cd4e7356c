"""Large values, in pieces: a driver copies each value under the GIL, and no database takes a gigabyte."""

import io

import sqlalchemy as sa

from app.core.errors import TooLargeError
from app.store.database import as_id
from app.store.tables import jobs, models, pieces

_PIECE_BYTES = 2**21


def write_blob(connection: sa.Connection, blob_id: str, blob: bytes) -> None:
    for position, start in enumerate(range(0, max(len(blob), 1), _PIECE_BYTES)):
        piece = {"id": blob_id, "position": position, "data": blob[start : start + _PIECE_BYTES]}
        connection.execute(pieces.insert(), piece)


def read_blob(connection: sa.Connection, blob_id: str, *conditions: sa.ColumnElement[bool]) -> bytes | None:
    """One statement, so a delete at the same time leaves all of it or none."""
    query = (
        sa.select(pieces.c.data).where(pieces.c.id == as_id(blob_id), *conditions).order_by(pieces.c.position)
    )
    blob = io.BytesIO()
    written = [blob.write(data) for data in connection.scalars(query.execution_options(yield_per=2))]
    return blob.getvalue() if written else None


def stored_bytes(connection: sa.Connection, owner: str) -> int:
    totals = (sa.select(sa.func.sum(table.c.size)).where(table.c.owner == owner) for table in (models, jobs))
    return sum(int(connection.scalar(total) or 0) for total in totals)


def check_quota(total: int, quota: int) -> None:
    if total > quota:
        detail = (
            f"Your models and jobs would take more than the {quota:,} bytes that one owner may store. "
            "Delete models, discard finished jobs, or raise PYRAFILL_MAX_STORED_BYTES."
        )
        raise TooLargeError("storage_quota", detail)
