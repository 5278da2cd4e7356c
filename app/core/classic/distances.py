"""Squared distances between rows with gaps, as matrix products."""

import numpy as np

from app.core.arrays import Floats
from app.core.classic.parameters import Distance


class Distances:
    """From any rows to a fixed set of donors."""

    def __init__(self, donors: Floats, kind: Distance) -> None:
        self.count, self.width = donors.shape
        self.kind = kind
        counts = (~np.isnan(donors)).sum(axis=0)
        # Centring changes no distance, and keeps the products from cancelling.
        self._centre = np.nansum(donors, axis=0) / np.maximum(counts, 1)
        centred, self._known = self._split(donors)
        squares = centred**2
        self._terms = np.hstack([self._known, squares, -2 * centred])
        self.typical = 2 * float(counts @ squares.sum(axis=0)) / max(float(counts @ (counts - 1)), 1.0)
        """The mean squared difference between two known cells of a column."""
        self.unit = self.typical * self.width or 1.0
        """The mean squared distance between two complete rows."""

    def squared(self, rows: Floats) -> Floats:
        """(rows, donors)"""
        centred, known = self._split(rows)
        total: Floats = np.hstack([centred**2, known, centred]) @ self._terms.T
        if self.kind == "rescaled":
            shared = known @ self._known.T
            shared += 1
            total += self.typical
            total /= shared
            total *= self.width
        return total

    def _split(self, rows: Floats) -> tuple[Floats, Floats]:
        gaps = np.isnan(rows)
        return np.where(gaps, 0.0, rows - self._centre), (~gaps).astype(np.float64)
