"""Which gaps the data can say nothing about, and which new rows lie far from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Floats, Indices, Mask
from app.core.compiled import kernel
from app.core.scaling import column_ranges


@dataclass(frozen=True)
class Evidence:
    island: Annotated[Indices, Axes("columns", below="columns")]
    """Columns share an island when a chain of training rows links them."""
    low: Annotated[Floats, Axes("columns")]
    high: Annotated[Floats, Axes("columns")]

    def unsupported(self, gaps: Mask) -> Mask | None:
        """The gaps whose row knows no column of their island, or None if there is no such gap."""
        flags, found = _unsupported(np.ascontiguousarray(gaps), self.island)
        return flags if found else None

    def far_cells(self, standardized: Floats) -> Mask | None:
        """Those further beyond their column's training range than that range is wide, if any."""
        least, most = self._limits
        far = (standardized < least) | (standardized > most)
        return far if np.count_nonzero(far) else None

    def reined_in(self, standardized: Floats, far: Mask) -> Floats:
        """A slip of the unit, or a counter that has run on, must not outweigh the rest of its row.

        Where most of a row is far, its cells agree, and it is extrapolated as it stands.
        """
        is_stray = 2 * far.sum(axis=1, keepdims=True) <= (~np.isnan(standardized)).sum(axis=1, keepdims=True)
        return np.where(is_stray, standardized.clip(*self._limits), standardized)

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            return 2 * self.low - self.high, 2 * self.high - self.low


def find_evidence(standardized: Floats, gaps: Mask) -> Evidence:
    return Evidence(_islands(np.ascontiguousarray(gaps)), *column_ranges(standardized))


@kernel
def _islands(gaps: Mask) -> Indices:
    """Union-find over the columns, which ends as soon as all are linked: after a few rows, as a rule."""
    columns = gaps.shape[1]
    parent = np.arange(columns)
    islands = columns
    for row in range(len(gaps)):
        first = -1
        for column in range(columns):
            if not gaps[row, column]:
                root = _root(parent, column)
                if first < 0:
                    first = root
                elif root != first:
                    parent[root] = first
                    islands -= 1
        if islands == 1:
            break
    for column in range(columns):
        parent[column] = _root(parent, column)
    return parent


@kernel
def _root(parent: Indices, column: int) -> int:
    while parent[column] != column:
        parent[column] = parent[parent[column]]
        column = parent[column]
    return column


@kernel
def _unsupported(gaps: Mask, island: Indices) -> tuple[Mask, bool]:
    rows, columns = gaps.shape
    flags = np.empty(gaps.shape, np.bool_)
    last_reached = np.full(columns, -1)
    found = False
    for row in range(rows):
        for column in range(columns):
            at = island[column]
            last_reached[at] = last_reached[at] if gaps[row, column] else row
        for column in range(columns):
            flags[row, column] = last_reached[island[column]] != row
            found |= flags[row, column]
    return flags, found
