"""JSON rows of any kind: arrays or records, with numbers, strings and booleans."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from app.core.arrays import Floats
from app.core.errors import MAX_PLACES, InvalidInputError, Place, invalid_field
from app.tables.grid import Cell, Grid, check_cells, no_rows, shown
from app.tables.table import Table

_NUMBERS = {int, float, type(None)}
_NESTED = {list, dict}


@dataclass(frozen=True)
class CellRows:
    rows: list[list[Any]]
    keys: Sequence[str] | None
    """For records."""

    def write(self, table: Table, completed: Floats) -> Iterator[bytes]:
        # Every gap is written each time, so the rows can serve for one draw after another.
        _put(self.rows, table, completed, slice(None))
        if self.keys is None:
            yield encode(self.rows)
        else:
            yield encode([dict(zip(self.keys, row, strict=True)) for row in self.rows])


def encode(value: object) -> bytes:
    """Unlike orjson, this keeps whole numbers of any length."""
    return to_json(value, inf_nan_mode="null")


def put_fills(text: bytes, table: Table, completed: Floats, rows: slice) -> bytes:
    """`text` holds these `rows` as arrays."""
    cells = from_json(text)
    _put(cells, table, completed, rows)
    return encode(cells)


def read_rows(
    data: object, names: Sequence[str] | None, max_cells: int, from_model: bool = False
) -> tuple[Grid, CellRows]:
    """Records may hold only the keys in `names`, if there are any."""
    if not isinstance(data, list):
        detail = "`data` must be an array of rows, each an array or an object."
        raise invalid_field("data", detail)
    forms = set(map(type, data))
    if forms == {dict}:
        names = _keys(data, names, from_model)
        check_cells(len(data) * len(names), max_cells)
        rows = [list(map(record.get, names)) for record in data]
    else:
        names, rows = None, data
        _check_arrays(data, forms)
        check_cells(len(data) * len(data[0]), max_cells)
    if not rows[0]:
        raise no_rows()
    return _grid(rows, names), CellRows(rows, names)


def record_keys(data: object) -> list[str]:
    """In order of first appearance."""
    records = filter(dict.__instancecheck__, data) if isinstance(data, list) else ()
    return list(dict.fromkeys(chain.from_iterable(records)))


def _put(cells: list[list[Any]], table: Table, completed: Floats, rows: slice) -> None:
    for row, column, cell in zip(*table.fills(completed, rows), strict=True):
        cells[row][column] = cell


def _keys(records: list[dict[str, Any]], names: Sequence[str] | None, from_model: bool) -> Sequence[str]:
    keys = record_keys(records)
    if names is None:
        return keys
    if unknown := set(keys).difference(names):
        wrong = ((row, key) for row, record in enumerate(records) for key in record if key in unknown)
        found = [place for place, _ in zip(wrong, range(MAX_PLACES), strict=False)]
        source = "the model's columns" if from_model else "`columns`"
        raise InvalidInputError(
            "unknown_column",
            f"The key {shown(found[0][1])} is not among {source}. Correct it, or leave it out.",
            [Place(f"The key {shown(key)} is unknown.", row, field=key[:60]) for row, key in found],
        )
    return names


def _check_arrays(rows: list[Any], forms: set[type]) -> None:
    if not rows:
        raise no_rows()
    if forms != {list}:
        form = dict if isinstance(rows[0], dict) else list
        wrong = [at for at, row in enumerate(rows) if not isinstance(row, form)]
        message = f"This row is not an {'object' if form is dict else 'array'}."
        raise InvalidInputError(
            "invalid_row",
            f"The rows of `data` must be all arrays or all objects, and row {wrong[0]} differs.",
            [Place(message, at) for at in wrong[:MAX_PLACES]],
        )
    if len(set(map(len, rows))) > 1:
        wrong = [at for at, row in enumerate(rows) if len(row) != len(rows[0])]
        raise InvalidInputError(
            "ragged_rows",
            f"Row {wrong[0]} has {len(rows[wrong[0]])} cells, and row 0 has {len(rows[0])}. "
            "Give every row the same length, with null for a missing cell.",
            [Place(f"This row has {len(rows[at])} cells.", at) for at in wrong[:MAX_PLACES]],
        )


def _grid(rows: list[list[Any]], names: Sequence[str] | None) -> Grid:
    if set(map(type, chain.from_iterable(rows))) <= _NUMBERS:
        return Grid(names, _to_floats(rows), lambda index: [row[index] for row in rows])
    columns: list[Sequence[Cell]] = list(zip(*rows, strict=True))
    numeric = columns.copy()
    worded, nested = [], {}
    for index, cells in enumerate(columns):
        types = set(map(type, cells))
        if types <= _NUMBERS:
            continue
        worded.append(index)
        if types & _NESTED:
            nested[index] = next(at for at, cell in enumerate(cells) if type(cell) in _NESTED)
            columns[index] = [None if type(cell) in _NESTED else cell for cell in cells]
        numeric[index] = [cell if type(cell) in _NUMBERS else None for cell in cells]
    return Grid(names, _to_floats(numeric).T.copy(), columns.__getitem__, worded, nested=nested)


def _to_floats(rows: Sequence[Sequence[Any]]) -> Floats:
    try:
        return np.array(rows, dtype=np.float64)
    except OverflowError:
        # A whole number beyond any double is refused with its place, as infinity is.
        limit = sys.float_info.max
        return _to_floats(
            [[math.inf if cell and abs(cell) > limit else cell for cell in row] for row in rows]
        )
