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
        centred, known = self._split(donors)
        squares = centred**2
        self.typical = 2 * float(counts @ squares.sum(axis=0)) / max(float(counts @ (counts - 1)), 1.0)
        """The mean squared difference between two known cells of a column."""
        self.unit = self.typical * self.width or 1.0
        """The mean squared distance between two complete rows."""
        # Rescaled, a distance is (sum + typical) x width / (shared + 1). A last term holds each constant.
        ones = np.ones((self.count, 1))
        if kind == "rescaled":
            self._terms = np.hstack([known, squares, -2 * centred, self.typical * ones]) * self.width
        else:
            self._terms = np.hstack([known, squares, -2 * centred, 0 * ones])
        self._shared_terms = np.hstack([known, ones], dtype=np.float32)

    def squared(self, rows: Floats) -> Floats:
        """(rows, donors)"""
        centred, known = self._split(rows)
        ones = np.ones((len(rows), 1))
        total: Floats = np.hstack([centred**2, known, centred, ones]) @ self._terms.T
        if self.kind == "rescaled":
            total /= np.hstack([known, ones], dtype=np.float32) @ self._shared_terms.T
        return total

    def _split(self, rows: Floats) -> tuple[Floats, Floats]:
        gaps = np.isnan(rows)
        return np.where(gaps, 0.0, rows - self._centre), (~gaps).astype(np.float64)
