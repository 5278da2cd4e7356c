"""Cells that stand for a missing value."""

import math
import re
from collections.abc import Iterable

import numpy as np

from app.core.arrays import Floats, Mask
from app.core.errors import InvalidInputError, Remedy
from app.tables.grid import Grid, shown
from app.tables.options import Marker
from app.tables.schema import Schema, plain_number

STANDARD = frozenset({"na", "n/a", "#n/a", "nan", "-nan", "null", "?", "."})
LIKE_A_MARKER = re.compile(
    r"\s*(\W{1,3}|#[a-z/0]{1,6}[!?]|n\W?[abd]\W?|none|nil|missing|unknown|void|x|tbd|bdl)\s*", re.IGNORECASE
)
"""Other usual spellings of a gap, which only the caller can confirm."""
_CODE = re.compile(r"-?9{2,}(\.9+)?|-?9{2,}[78]|-[1-9]00+|-(77+|88+|98|9|1)")
_MOST_CODES = 5


def is_standard(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in STANDARD


def marker_numbers(markers: Iterable[Marker]) -> list[float]:
    """A marker given as text counts as a number too, if it spells one."""
    numbers = []
    for marker in markers:
        try:
            numbers.append(float(marker))
        except ValueError:
            continue
    return numbers


def without_markers(numbers: Floats, schema: Schema) -> Floats:
    if not schema.missing_values and not schema.with_markers:
        return numbers
    marked = np.isin(numbers, marker_numbers(schema.missing_values or ()))
    for index in schema.with_markers:
        marked[:, index] = np.isin(numbers[:, index], marker_numbers(schema.markers_of(index)))
    return np.where(marked, np.nan, numbers)


def refuse_codes(grid: Grid, values: Floats, schema: Schema) -> None:
    """A round code far outside its column may be a marker or a value, and only the caller knows which."""
    if _settles(schema.missing_values):
        return
    asked = schema.numeric & [not _settles(column.missing_values) for column in schema.columns]
    extremes = np.stack([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])
    candidates = [value for value in np.unique(extremes[:, asked]).tolist() if _is_code(value)]
    found: dict[float, int] = {}
    for index in np.flatnonzero(asked & np.isin(extremes, candidates).any(axis=0)).tolist():
        for code in far_codes(values[:, index]):
            found.setdefault(code, index)
    if not found:
        return
    codes = [plain_number(code) for code in sorted(found)[:_MOST_CODES]]
    listed = ", ".join(map(str, codes))
    index = found[codes[0]]
    marked: Mask = np.isin(values[:, index], codes)
    raise InvalidInputError(
        "ambiguous_marker",
        f"{listed} lies far outside the rest of column {shown(schema.names[index])}, and may stand for a "
        f"missing value. Send `missing_values: [{listed}]` to fill such cells, or `missing_values: []` to "
        "keep them as values.",
        grid.places(marked, "This may be a marker", index),
        [
            Remedy(
                f"Treat {listed} as missing", {"missing_values": [*(schema.missing_values or ()), *codes]}
            ),
            Remedy(f"Keep {listed} as a value", {"missing_values": _keeping(schema.missing_values)}),
        ],
    )


def _keeping(markers: tuple[Marker, ...] | None) -> list[Marker]:
    """Markers that settle the question and add nothing: "NaN" is missing anyway."""
    return [*markers, "NaN"] if markers else []


def _settles(markers: tuple[Marker, ...] | None) -> bool:
    """Naming a word as a marker says nothing about codes; naming a number, or nothing, does."""
    return markers is not None and (not markers or bool(marker_numbers(markers)))


def _is_code(value: float) -> bool:
    return math.isfinite(value) and _CODE.fullmatch(str(plain_number(value))) is not None


def far_codes(column: Floats) -> list[float]:
    distinct = np.unique(column[~np.isnan(column)]).tolist()
    # Several codes may stand at each end, such as -999 and -998.
    low, high = 0, len(distinct)
    while low < high and distinct[low] < 0 and _is_code(distinct[low]):
        low += 1
    while low < high and distinct[high - 1] > 0 and _is_code(distinct[high - 1]):
        high -= 1
    if low == high:
        return []
    least, greatest = distinct[low], distinct[high - 1]
    width = greatest - least
    far = [code for code in distinct[:low] if least - code > width or (least >= 0 and code <= -99)]
    far += [code for code in distinct[high:] if code - greatest > width]
    # Short codes are everyday values too, so they need more to stand out from.
    return [code for code in far if abs(code) >= 100 or (high - low >= 3 and least >= 0)]
