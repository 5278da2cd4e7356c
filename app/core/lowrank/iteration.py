"""Fill, shrink the singular values, refill: the loop behind the soft and the hard methods."""

import math
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats
from app.core.lowrank.svd import Decomposer, Factors, Rule, keep_first, shrink_by
from app.core.runtime import Runtime

# Steps below this share of the matrix's norm are rounding.
LEAST_STEP = 1e-12
# A small threshold moves the gaps by little, so it is reached from above, in stages that are solved roughly.
THRESHOLD_DECAY = 0.25
# The lower the threshold, the less a stage can make up for the one before.
STAGE_TOLERANCES = (0.3, 0.15, 0.05, 0.02)


@dataclass(frozen=True)
class Stop:
    tolerance: float
    max_iterations: int


@dataclass(frozen=True)
class Solution:
    factors: Factors
    ridge: Floats
    """As `FactorModel.ridge`."""
    errors: tuple[float, ...] = ()
    """The RMSE on the known cells after each iteration."""
    converged: bool | None = None
    centre: Floats | float = 0.0
    """What the factors are added to."""


def balanced_ridge(weights: Floats, factors: Factors, residual: Floats) -> Floats:
    """For a fit under constraints: the multiple of `weights` that would leave this residual as a ridge."""
    pull = float(np.einsum("ij,ij->j", residual @ factors.right, factors.left) @ factors.values)
    return weights * max(pull, 0.0) / (float(weights @ factors.values**2) or 1.0)


class Known:
    """A matrix's known cells, in the forms that the solvers read."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self.gaps = np.isnan(matrix)
        self.gap_cells = np.flatnonzero(self.gaps)
        self.gap_columns = self.gap_cells % matrix.shape[1]
        self.zero_filled = self._filled_with(0.0)
        self.count = matrix.size - len(self.gap_cells)
        counts = len(matrix) - np.bincount(self.gap_columns, minlength=matrix.shape[1])
        self.means: Floats = self.zero_filled.sum(axis=0) / np.maximum(counts, 1)
        self.norm = float(np.linalg.norm(self.zero_filled))

    def mean_filled(self) -> Floats:
        return self._filled_with(self.means[self.gap_columns])

    def _filled_with(self, fills: Floats | float) -> Floats:
        filled = self.matrix.copy()
        filled.reshape(-1)[self.gap_cells] = fills
        return filled

    def residual(self, estimate: Floats) -> Floats:
        """0 at the gaps. `estimate` may be one row for all."""
        residual = self.zero_filled - estimate
        residual *= ~self.gaps
        return residual

    def rmse(self, residual: Floats) -> float:
        return float(np.linalg.norm(residual)) / math.sqrt(self.count)

    def deviation(self) -> float:
        """The RMSE of column means."""
        return self.rmse(self.residual(self.means))

    def freedom(self, rank: int) -> int:
        """How many more cells are known than a matrix of this rank has parameters."""
        return self.count - rank * (sum(self.matrix.shape) - rank)

    def noise_floor(self, rank: int, squared_error: float) -> float:
        """The squared singular value that noise alone would give, from the error of a fit of this rank."""
        return int(max(self.matrix.shape)) * max(squared_error, 0.0) / max(self.freedom(rank), 1)

    def ridge(self, values: Floats, rmse: float) -> Floats:
        """The ridge of probabilistic PCA, for new rows under factors that were not shrunk."""
        return self.noise_floor(len(values), self.count * rmse**2) / values**2


class Momentum:
    """Nesterov's extrapolation, restarted whenever a step turns against it."""

    def __init__(self) -> None:
        self._last: Floats | None = None
        self._streak = 0

    def __call__(self, point: Floats, step: Floats) -> Floats:
        """Where to go on from, after a plain `step` led to `point`."""
        last, self._last = self._last, point
        if last is None:
            return point
        ahead = point - last
        self._streak = self._streak + 1 if np.vdot(ahead, step) > 0 else 0
        ahead *= self._streak / (self._streak + 3)
        ahead += point
        return ahead


class Completion:
    """The filled matrix between solves: each starts from the last, and the first from the column means."""

    def __init__(self, known: Known, runtime: Runtime, intercepts: bool = False) -> None:
        """With `intercepts`, the factors describe the deviations from column means that are refitted too."""
        self.known = known
        self.filled = known.mean_filled()
        self._intercepts = intercepts
        self._centre = np.zeros_like(known.means)
        self._runtime = runtime
        self._gaps = known.gap_cells
        self._decompose = Decomposer()
        self._threshold: float | None = None

    def _recentre(self) -> None:
        shift = self.filled.mean(axis=0)
        self.filled -= shift
        self._centre = self._centre + shift

    def singular_value(self, index: int) -> float:
        """Of the matrix as it is filled now: a close lower bound, or 0 past its rank."""
        values = self._decompose(self.filled, keep_first(index + 1)).values
        self._threshold = float(values.max(initial=0.0))
        return float(values[index : index + 1].sum())

    def soft(self, threshold: float, stop: Stop) -> Solution:
        """Minimize ½‖P(Z - A)‖² + threshold·‖Z‖_*."""
        start = self.singular_value(0) if self._threshold is None else self._threshold
        self._threshold = threshold
        stages: list[tuple[Rule, float]] = []
        while (start := THRESHOLD_DECAY * start) > max(1.5 * threshold, LEAST_STEP * self.known.norm):
            stages.append((shrink_by(start), STAGE_TOLERANCES[min(len(stages), len(STAGE_TOLERANCES) - 1)]))
        stages.append((shrink_by(threshold), stop.tolerance))
        factors, errors, converged = self._iterate(stages, stop.max_iterations)
        return Solution(factors, threshold / factors.values, errors, converged, self._centre)

    def hard(self, rank: int, regularize: bool, stop: Stop) -> Solution:
        """Minimize ‖P(Z - A)‖ at this rank. Regularized, each factor loses the share that noise explains."""

        def discount_noise(values: Floats) -> Floats:
            kept = keep_first(rank)(values)
            floor = self.known.noise_floor(rank, float(np.vdot(self.filled, self.filled) - kept @ kept))
            return np.maximum(kept**2 - floor, 0.0) / np.where(kept > 0, kept, 1.0)

        rule = discount_noise if regularize else keep_first(rank)
        factors, errors, converged = self._iterate([(rule, stop.tolerance)], stop.max_iterations)
        if regularize:
            return Solution(factors, factors.unshrunk / factors.values - 1, errors, converged, self._centre)
        return Solution(
            factors, self.known.ridge(factors.values, errors[-1]), errors, converged, self._centre
        )

    def _iterate(
        self, stages: list[tuple[Rule, float]], max_iterations: int
    ) -> tuple[Factors, tuple[float, ...], bool]:
        """Apply each rule until it is within its tolerance. Gives the factors, the errors and the success."""
        cells, estimate = self.filled.reshape(-1), np.empty(self.filled.shape)
        fills, size = cells[self._gaps] + self._centre[self.known.gap_columns], math.inf
        momentum, errors = Momentum(), []
        for iteration in range(max_iterations):
            rule, tolerance = stages[0]
            if self._intercepts:
                self._recentre()
            offsets = self._centre[self.known.gap_columns] if self._intercepts else 0.0
            factors = self._decompose(self.filled, rule)
            refills = factors.product(estimate).take(self._gaps) + offsets
            step = refills - fills
            estimate -= self.filled
            stride = float(step @ step)
            residual = math.sqrt(max(float(np.vdot(estimate, estimate)) - stride, 0.0))
            errors.append(residual / math.sqrt(self.known.count))
            self._runtime.progress(iteration / (iteration + 20))
            # The values must settle too: the subspace can lag when there are few gaps to move.
            last_size, size = size, float(np.linalg.norm(factors.values))
            moved = max(math.sqrt(stride), abs(size - last_size) if size else 0.0)
            # Against the residual, not the matrix: an offset or a small threshold cannot stop it early.
            if moved <= max(tolerance * residual, LEAST_STEP * self.known.norm):
                stages = stages[1:]
                if not stages:
                    return factors, tuple(errors), True
            fills = momentum(refills, step)
            cells[self._gaps] = fills - offsets
        return factors, tuple(errors), False
