"""POST /v1/inspect."""

from collections import Counter
from typing import Any

import numpy as np
import orjson

from app.core.arrays import Mask
from app.core.errors import InvalidInputError
from app.core.notices import Notice
from app.core.runtime import Runtime
from app.schemas.inspect import InspectOptions
from app.tables.grid import Grid
from app.tables.json_rows import encode
from app.tables.markers import marker_numbers, refuse_codes
from app.tables.options import Marker
from app.tables.schema import label_key, plain_number
from app.tables.table import Table
from app.tasks.completion import describe_notices
from app.tasks.messages import TaskInput, TaskOutput
from app.tasks.reading import type_table
from app.tasks.reply import Rows, as_rows, json_object
from app.tasks.request import receive

_PATTERNS = 10
_LISTED = 100


def inspect(task: TaskInput, _runtime: Runtime) -> TaskOutput:
    received = receive(task, InspectOptions)
    grid, origin = received.grid, received.origin
    table = type_table(grid, received.options)
    gaps = np.isnan(table.values)
    for index, column in enumerate(table.schema.columns):
        if column.type == "passthrough":
            gaps[:, index] = False
    fields = {
        "shape": table.values.shape,
        "gaps": np.count_nonzero(gaps),
        "read": {"format": "json"} if isinstance(origin, Rows) else origin.reading,
        "columns": orjson.Fragment(encode(_columns(grid, table, gaps))),
        "patterns": _patterns(table, gaps),
        "notices": describe_notices([*table.notices, *_refusals(grid, table)], table.schema.names),
    }
    wants_data = "data" in received.options.include
    tables = {"data": as_rows(origin, grid, table).write(table, table.values)} if wants_data else {}
    return TaskOutput(json_object(tables, fields))


def _refusals(grid: Grid, table: Table) -> list[Notice]:
    """What a fill would refuse is only a notice here, so that the caller can look before choosing."""
    try:
        if grid.is_file:
            refuse_codes(grid, table.values, table.schema)
    except InvalidInputError as error:
        return [Notice(error.code, error.detail, remedies=error.remedies)]
    return []


def _columns(grid: Grid, table: Table, gaps: Mask) -> list[dict[str, Any]]:
    numbers = np.where(table.schema.numeric, table.values, np.nan)
    least, greatest = np.fmin.reduce(numbers, axis=0).tolist(), np.fmax.reduce(numbers, axis=0).tolist()
    counts = gaps.sum(axis=0).tolist()
    return [
        {
            "name": column.name,
            "type": column.type,
            "reason": column.reason,
            "gaps": counts[index],
            "markers": _markers_found(grid, table, index) if counts[index] else [],
            "min": least[index],
            "max": greatest[index],
            "decimals": 0 if column.type == "integer" else column.decimals,
            "labels": column.labels[:_LISTED],
        }
        for index, column in enumerate(table.schema.columns)
    ]


def _markers_found(grid: Grid, table: Table, index: int) -> list[Marker]:
    schema = table.schema
    found: list[Marker] = [
        marker
        for marker in sorted(grid.markers.get(index, ()))
        if schema.columns[index].is_numeric or marker in schema.text_markers
    ]
    declared = schema.markers_of(index)
    found += [plain_number(number) for number in marker_numbers(declared) if number in grid.numbers[:, index]]
    if declared and index in grid.worded:
        keys = {label_key(cell) for cell in set(grid.cells(index)) if cell is not None}
        found += [word for word in declared if not marker_numbers([word]) and label_key(word) in keys]
    return list(dict.fromkeys(found))


def _patterns(table: Table, gaps: Mask) -> list[dict[str, Any]]:
    packed = np.packbits(gaps, axis=1)
    counts = Counter(np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist())
    patterns = []
    for pattern, rows in counts.most_common(_PATTERNS):
        lacking = np.flatnonzero(np.unpackbits(np.frombuffer(pattern, np.uint8))).tolist()
        names = [table.schema.names[index] for index in lacking[:_LISTED]]
        patterns.append({"columns": names, "column_count": len(lacking), "rows": rows})
    return patterns
