"""POST /v1/evaluate."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from app.core import evaluation
from app.core.arrays import Mask
from app.core.runtime import Runtime
from app.schemas.evaluate import EvaluateOptions
from app.schemas.methods import parameters_of
from app.tables.table import Table
from app.tasks.completion import describe_notices
from app.tasks.messages import TaskInput, TaskOutput
from app.tasks.reading import prepare
from app.tasks.reply import Rows, as_rows, json_object
from app.tasks.request import receive


def evaluate(task: TaskInput, runtime: Runtime) -> TaskOutput:
    received = receive(task, EvaluateOptions)
    options = received.options
    table, mode = prepare(received.grid, options, options.standardize, task.limits.max_cells)
    rows = as_rows(received.origin, received.grid, table) if "masked" in options.include else None
    del received
    schema = table.schema
    comparison = evaluation.Comparison(
        schema.encode(table.values),
        tuple(map(parameters_of, options.methods)),
        groups=schema.groups,
        fraction=options.fraction,
        repeats=options.repeats,
        mechanism=options.mechanism,
        seed=options.seed,
        standardize=mode,
    )
    found = evaluation.evaluate(comparison, runtime)
    fields = {
        "results": [
            {
                "method": score.parameters.model_dump(mode="json"),
                "rmse": score.rmse,
                "rmse_sd": score.rmse_sd,
                "seconds": score.seconds,
                "baseline": score.baseline,
            }
            for score in found.results
        ],
        "skipped": [
            {"method": skipped.parameters.model_dump(mode="json"), "reason": skipped.reason}
            for skipped in found.skipped
        ],
        "mean_rmse": found.mean_rmse,
        "hidden_cells": found.hidden_cells,
        "columns": schema.names,
        "notices": describe_notices(table.notices, schema.names),
    }
    tables = {"masked": _masked(rows, table, found.hidden)} if rows else {}
    return TaskOutput(
        json_object(tables, fields), notice_codes=tuple(notice.code for notice in table.notices)
    )


def _masked(rows: Rows, table: Table, hidden: Mask) -> Iterable[bytes]:
    gaps = table.gaps.copy()
    gaps[:, table.schema.used[table.schema.groups]] |= hidden
    return rows.write(replace(table, gaps=gaps), np.where(gaps, np.nan, table.values))
