"""Errors, as RFC 9457 describes them."""

from typing import Any

from pydantic import BaseModel, Field


class ProblemPlace(BaseModel):
    message: str
    row: int | None = Field(None, description="Counted from 0.")
    column: int | None = Field(None, description="Counted from 0.")
    field: str | None = None


class ProblemRemedy(BaseModel):
    label: str
    options: dict[str, Any] = Field(description="Merge these into the request, and send it again.")


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable: programs may rely on it.")
    detail: str = Field(description="The cause and the remedy.")
    errors: list[ProblemPlace] | None = Field(None, description="Up to 20 places where the input is wrong.")
    remedies: list[ProblemRemedy] | None = None
    request_id: str | None = Field(None, description="Finds the request in the service's log.")
