"""The leading singular triplets of a matrix that changes little from one call to the next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats

Rule = Callable[[Floats], Floats]
"""Maps the leading singular values, largest first, to what is kept of each. Those kept come first."""

SPARE_VECTORS = 4
COLD_STEPS = 3
# The Gram matrix holds nothing but rounding below this share of the largest singular value.
NEGLIGIBLE = 3e-8


@dataclass(frozen=True)
class Factors:
    """The matrix `left @ diag(values) @ right.T`, where both sides have orthonormal columns."""

    left: Floats
    values: Floats
    right: Floats
    unshrunk: Floats
    """The singular values before the rule was applied."""

    def product(self, out: Floats | None = None) -> Floats:
        return np.matmul(self.left * self.values, self.right.T, out=out)


def shrink_by(threshold: float) -> Rule:
    return lambda values: np.maximum(values - threshold, 0.0)


def keep_first(rank: int) -> Rule:
    return lambda values: np.where(np.arange(len(values)) < rank, values, 0.0)


class Decomposer:
    """Each call takes one step of subspace iteration from the last call's vectors.

    Inside an outer iteration, both converge together. Where the rule keeps much of the spectrum, the
    eigenvectors of the smaller Gram matrix are cheaper, and exact.
    """

    def __init__(self, exact: bool = False) -> None:
        self._exact = exact
        self._random = np.random.default_rng(0)
        self._image: Floats | None = None
        self._width = 2 * SPARE_VECTORS

    def __call__(self, matrix: Floats, rule: Rule) -> Factors:
        wide = matrix.shape[0] < matrix.shape[1]
        tall = matrix.T if wide else matrix
        while True:
            values, right, image = self._leading(tall)
            kept = rule(values)
            rank = int(np.count_nonzero((kept > 0) & (values > NEGLIGIBLE * values[0])))
            if image is None or rank < len(values):
                break
            self._image, self._width = image, 2 * rank
        self._width = rank + max(SPARE_VECTORS, rank // 8)
        self._image = tall @ right[:, : self._width] if image is None else image[:, : self._width]
        left, right = self._image[:, :rank] / values[:rank], right[:, :rank]
        if wide:
            left, right = right, left
        return Factors(left, kept[:rank], right, values[:rank])

    def _leading(self, tall: Floats) -> tuple[Floats, Floats, Floats | None]:
        """Singular values, right vectors and, unless they are the whole spectrum, their image."""
        rows, columns = tall.shape
        if self._exact or columns <= 24 or self._width > 0.4 * columns:
            return *_spectrum(tall), None
        image = np.empty((rows, 0)) if self._image is None else self._image
        lacking = self._width - image.shape[1]
        steps = COLD_STEPS if lacking > image.shape[1] // 2 else 1
        if lacking > 0:
            image = np.hstack([image, self._random.standard_normal((rows, lacking))])
        for _ in range(steps):
            basis = np.linalg.qr((image.T @ tall).T)[0]
            image = tall @ basis
        values, rotation = _spectrum(image)
        return values, basis @ rotation, image @ rotation


def _spectrum(tall: Floats) -> tuple[Floats, Floats]:
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    return np.sqrt(np.maximum(squares[::-1], 0.0)), np.ascontiguousarray(vectors[:, ::-1])


def singular_values(matrix: Floats) -> Floats:
    """All of them, largest first. Those below `NEGLIGIBLE` times the largest are rounding."""
    gram = matrix @ matrix.T if matrix.shape[0] < matrix.shape[1] else matrix.T @ matrix
    return np.sqrt(np.linalg.eigvalsh(gram)[::-1].clip(0.0), dtype=np.float64)


def singular_value(matrix: Floats, index: int = 0) -> float:
    """A close lower bound on one singular value, or 0 past the matrix's rank."""
    values = Decomposer()(matrix, keep_first(index + 1)).values
    return float(values[index]) if index < len(values) else 0.0


def decomposition_seconds(shape: tuple[int, ...], rank: int) -> float:
    """About what one core needs for one decomposition and the product of its factors."""
    width = min(rank + SPARE_VECTORS, *shape)
    return shape[0] * shape[1] * (6e-9 + 2e-10 * width) + 2e-10 * width**3
