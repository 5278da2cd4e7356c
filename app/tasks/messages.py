"""What goes to a task and what comes back. Both cross process borders, so they hold plain values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from app.core.runtime import Runtime


@dataclass(frozen=True)
class Limits:
    max_cells: int
    max_unpacked_bytes: int
    max_model_bytes: int


@dataclass(frozen=True)
class Upload:
    """The parts of a multipart form besides the file's bytes."""

    filename: str
    options: bytes
    """The other request fields as JSON; empty if none were sent."""


@dataclass(frozen=True)
class ModelStamp:
    """The identity that the API gives to a model before the task makes it."""

    id: str
    created_at: str


@dataclass(frozen=True)
class TaskInput:
    body: bytes
    """The JSON body, the uploaded file, or the model to import."""
    limits: Limits
    upload: Upload | None = None
    wants_json: bool = False
    """Whether an upload is answered in JSON and not in its own format."""
    model: bytes | None = None
    """The stored model that fills new rows."""
    keep_as: ModelStamp | None = None


@dataclass(frozen=True)
class NewModel:
    blob: bytes
    description: bytes
    """The JSON that `GET /v1/models/{id}` returns."""


@dataclass(frozen=True)
class TaskOutput:
    body: bytes
    media_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)
    model: NewModel | None = None
    cells_filled: int = 0
    notice_codes: tuple[str, ...] = ()


Task = Callable[[TaskInput, Runtime], TaskOutput]
