"""The linear level of a wide table: a row is a ridge combination of the other rows.

This is the Gaussian of the transposed matrix, in a form that extends to new rows. Past RANK rows, their
leading principal components stand in for them, so that the cost is linear in rows and in columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Singles
from app.core.compiled import kernel
from app.core.pyramid.algebra import dot, invert
from app.core.pyramid.lanes import LANES, load, padded, store

RANK = 128


@dataclass(frozen=True)
class Basis:
    directions: Annotated[Singles, Axes("columns rank")]
    noise: Annotated[Singles, Axes("columns")]
    """The deviation that the directions leave in each column. A noisy column counts for less."""
    ridge: float

    @cached_property
    def _weighted(self) -> tuple[Singles, Singles]:
        weighted = self.directions / self.noise[:, None]
        return padded(weighted), padded(weighted.T @ weighted)

    def predict(self, rows: Singles, loadings: Singles | None = None) -> Singles:
        """Predict every cell. A training row passes its `loadings`, which take it out of the basis."""
        if loadings is None:
            loadings = np.zeros((len(rows), self.directions.shape[1]), np.float32)
        return _regress(rows / self.noise, loadings, *self._weighted, self.ridge) * self.noise

    def complete(self, rows: Singles, loadings: Singles | None = None) -> tuple[Singles, Singles]:
        """As `Gaussian.complete`."""
        gaps = np.isnan(rows)
        return np.where(gaps, self.predict(rows, loadings), rows), gaps * self.noise


def fit_basis(completed: Singles, noise: Singles, ridge: float) -> tuple[Basis, Singles]:
    """The basis, and the loadings of each row on it."""
    # Rows of unit length: an outlying row gives a direction like any other, and does not own the basis.
    weighted = completed / noise
    unit = weighted / (np.linalg.norm(weighted, axis=1, keepdims=True) + np.float32(1e-6))
    if len(unit) <= RANK:
        loadings = np.eye(len(unit), dtype=np.float32)
    else:
        loadings = np.random.default_rng(0).standard_normal((len(unit), min(RANK, unit.shape[1])), np.float32)
        for _ in range(3):
            loadings = np.ascontiguousarray(np.linalg.qr(unit @ np.linalg.qr(unit.T @ loadings).Q).Q)
    return Basis((unit.T @ loadings) * noise[:, None], noise, ridge), loadings


@kernel
def _regress(rows: Singles, loadings: Singles, directions: Singles, gram: Singles, ridge: float) -> Singles:
    """`directions` and `gram` are padded with zeros, to a rank of whole vectors."""
    (columns, width), rank = directions.shape, loadings.shape[1]
    predicted = np.empty_like(rows)
    work = np.zeros((3, width), np.float32)
    unseen = np.empty_like(directions)
    for row in range(len(rows)):
        missing, own = 0, 0.0
        for a in range(rank):
            work[0, a], work[2, a] = 0, loadings[row, a]
            own += loadings[row, a] ** 2
        for column in range(columns):
            gap = np.isnan(rows[row, column])
            for at in range(0, width, LANES):
                direction = load(directions, (column, at))
                store(unseen, (missing, at), direction)
                store(work, (0, at), load(work, (0, at)) + direction * (0 if gap else rows[row, column]))
            missing += gap
        system = unseen[:missing].T @ unseen[:missing]
        penalty = ridge * max(columns - missing, 1) / columns
        for a in range(rank):
            # Without the row itself, the coefficients' prior covariance is I - loadings loadings'.
            held_back = penalty * work[2, a] / max(1 - own, 1e-4)
            for at in range(0, width, LANES):
                seen = load(gram, (a, at)) - load(system, (a, at))
                store(system, (a, at), seen + load(work, (2, at)) * held_back)
            system[a, a] += penalty
        invert(system, rank)
        for a in range(rank):
            work[1, a] = dot(system, a, work, 0, rank)
        for column in range(columns):
            predicted[row, column] = dot(directions, column, work, 1, rank)
    return predicted
