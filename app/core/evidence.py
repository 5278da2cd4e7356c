"""Which gaps the data can say nothing about, and which new rows lie far from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Floats, Indices, Mask
from app.core.compiled import kernel
from app.core.notices import positions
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

    def outside(self, standardized: Floats) -> tuple[int, ...]:
        """The rows with a cell further beyond its column's training range than that range is wide."""
        least, most = self._limits
        far = (standardized < least) | (standardized > most)
        return positions(far.any(axis=1)) if np.count_nonzero(far) else ()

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
