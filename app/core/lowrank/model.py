"""The stored form of every low-rank method, and the regression that folds a row into it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Floats
from app.core.method import Estimate
from app.core.runtime import Runtime, blocks

BLOCK_CELLS = 1 << 20
# Gives a row with fewer known cells than factors its least-norm solution.
LEAST_RIDGE = 1e-11
# It would be 1, but for the rounding in the weakest factors.
LARGEST_LOADING = 100


@dataclass(frozen=True)
class FactorModel:
    basis: Annotated[Floats, Axes("columns rank")]
    """The right singular vectors."""
    ridge: Annotated[Floats, Axes("rank")]
    """The penalty on each squared coefficient that shrinks a new row as the fit shrank its own."""
    centre: Annotated[Floats, Axes("columns")]
    """What the factors are added to."""

    def __post_init__(self) -> None:
        columns, rank = self.basis.shape
        if rank > columns or np.abs(self.basis).max(initial=0.0) > LARGEST_LOADING:
            raise ValueError("its factors are not singular vectors")

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        values = self.centre + regress(rows - self.centre, self.basis, self.ridge, runtime) @ self.basis.T
        return Estimate(values, levels=values[None] if levels else None)


def regress(rows: Floats, basis: Floats, ridge: Floats, runtime: Runtime) -> Floats:
    """(rows, rank) The ridge regression of each row's known cells on the columns of `basis`."""
    columns, rank = basis.shape
    # With few factors, all the normal equations of a block are one matrix product.
    few = columns * rank**2 <= BLOCK_CELLS and len(rows) > rank
    pairs = (basis[:, :, None] * basis[:, None, :]).reshape(columns, rank**2) if few else None
    penalty = np.diag(np.maximum(ridge, LEAST_RIDGE * (basis**2).sum(axis=0).max(initial=1.0)))
    coefficients = np.empty((len(rows), rank))
    for block in blocks(len(rows), BLOCK_CELLS // max(columns, rank**2 if few else columns * rank)):
        known = ~np.isnan(rows[block])
        if pairs is None:
            normal = (basis.T * known[:, None, :]) @ basis
        else:
            normal = (known.astype(float) @ pairs).reshape(len(known), rank, rank)
        normal += penalty
        moments = np.where(known, rows[block], 0.0) @ basis
        coefficients[block] = np.linalg.solve(normal, moments[:, :, None])[:, :, 0]
        runtime.progress(block.stop / len(rows))
    return coefficients


def model_bytes(rows: int, columns: int, _parameters: object) -> int:
    return 8 * (columns + 1) * (min(rows, columns) + 1)
