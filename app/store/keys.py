"""The key that the service makes for itself when it listens beyond loopback with none set."""

from secrets import token_urlsafe

import sqlalchemy as sa

from app.store.database import Database
from app.store.tables import secrets


def kept_key(database: Database) -> str:
    insert = sa.text("INSERT INTO secrets (name, value) VALUES ('api_key', :key) ON CONFLICT DO NOTHING")
    with database.transaction() as connection:
        connection.execute(insert, {"key": token_urlsafe(32)})
        return str(connection.scalar(sa.select(secrets.c.value).where(secrets.c.name == "api_key")))
