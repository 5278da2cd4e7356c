"""Which gaps the data can say nothing about, and which new rows lie far from it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from app.core.arrays import Axes, Floats, Indices, Mask


@dataclass(frozen=True)
class Evidence:
    island: Annotated[Indices, Axes("columns", below="columns")]
    """Columns share an island when a chain of training rows links them."""
    low: Annotated[Floats, Axes("columns")]
    high: Annotated[Floats, Axes("columns")]

    def unsupported(self, gaps: Mask) -> Mask:
        """The gaps whose row knows no column of their island."""
        if not self.island.any():
            return gaps & gaps.all(axis=1, keepdims=True)
        reached = np.zeros_like(gaps)
        rows, columns = np.nonzero(~gaps)
        reached[rows, self.island[columns]] = True
        return gaps & ~reached[:, self.island]

    def outside(self, standardized: Floats) -> Mask:
        """The rows with a cell further beyond its column's training range than that range is wide."""
        width = self.high - self.low
        far = (standardized < self.low - width) | (standardized > self.high + width)
        return np.asarray(far.any(axis=1))


def find_evidence(standardized: Floats) -> Evidence:
    known = ~np.isnan(standardized)
    columns = known.shape[1]
    # Linking each known cell to its row's first keeps the graph small.
    first = known.argmax(axis=1)
    order = np.argsort(first, kind="stable")
    anchors, starts = np.unique(first[order], return_index=True)
    anchor, linked = np.nonzero(np.logical_or.reduceat(known[order], starts))
    graph = coo_array((np.ones(len(linked)), (anchors[anchor], linked)), shape=(columns, columns))
    island = connected_components(graph, directed=False)[1].astype(np.intp)
    return Evidence(island, np.fmin.reduce(standardized, axis=0), np.fmax.reduce(standardized, axis=0))
