"""`groups` gives the table column behind each matrix column. A category is a run of indicator columns."""

import numpy as np

from app.core.arrays import Indices, Mask


def group_starts(groups: Indices) -> Indices:
    """Each group's first matrix column."""
    return np.flatnonzero(np.diff(groups, prepend=-1))


def group_widths(groups: Indices) -> Indices:
    """For each matrix column, how many its group has."""
    return np.bincount(groups)[groups]


def are_numbers(groups: Indices) -> Mask:
    """The columns that are no category's indicator."""
    return np.asarray(group_widths(groups) == 1)
