"""A file's table as JSON rows."""

from collections.abc import Sequence

import numpy as np

from app.tables.grid import Cell, Grid
from app.tables.json_rows import CellRows
from app.tables.kinds import has_leading_zeros
from app.tables.schema import LARGEST_WHOLE, UNSEEN
from app.tables.table import Table


def json_rows(grid: Grid, table: Table) -> CellRows:
    if table.schema.all_numeric and not table.schema.integers:
        return CellRows(table.values.tolist(), None)
    columns = [_column(grid, table, index) for index in range(len(table.schema.columns))]
    return CellRows(list(map(list, zip(*columns, strict=True))), None)


def _column(grid: Grid, table: Table, index: int) -> Sequence[Cell]:
    values, kind = table.values[:, index], table.schema.columns[index].type
    if kind == "passthrough":
        as_sent = grid.cells(index)
        # As numbers, `007` and very long ids would be other ids.
        mangled = (np.abs(values) >= LARGEST_WHOLE).any() or has_leading_zeros(as_sent)
        return as_sent if index in grid.worded or mangled else table.cells(index, grid.numbers[:, index])
    cells = table.cells(index, values)
    if kind == "category" and (unseen := np.flatnonzero(values == UNSEEN).tolist()):
        as_sent = grid.cells(index)
        for row in unseen:
            cells[row] = as_sent[row]
    return cells
