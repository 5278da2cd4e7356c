"""Columns that a sheet computes from its other columns.

A formula takes a gap for 0. As a predictor it would be exact at the known cells, and wrong at the gaps.
"""

import re

import numpy as np
from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.utils.cell import get_column_letter

from app.core.arrays import Mask
from app.tables.excel.worksheet import Worksheet
from app.tables.layout import Layout

_FORMULAS_READ = 3
_LONGEST_FORMULA = 1000


def derived_columns(sheet: Worksheet, formulas: Mask, layout: Layout) -> list[int]:
    """`formulas` marks the table's cells that have one."""
    derived = []
    for index in np.flatnonzero(2 * formulas.sum(axis=0) > len(formulas)).tolist():
        column, rows = layout.columns[index], np.flatnonzero(formulas[:, index])[:_FORMULAS_READ]
        # A formula that was dragged over many cells has its text in only one of them.
        texts = [text for row in rows if (text := sheet.formula(layout.rows[row], column))]
        if not texts or any(_reads_another_column(text, column) for text in texts):
            derived.append(index)
    return derived


def _reads_another_column(formula: str, column: int) -> bool:
    own = re.compile(rf"(\$?{get_column_letter(column + 1)}\$?\d+:?)+")
    try:
        tokens = Tokenizer(f"={formula[:_LONGEST_FORMULA]}").items
    except (TokenizerError, IndexError):
        return True
    ranges = (token.value for token in tokens if token.subtype == Token.RANGE)
    return any("!" not in cells and not own.fullmatch(cells) for cells in ranges)
