"""The scale on which the focused kernels compare cells: half rank, half value."""

import numpy as np

from app.core.arrays import Singles
from app.core.compiled import helper, kernel
from app.core.pyramid.lanes import LANES, below, load, total


def quantile_knots(rows: Singles) -> Singles:
    """(columns, LANES) Evenly spaced order statistics of each column's known cells."""
    ordered = np.sort(rows.T, axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
    places = (last * np.linspace(0, 1, LANES)).round().astype(np.intp)
    return np.ascontiguousarray(np.nan_to_num(np.take_along_axis(ordered, places, axis=1)))


@helper
def rank(knots: Singles, column: int, value: float) -> tuple[float, float]:
    """A value on the ranked scale, and how surprising it is that another row has just the same."""
    under = int(total(below(load(knots, (column, 0)), value)))
    equal = LANES - under - int(total(below(value, load(knots, (column, 0)))))
    place = under + (equal - 1) / 2
    if equal == 0 and 0 < under < LANES:
        low, high = knots[column, under - 1], knots[column, under]
        place = under - 1 + (value - low) / (high - low)
    # Ranks of unit variance, halved like the value.
    return 1.73 * place / LANES + value / 2, _SURPRISE[min(max(equal, 0), LANES)]


_SURPRISE = -np.log(np.maximum(np.arange(LANES + 1) - 0.5, 0.5) / LANES) / 4


@kernel
def rank_blocks(knots: Singles, values: Singles) -> Singles:
    ranked = np.empty_like(values)
    for leaf in range(len(values)):
        for column in range(values.shape[1]):
            for lane in range(LANES):
                ranked[leaf, column, lane] = rank(knots, column, values[leaf, column, lane])[0]
    return ranked
