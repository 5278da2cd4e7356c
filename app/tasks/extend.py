"""POST /v1/models/{id}/impute."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.core.registry import METHODS
from app.core.runtime import Runtime
from app.schemas.models import ExtendOptions
from app.tables.grid import check_cells
from app.tables.markers import refuse_codes
from app.tables.table import Table, apply_schema, match_columns, select_columns
from app.tasks.completion import decode, extras_of
from app.tasks.impute import check_levels
from app.tasks.messages import TaskInput, TaskOutput
from app.tasks.models import StoredModel, load_model
from app.tasks.reply import Writers, choose_writers, reply
from app.tasks.request import receive

_SAME_ORDER = slice(None)


def extend(task: TaskInput, runtime: Runtime) -> TaskOutput:
    assert task.model is not None
    return extend_loaded(load_model(task.model), task, runtime)


def extend_loaded(model: StoredModel, task: TaskInput, runtime: Runtime) -> TaskOutput:
    options, table, order, writers = _read(model, task)
    method, schema = METHODS[model.parameters.name], model.schema
    check_levels(method, model.parameters, options)
    rows, width = len(table.values), max(len(schema.columns), len(schema.groups))
    check_cells(rows * width, task.limits.max_cells, "In the model's columns, the rows have")
    extras = extras_of(options, rows, width, method.level_count(model.parameters), task.limits.max_cells)
    values = table.values
    if order is not _SAME_ORDER:
        values = np.full((len(values), len(schema.columns)), np.nan)
        values[:, order] = table.values
    filled = model.imputer.fill(schema.encode(values), extras, runtime)
    return reply(task, options, writers, table, decode(filled, schema, table, order), {})


def _read(model: StoredModel, task: TaskInput) -> tuple[ExtendOptions, Table, Any, Writers]:
    """The third part picks the table's columns from the model's."""
    schema = model.schema
    received = receive(task, ExtendOptions, schema.names)
    grid, options = received.grid, received.options
    positions = match_columns(grid.names, grid.numbers.shape[1], schema)
    if positions is not None:
        schema = select_columns(schema, positions)
    if options.missing_values is not None:
        schema = replace(schema, missing_values=(*(schema.missing_values or ()), *options.missing_values))
    if grid.markers:
        in_numbers = (found for index, found in grid.markers.items() if schema.columns[index].is_numeric)
        schema = replace(schema, text_markers=tuple(set(schema.text_markers).union(*in_numbers)))
    table = apply_schema(grid, schema)
    if grid.is_file and model.parameters.standardize != "rows":
        refuse_codes(grid, table.values, schema)
    writers = choose_writers(task, received.origin, grid, table, options)
    return options, table, _SAME_ORDER if positions is None else positions, writers
