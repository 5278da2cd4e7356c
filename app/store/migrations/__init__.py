"""Alembic migrations, which each start applies."""
