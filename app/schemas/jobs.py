"""Work that goes on after the call has returned."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from app.schemas.problems import Problem


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float = Field(ge=0, le=1)
    created_at: datetime
    expires_at: datetime | None = Field(description="When the job and its result go. Set once it has ended.")
    error: Problem | None = Field(description="Why it failed.")
