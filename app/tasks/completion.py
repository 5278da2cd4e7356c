"""What a caller asks of the core besides the fill, and the core's answer in the table's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.core.arrays import Floats
from app.core.errors import invalid_field
from app.core.imputer import Extras, Filled
from app.core.notices import LISTED, Notice
from app.schemas.impute import ExtraOptions
from app.tables.grid import check_cells
from app.tables.schema import Schema
from app.tables.table import Table


@dataclass(frozen=True)
class Completion:
    """What `Filled` holds, as values of the table."""

    values: Floats
    notices: Sequence[dict[str, Any]]
    levels: Floats | None = None
    intervals: Floats | None = None
    draws: Floats | None = None


def extras_of(
    options: ExtraOptions,
    rows: int,
    width: int,
    level_count: int,
    max_cells: int,
    level_rows: Sequence[int] | None = None,
) -> Extras:
    levels, intervals = "levels" in options.include, "intervals" in options.include
    if level_rows is not None and not (levels and max(level_rows) < rows):
        detail = f'`level_rows` takes positions below {rows:,}, and needs `include: ["levels"]`.'
        raise invalid_field("level_rows", detail)
    height = rows * (1 + options.draws + 2 * intervals) + levels * level_count * len(
        level_rows or range(rows)
    )
    check_cells(height * width, max_cells, "With its levels, intervals and draws, the reply has")
    chosen = None if level_rows is None else np.array(level_rows)
    return Extras(levels, options.coverage if intervals else None, options.draws, options.seed, chosen)


def decode(filled: Filled, schema: Schema, table: Table, order: Any = slice(None)) -> Completion:
    """`order` picks the table's columns from those of the `schema` that the matrix was encoded by."""
    estimates = schema.decode(filled.values)
    levels = intervals = draws = None
    if filled.levels is not None:
        levels = schema.decode(filled.levels)[..., order]
    if filled.intervals is not None:
        bounds = schema.decode_intervals(filled.intervals, estimates)[..., order]
        intervals = np.where(table.gaps, bounds, np.nan)
    if filled.draws is not None:
        draws = table.complete(schema.decode(filled.draws)[..., order])
    notices = describe_notices(table.notices, table.schema.names) + matrix_notices(filled.notices, schema)
    return Completion(table.complete(estimates[:, order]), notices, levels, intervals, draws)


def matrix_notices(notices: Sequence[Notice], schema: Schema) -> list[dict[str, Any]]:
    """The core counts only the columns that take part."""
    renumbered = [replace(each, columns=tuple(schema.used[list(each.columns)].tolist())) for each in notices]
    return describe_notices(renumbered, schema.names)


def describe_notices(notices: Sequence[Notice], names: Sequence[str]) -> list[dict[str, Any]]:
    described = []
    for notice in notices:
        fields: dict[str, Any] = {"code": notice.code, "message": notice.message}
        if notice.rows:
            fields.update(rows=notice.rows[:LISTED], row_count=len(notice.rows))
        if notice.columns:
            fields.update(
                columns=[names[at] for at in notice.columns[:LISTED]], column_count=len(notice.columns)
            )
        if notice.remedies:
            fields["remedies"] = list(map(vars, notice.remedies))
        described.append(fields)
    return described
