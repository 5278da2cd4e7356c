"""A file's table as JSON rows."""

import numpy as np

from app.tables.grid import Grid
from app.tables.json_rows import CellRows
from app.tables.schema import LARGEST_WHOLE, UNSEEN
from app.tables.table import Table


def json_rows(grid: Grid, table: Table) -> CellRows:
    schema, values = table.schema, table.values
    cells = schema.cells(values, np.arange(values.shape[1]))
    for index in np.flatnonzero(~schema.numeric).tolist():
        if schema.columns[index].type == "category":
            if (unseen := values[:, index] == UNSEEN).any():
                cells[unseen, index] = np.array(grid.cells(index), dtype=object)[unseen]
        # As numbers, `007` and very long ids would be other ids.
        elif index in grid.worded or index in grid.padded or (abs(values[:, index]) >= LARGEST_WHOLE).any():
            cells[:, index] = grid.cells(index)
        else:
            cells[:, index] = schema.cells(grid.numbers[:, index], index)
    return CellRows(cells.tolist(), None)
