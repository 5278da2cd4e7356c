"""Hiding an exact share of the known cells, by one of the three ways in which data go missing."""

from typing import Literal

import numpy as np

from app.core.arrays import Floats, Indices, Mask
from app.core.errors import invalid_field
from app.core.groups import group_starts

Mechanism = Literal["mcar", "mar", "mnar"]

# The log-odds of hiding a cell, from the lowest value of its cause to the highest.
ODDS_SPAN = 5.0
# Under `mar`, one column in this many causes the gaps of the others, and so must stay whole.
COLUMNS_FOR_EACH_CAUSE = 4


def hide(
    matrix: Floats, groups: Indices, fraction: float, mechanism: Mechanism, random: np.random.Generator
) -> Mask:
    """Each column keeps a known cell, and a category's indicators hide together."""
    table = _one_column_each(matrix, groups)
    known = ~np.isnan(table)
    eligible = known.copy()
    eligible[np.where(known, random.random(known.shape), -1).argmax(axis=0), np.arange(known.shape[1])] = (
        False
    )
    # Adding logistic noise to the log-odds and taking the largest is a logistic model with an exact count.
    urge = random.logistic(size=table.shape)
    if mechanism == "mnar":
        urge += ODDS_SPAN * _quantiles(table)
    elif mechanism == "mar" and known.any():
        present = random.permutation(np.flatnonzero(known.any(axis=0)))
        causes = present[: max(len(present) // COLUMNS_FOR_EACH_CAUSE, 1)]
        urge += ODDS_SPAN * _quantiles(table[:, causes])[:, random.integers(len(causes), size=table.shape[1])]
        eligible[:, causes] = False
    count, cells = round(fraction * np.count_nonzero(known)), np.flatnonzero(eligible)
    if not 1 <= count <= len(cells):
        spared = ", and `mar` spares the columns that cause the gaps" if mechanism == "mar" else ""
        detail = (
            f"`fraction` comes to {count:,} of the {np.count_nonzero(known):,} known cells. At least 1 "
            f"must be hidden and at most {len(cells):,} can be, since each column keeps one{spared}. "
            "Change `fraction`, or send more data."
        )
        raise invalid_field("fraction", detail, "cannot_hide")
    hidden = np.zeros(table.shape, dtype=bool)
    hidden.flat[cells[np.argpartition(-urge.take(cells), count - 1)[:count]]] = True
    return hidden.take(groups, axis=1)


def _one_column_each(matrix: Floats, groups: Indices) -> Floats:
    """A category becomes the position of its label."""
    starts = group_starts(groups)
    return np.add.reduceat(matrix * (np.arange(len(groups)) - starts[groups] + 1), starts, axis=1)


def _quantiles(table: Floats) -> Floats:
    """Mid-ranks from 0 to 1, so that neither units nor outliers matter. A gap is in the middle."""
    quantiles = np.full(table.shape, 0.5)
    for column, result in zip(table.T, quantiles.T, strict=True):
        known = ~np.isnan(column)
        _, position, counts = np.unique(column[known], return_inverse=True, return_counts=True)
        result[known] = (counts.cumsum() - counts / 2)[position] / len(position)
    return quantiles
