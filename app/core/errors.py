"""Failures that a caller can act on. The API maps each class to a status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MAX_PLACES = 20


@dataclass(frozen=True)
class Place:
    """Where an input is wrong. Rows and columns count from 0."""

    message: str
    row: int | None = None
    column: int | None = None
    field: str | None = None


@dataclass(frozen=True)
class Remedy:
    """A way out of an error: `options`, merged into the request's, settle it."""

    label: str
    options: Mapping[str, Any]


class PyrafillError(Exception):
    """A failure with a stable `code`, and a `detail` that names the cause and the remedy."""

    def __init__(
        self, code: str, detail: str, places: Sequence[Place] = (), remedies: Sequence[Remedy] = ()
    ) -> None:
        self.code = code
        self.detail = detail
        self.places = tuple(places[:MAX_PLACES])
        self.remedies = tuple(remedies)
        # The arguments rebuild the error when it crosses from a worker.
        super().__init__(code, detail, self.places, self.remedies)

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(PyrafillError):
    """The request cannot be served as it is written."""


class TooLargeError(PyrafillError):
    """The request is past a limit, or too large for its method."""


class UnknownFormatError(PyrafillError):
    """The body is in no format that the service reads."""


def invalid_field(field: str | None, detail: str, code: str = "invalid_request") -> InvalidInputError:
    """An error whose one place is a field of the request, or the request as a whole."""
    return InvalidInputError(code, detail, [Place(detail, field=field)])
