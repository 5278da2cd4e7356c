"""From a request's bytes to its options and its table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails, from_json, to_json

from app.core.errors import MAX_PLACES, InvalidInputError, Place, invalid_field
from app.schemas.methods import BY_NAME, WITH_PARAMETERS
from app.tables.document import Document
from app.tables.files import read_file
from app.tables.grid import Grid, check_cells, shown
from app.tables.json_numbers import NumberRows, find_matrix, read_numbers
from app.tables.json_rows import CellRows, read_rows, record_keys
from app.tables.options import SourceOptions
from app.tasks.messages import TaskInput

Options = TypeVar("Options", bound=SourceOptions)
Origin = NumberRows | CellRows | Document

_PLACEHOLDER = b"0"
_LONGEST_MESSAGE = 200
# Commas and brackets stand in strings too, so their count refuses only what is far past the limit.
_SIGNS_PER_CELL = 4


@dataclass(frozen=True)
class Received(Generic[Options]):
    options: Options
    grid: Grid
    origin: Origin
    """What writes the table back in its own form."""


def receive(
    task: TaskInput, model: type[Options], stored_names: Sequence[str] | None = None
) -> Received[Options]:
    """`stored_names` are the columns of the stored model that the rows are for."""
    limits = task.limits
    if task.upload is not None:
        options = _validate(model, _parse_object(task.upload.options or b"{}", "`options`"))
        grid, document = read_file(task.body, options.read, limits.max_cells, limits.max_unpacked_bytes)
        return Received(options, _named(grid, options.columns), document)

    body = task.body
    if (matrix := find_matrix(body)) and (fields := _fields_around(body, matrix)) is not None:
        options = _validate(model, fields)
        if read := read_numbers(body, matrix, limits.max_cells):
            return Received(options, _named(read[0], options.columns), read[1])

    fields = _parse_object(body, "The body", limits.max_cells)
    has_data = "data" in fields
    data = fields.pop("data", None)
    if not has_data:
        detail = (
            '`data` is required, and holds the rows even if there is one: {"data": [{"a": 1, "b": null}]}.'
        )
        unknown = [key[:60] for key in fields if key not in model.model_fields]
        places = [Place("This field is unknown.", field=key) for key in unknown[:MAX_PLACES]]
        raise InvalidInputError("invalid_request", detail, [Place("Field required.", field="data"), *places])
    options = _validate(model, fields)
    keys = stored_names if options.columns is None else options.columns
    if options.columns is None and getattr(options, "unknown_columns", None) == "keep":
        keys = [*dict.fromkeys([*(keys or ()), *record_keys(data)])]
    grid, rows = read_rows(data, keys, limits.max_cells, from_model=options.columns is None)
    return Received(options, _named(grid, options.columns), rows)


def _fields_around(body: bytes, matrix: slice) -> dict[str, Any] | None:
    """The other fields, if `matrix` is indeed the whole of the top level's `data`."""
    try:
        fields = from_json(body[: matrix.start] + _PLACEHOLDER + body[matrix.stop :])
    except ValueError:
        return None
    return fields if isinstance(fields, dict) and fields.pop("data", None) == 0 else None


def _parse_object(text: bytes, what: str, max_cells: int | None = None) -> dict[str, Any]:
    if max_cells is not None and len(text) > max(_SIGNS_PER_CELL * max_cells, 1 << 20):
        check_cells(
            (text.count(b",") + text.count(b"[")) // _SIGNS_PER_CELL, max_cells, "The body has at least"
        )
    try:
        fields = from_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        detail = f"{what} is not valid JSON: {str(error)[:_LONGEST_MESSAGE]}."
        raise invalid_field(None, detail, "invalid_json") from None
    if not isinstance(fields, dict):
        detail = f'{what} must be a JSON object, such as {{"data": [[1, null], [2, 4]]}}.'
        raise invalid_field(None, detail)
    return fields


def _validate(model: type[Options], fields: dict[str, Any]) -> Options:
    try:
        # As JSON, since strict validation takes an array for a tuple only there.
        return model.model_validate_json(to_json(fields)) if fields else _defaults(model)
    except ValidationError as error:
        found = error.errors(include_url=False, include_context=False, include_input=False)
        places = list(map(_place, found[:MAX_PLACES]))
        raise InvalidInputError(
            "invalid_request", f"`{places[0].field}`: {places[0].message}", places
        ) from None


@cache
def _defaults(model: Any) -> Any:
    return model.model_validate({})


def _place(error: ErrorDetails) -> Place:
    path = [str(part)[:60] for part in error["loc"] if part not in (BY_NAME, WITH_PARAMETERS)]
    message = "This field is unknown" if error["type"] == "extra_forbidden" else error["msg"]
    return Place(f"{message[:_LONGEST_MESSAGE]}.", field=".".join(path)[:120])


def _named(grid: Grid, names: Sequence[str] | None) -> Grid:
    if names is None:
        return grid
    width = grid.numbers.shape[1]
    if len(names) != width:
        detail = f"`columns` has {len(names)} names, and the rows have {width} cells."
        raise InvalidInputError(
            "wrong_width", f"{detail} Name each column.", [Place(detail, field="columns")]
        )
    if len(set(names)) < width:
        last = {name: index for index, name in enumerate(names)}
        twice = next(name for index, name in enumerate(names) if last[name] != index)
        detail = f"`columns` holds {shown(twice)} twice. Give each column its own name."
        raise InvalidInputError(
            "duplicate_column", detail, [Place(detail, column=last[twice], field="columns")]
        )
    return replace(grid, names=names)
