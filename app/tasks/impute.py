"""POST /v1/impute and POST /v1/models."""

from dataclasses import replace
from typing import Any

from app.core import imputation
from app.core.errors import invalid_field
from app.core.method import Method, Parameters
from app.core.quality import ColumnQuality, Quality
from app.core.registry import METHODS
from app.core.runtime import Runtime
from app.schemas.impute import ExtraOptions, ImputeOptions
from app.schemas.methods import parameters_of
from app.tables.schema import Column, Schema
from app.tables.table import Table
from app.tasks.completion import decode, extras_of
from app.tasks.messages import TaskInput, TaskOutput
from app.tasks.models import check_model_size, save_model
from app.tasks.reading import chosen_mode, prepare
from app.tasks.reply import Writers, choose_writers, reply
from app.tasks.request import receive


def impute(task: TaskInput, runtime: Runtime) -> TaskOutput:
    options, parameters, table, writers = _read(task)
    method, schema = METHODS[parameters.name], table.schema
    shape = len(table.values), len(schema.groups)
    width, level_count = max(len(schema.columns), shape[1]), method.level_count(parameters)
    extras = extras_of(options, shape[0], width, level_count, task.limits.max_cells, options.level_rows)
    if task.keep_as:
        check_model_size(method.model_bytes(*shape, parameters), task.limits)

    runtime.progress(0.05)
    problem = imputation.Problem(schema.encode(table.values), method, parameters, schema.groups, extras)
    result = imputation.impute(problem, runtime.between(0.05, 0.95))

    report = _report(result, schema)
    model = None
    if task.keep_as:
        model, summary = save_model(result.imputer, table, report, task.keep_as, task.limits)
        report["model"] = summary
    completion = decode(result.filled, schema, table)
    # The reply to a large table needs the memory that these hold.
    del result, problem
    return replace(reply(task, options, writers, table, completion, report), model=model)


def check_levels(method: Method[Any], parameters: Parameters, options: ExtraOptions) -> None:
    if "levels" in options.include and not method.level_count(parameters):
        detail = f"`{method.name}` has no levels. Use `pyramid`, or leave `levels` out of `include`."
        raise invalid_field("include", detail, "no_levels")


def _read(task: TaskInput) -> tuple[ImputeOptions, Parameters, Table, Writers]:
    """On its own, so that the grid's cells are freed before the fit."""
    received = receive(task, ImputeOptions)
    options = received.options
    parameters = parameters_of(options.method)
    method = METHODS[parameters.name]
    check_levels(method, parameters, options)
    mode = chosen_mode(parameters, options.standardize)
    table, mode = prepare(received.grid, options, mode, task.limits.max_cells, method.keeps_sign)
    if mode != parameters.standardize:
        parameters = parameters.model_copy(update={"standardize": mode})
    return options, parameters, table, choose_writers(task, received.origin, received.grid, table, options)


def _report(result: imputation.Imputation, schema: Schema) -> dict[str, Any]:
    report = result.report
    return {
        "method": report.parameters.model_dump(mode="json"),
        "standardize": report.parameters.standardize,
        "stopping_scale": report.stopping_scale,
        "error_curve": report.error_curve,
        "converged": report.converged,
        "details": dict(report.details),
        "quality": _quality(result.quality, schema) if result.quality else None,
    }


def _quality(quality: Quality, schema: Schema) -> dict[str, Any]:
    used = [schema.columns[index] for index in schema.used.tolist()]
    return {
        "rmse": quality.rmse,
        "mean_rmse": quality.mean_rmse,
        "hidden_cells": quality.hidden_cells,
        "uncertain": quality.uncertain,
        "columns": [_column_quality(measured, used[measured.group]) for measured in quality.columns],
    }


def _column_quality(measured: ColumnQuality, column: Column) -> dict[str, Any]:
    errors = {"rmse": measured.rmse, "mean_rmse": measured.mean_rmse}
    if column.type == "category":
        # The core scores a lone label as a constant number, which is never wrong.
        rates = {"error_rate": measured.error_rate or 0.0, "mode_error_rate": measured.mode_error_rate or 0.0}
        errors = {"rmse": None, "mean_rmse": None, **rates}
    return {"name": column.name, **errors, "hidden_cells": measured.hidden_cells}
