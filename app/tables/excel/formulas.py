"""Columns that a sheet computes from its other columns.

A formula takes a gap for 0. As a predictor it would be exact at the known cells, and wrong at the gaps.
"""

from collections.abc import Iterator

import numpy as np
from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.utils.cell import range_boundaries

from app.core.arrays import Indices, Mask
from app.tables.excel.worksheet import Worksheet
from app.tables.grid import Grid
from app.tables.layout import Layout

_FORMULAS_READ = 3
_LONGEST_FORMULA = 1000
_ALL, _NONE = slice(None), slice(0)


def formula_cells(blocks: Indices, layout: Layout) -> Mask:
    """`Worksheet.formulas` as a mask over the table."""
    left, top, right, bottom = blocks.T
    rows, columns = (
        np.searchsorted(layout.rows, [top, bottom + 1]),
        np.searchsorted(layout.columns, [left, right + 1]),
    )
    # Summing from the corners takes one pass, however many blocks overlap.
    corners = np.zeros((len(layout.rows) + 1, len(layout.columns) + 1), np.int32)
    np.add.at(
        corners, (rows[[0, 0, 1, 1]], columns[[0, 1, 0, 1]]), np.array([[1], [-1], [-1], [1]], np.int32)
    )
    return corners.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)[:-1, :-1] > 0


def derived_columns(sheet: Worksheet, name: str, formulas: Mask, grid: Grid, layout: Layout) -> list[int]:
    """All but those that look something up elsewhere by columns without a gap, which adds knowledge."""
    computed = 2 * formulas.sum(axis=0) > len(formulas)
    if not computed.any():
        return []
    has_gaps = np.isnan(grid.numbers).sum(axis=0) > 0
    for index in grid.worded:
        has_gaps[index] = None in grid.cells(index)
    is_unsound, columns = has_gaps | computed, np.array(layout.columns)
    derived = []
    for index in np.flatnonzero(computed).tolist():
        rows = np.flatnonzero(formulas[:, index])[:_FORMULAS_READ]
        # A formula that was dragged over many cells has its text in only one of them.
        texts = [text for row in rows if (text := sheet.formula(layout.rows[row], layout.columns[index]))]
        read = np.full(len(columns), not texts)
        looks_up = False
        for span in (span for text in texts for span in _spans(text, name, columns)):
            read[span] = True
            looks_up |= not len(columns[span])
        read[index] = False
        if read.any() and (not looks_up or is_unsound[read].any()):
            derived.append(index)
        else:
            is_unsound[index] = has_gaps[index]
    return derived


def _spans(formula: str, sheet: str, columns: Indices) -> Iterator[slice]:
    """The table's columns in each range of a formula; all of them where that cannot be told."""
    try:
        tokens = Tokenizer(f"={formula[:_LONGEST_FORMULA]}").items
    except (TokenizerError, IndexError):
        yield _ALL
        return
    for reference in (token.value for token in tokens if token.subtype == Token.RANGE):
        place, _, cells = reference.rpartition("!")
        if place and place.strip("'").replace("''", "'").casefold() != sheet.casefold():
            yield _NONE
            continue
        try:
            left, _, right, _ = range_boundaries(cells)
        except ValueError:
            yield _ALL
        else:
            yield slice(*np.searchsorted(columns, [left - 1, right])) if left and right else _ALL
