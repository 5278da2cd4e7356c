"""POST /v1/approximate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.core import approximation
from app.core.arrays import Floats
from app.core.errors import InvalidInputError, invalid_field
from app.core.methods.pyramid_classic import PyramidClassicParameters
from app.core.runtime import Runtime
from app.schemas.approximate import ApproximateOptions
from app.tables.grid import check_cells, default_names, shown
from app.tables.inference import unknown_columns
from app.tables.json_rows import read_rows
from app.tables.schema import Column, Schema
from app.tables.table import apply_schema
from app.tasks.completion import describe_notices
from app.tasks.messages import TaskInput, TaskOutput
from app.tasks.reading import prepare
from app.tasks.reply import json_object
from app.tasks.request import receive


def approximate(task: TaskInput, runtime: Runtime) -> TaskOutput:
    received = receive(task, ApproximateOptions)
    options, max_cells = received.options, task.limits.max_cells
    table, _ = prepare(received.grid, options, "columns", max_cells)
    schema = table.schema
    if schema.categories:
        name = shown(schema.names[schema.categories[0]])
        raise invalid_field(
            "use_columns", f"Points are numbers, and column {name} is a category. Leave it out."
        )
    if (options.values is None) == (options.value_columns is None):
        raise invalid_field("values", "Send either `values` or `value_columns`.")

    numeric = {schema.names[index]: index for index in schema.used.tolist()}
    wanted = options.value_columns or ()
    if unknown := [name for name in wanted if name not in numeric]:
        raise unknown_columns(unknown, "value_columns", "Name columns of numbers in `value_columns`.")
    coordinates = [index for index in schema.used.tolist() if schema.names[index] not in wanted]
    if not coordinates:
        raise invalid_field("value_columns", "`value_columns` leaves no column for the points.")
    if options.values is None:
        values = table.values.take([numeric[name] for name in wanted], axis=1)
    else:
        rows = [row if isinstance(row, list) else [row] for row in options.values]
        values = _matrix(rows, None, "values", max_cells)
    new_points = None
    if options.new_data is not None:
        names = [schema.names[index] for index in coordinates]
        new_points = _matrix(options.new_data, names, "new_data", max_cells)
        check_cells(len(new_points) * values.shape[1], max_cells, "`new_values` would have")

    parameters = PyramidClassicParameters() if isinstance(options.method, str) else options.method
    if options.standardize:
        parameters = parameters.model_copy(update={"standardize": options.standardize})
    points = table.values.take(coordinates, axis=1)
    found = approximation.approximate(points, values, new_points, parameters, runtime)
    notices = describe_notices(table.notices, schema.names)
    notices += describe_notices(found.report.notices, wanted or default_names(values.shape[1]))
    fields = {
        "values": np.ascontiguousarray(found.values),
        "new_values": None if found.new_values is None else np.ascontiguousarray(found.new_values),
        "method": found.report.parameters.model_dump(mode="json"),
        "stopping_scale": found.report.stopping_scale,
        "error_curve": found.report.error_curve,
        "notices": notices,
    }
    return TaskOutput(json_object({}, fields), notice_codes=tuple(notice["code"] for notice in notices))


def _matrix(rows: list[Any], names: Sequence[str] | None, field: str, max_cells: int) -> Floats:
    """Checked as `data` is, with errors that point to `field`."""
    try:
        grid, _ = read_rows(rows, names, max_cells)
        columns = tuple(map(Column, default_names(grid.numbers.shape[1])))
        return apply_schema(grid, Schema(columns, named=False)).values
    except InvalidInputError as error:
        places = [replace(place, field=field) for place in error.places]
        raise InvalidInputError(error.code, f"In `{field}`: {error.detail}", places) from None
