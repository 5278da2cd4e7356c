"""The cells of a column that are not numbers: labels, markers and mistakes."""

from collections import Counter
from itertools import compress
from typing import Any

import numpy as np

from app.core.arrays import Floats
from app.core.errors import InvalidInputError, Remedy
from app.tables.grid import Cell, Grid, Label, shown
from app.tables.markers import LIKE_A_MARKER, is_standard
from app.tables.schema import UNSEEN, Schema, label_key

_OFFERED_WORDS = 5
_BOOLEANS = {"false": "0", "true": "1"}


def gap_keys(schema: Schema, index: int) -> set[str]:
    """The `label_key`s that stand for a gap in a column of text."""
    return {*map(label_key, schema.markers_of(index)), *schema.text_markers}


def stray_words(grid: Grid, schema: Schema, index: int) -> Counter[Label]:
    """What keeps a column from being numbers."""
    words: Counter[Any] = Counter(compress(grid.cells(index), np.isnan(grid.numbers[:, index]).tolist()))
    # A float that is no number is NaN.
    for gap in [None, *grid.markers.get(index, ()), *(word for word in words if type(word) is float)]:
        del words[gap]
    if declared := set(map(label_key, schema.markers_of(index))):
        for word in [word for word in words if label_key(word) in declared]:
            del words[word]
    return words


def refuse_stray_words(grid: Grid, schema: Schema, index: int) -> None:
    words = stray_words(grid, schema, index)
    if not words:
        return
    wrong = np.isnan(grid.numbers[:, index]) & [cell in words for cell in grid.cells(index)]
    name = schema.names[index]
    remedies = [
        Remedy(label, {"column_options": {name: {"type": kind}}})
        for label, kind in (("Leave the column as it is", "passthrough"), ("Read it as labels", "category"))
        if len(name) < 200
    ]
    # Only the usual spellings of a gap are quoted, so that no data is echoed.
    offered = [
        word for word in words if isinstance(word, str) and len(word) < 20 and LIKE_A_MARKER.fullmatch(word)
    ]
    if len(offered) == len(words) <= _OFFERED_WORDS:
        label = f"Treat {', '.join(map(shown, offered))} as missing"
        remedies.insert(0, Remedy(label, {"missing_values": [*(schema.missing_values or ()), *offered]}))
    advice = " If that row holds units, remove it." if grid.is_file and not wrong[1:].any() else ""
    if any(isinstance(word, str) and word.lstrip()[:1] in ("<", ">") for word in words):
        advice += " A value past a detection limit is no ordinary gap, and its fill would ignore the limit."
    raise InvalidInputError(
        "not_a_number",
        f"Column {shown(name)} holds numbers, but {grid.locate(int(wrong.argmax()))} has something else "
        f"({words.total():,} in all). Correct such cells, name them in `missing_values`, or fit with "
        f"another `type` for the column in `column_options`.{advice}",
        grid.places(wrong, "This is not a number", index),
        remedies,
    )


def label_codes(grid: Grid, schema: Schema, index: int) -> tuple[Floats, dict[int, Cell]]:
    """Each cell's position among its column's labels, and how this table spells each label."""
    known = schema.label_codes[index]
    if known.keys() <= _BOOLEANS.keys():
        known = known | {_BOOLEANS[key]: code for key, code in known.items()}
    gaps = gap_keys(schema, index)
    of_numbers = not any(isinstance(label, str) for label in schema.columns[index].labels)
    cells = grid.cells(index)
    codes: dict[Cell, float] = {}
    spellings: dict[int, Cell] = {}
    numbers = dict(zip(cells, grid.numbers[:, index].tolist(), strict=True)) if of_numbers else {}
    for cell in dict.fromkeys(cells):
        number = numbers.get(cell, np.nan)
        codes[cell] = np.nan
        if cell is None or cell != cell:
            continue
        key = label_key(number if number == number else cell)
        # A spreadsheet drops the zero of code 05, and so does a JSON number.
        if key not in known and key not in gaps and key.isdigit():
            key = key.zfill(len(next(iter(known), "")))
        if key in known:
            codes[cell] = known[key]
            spellings.setdefault(known[key], cell)
        elif key not in gaps and not (of_numbers and grid.is_file and is_standard(cell)):
            codes[cell] = UNSEEN
    return np.fromiter(map(codes.__getitem__, cells), np.float64, len(cells)), spellings
