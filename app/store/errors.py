"""How the store fails."""

from app.core.errors import PyrafillError


class NotFoundError(PyrafillError):
    """There is no such thing, or it is another owner's."""


class StoreError(PyrafillError):
    """The database cannot be used now."""


class DiskFullError(StoreError):
    """The database has no room. Nothing that it had taken is lost."""
