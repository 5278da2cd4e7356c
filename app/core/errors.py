"""Failures that a caller can act on. The API maps each class to a status."""

from collections.abc import Sequence
from dataclasses import dataclass

MAX_PLACES = 20


@dataclass(frozen=True)
class Place:
    """Where an input is wrong. Rows and columns count from 0."""

    message: str
    row: int | None = None
    column: int | None = None
    field: str | None = None


class PyrafillError(Exception):
    """A failure with a stable `code`, and a `detail` that names the cause and the remedy."""

    def __init__(self, code: str, detail: str, places: Sequence[Place] = ()) -> None:
        self.code = code
        self.detail = detail
        self.places = tuple(places[:MAX_PLACES])
        # The arguments rebuild the error when it crosses from a worker.
        super().__init__(code, detail, self.places)

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(PyrafillError):
    """The request cannot be served as it is written."""


class TooLargeError(PyrafillError):
    """The request is past a limit, or too large for its method."""


class UnknownFormatError(PyrafillError):
    """The body is in no format that the service reads."""
