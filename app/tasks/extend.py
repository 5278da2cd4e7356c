"""POST /v1/models/{id}/impute."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.core.errors import InvalidInputError, Remedy
from app.core.notices import Notice
from app.core.registry import METHODS
from app.core.runtime import Runtime
from app.schemas.models import ExtendOptions
from app.tables.grid import check_cells
from app.tables.markers import refuse_codes
from app.tables.schema import Column, Schema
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
    try:
        options, schema, table, order, writers = _read(model, task)
    except InvalidInputError as error:
        raise _with_remedies_for_new_rows(error) from None
    method = METHODS[model.parameters.name]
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


def _read(model: StoredModel, task: TaskInput) -> tuple[ExtendOptions, Schema, Table, Any, Writers]:
    """The schema has all the model's columns, and the fourth part picks the table's from them."""
    schema = model.schema
    received = receive(task, ExtendOptions, schema.names)
    grid, options = received.grid, received.options
    if options.unknown_columns == "keep" and schema.named and grid.names:
        schema = _with_unknown_columns(schema, grid.names)
    whole = schema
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
    if left := tuple(index for index in schema.passing if None in grid.cells(index)):
        message = "These columns pass through in this model, so their gaps stay."
        table = replace(table, notices=(*table.notices, Notice("passed_through", message, columns=left)))
    writers = choose_writers(task, received.origin, grid, table, options)
    return options, whole, table, _SAME_ORDER if positions is None else positions, writers


def _with_unknown_columns(schema: Schema, names: Sequence[str]) -> Schema:
    known = set(schema.names)
    added = [Column(name, "passthrough") for name in names if name not in known]
    return replace(schema, columns=(*schema.columns, *added)) if added else schema


def _with_remedies_for_new_rows(error: InvalidInputError) -> InvalidInputError:
    """A stored model's column types are settled."""
    remedies = [remedy for remedy in error.remedies if "column_options" not in remedy.options]
    if error.code == "unknown_column":
        remedies.append(Remedy("Let unknown columns pass through", {"unknown_columns": "keep"}))
    return InvalidInputError(error.code, error.detail, error.places, remedies)
