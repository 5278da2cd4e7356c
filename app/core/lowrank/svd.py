"""The leading singular triplets of a matrix that changes little from one call to the next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats, Mask

Rule = Callable[[Floats], Floats]
"""Maps the leading singular values, largest first, to what is kept of each. Those kept come first."""
_Triplets = tuple[Floats, Floats, Floats]

SPARE_VECTORS = 4
SPARE_SHARE = 0.3
WIDEST_SHARE = 0.4
FEW_COLUMNS = 24
COLD_STEPS = 2
# Both are shares of the largest singular value. Squaring blurs those below the first; the second is rounding.
GRAM_RESOLVES = 1e-6
NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Factors:
    """The matrix `left @ diag(values) @ right.T`, where both sides have orthonormal columns."""

    left: Floats
    values: Floats
    right: Floats
    unshrunk: Floats
    """The singular values before the rule was applied."""

    def product(self, out: Floats | None = None) -> Floats:
        if len(self.left) < len(self.right):
            return np.matmul(self.left * self.values, self.right.T, out=out)
        return np.matmul(self.left, (self.right * self.values).T, out=out)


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
        self._last: _Triplets | None = None
        self._width = 2 * SPARE_VECTORS

    def __call__(self, matrix: Floats, rule: Rule) -> Factors:
        wide = matrix.shape[0] < matrix.shape[1]
        tall = matrix.T if wide else matrix
        while True:
            whole = self._takes_whole(tall)
            basis = None if whole else self._advance(tall)
            image = tall if basis is None else tall @ basis
            values, rotation = _spectrum(image, rule)
            kept = rule(values)
            significant = above_rounding(values)
            rank = int(np.count_nonzero((kept > 0) & significant))
            crowded = not whole and rank == len(values)
            self._width = _with_spares(rank)
            if crowded:
                self._width = max(2 * rank, _with_spares(_likely_rank(tall, values, rule)))
            needed = max(rank, 1) if self._takes_whole(tall) else self._width
            rotation, lengths = rotation[:, :needed], np.where(significant, values, 1.0)[:needed]
            left, right = image @ (rotation / lengths), rotation if basis is None else basis @ rotation
            self._last = left, lengths, right
            if not crowded:
                break
        if wide:
            left, right = right, left
        return Factors(left[:, :rank], kept[:rank], right[:, :rank], values[:rank])

    def _takes_whole(self, tall: Floats) -> bool:
        columns = int(tall.shape[1])
        return self._exact or columns <= FEW_COLUMNS or self._width > WIDEST_SHARE * columns

    def _advance(self, tall: Floats) -> Floats:
        """An orthonormal basis that lies closer to the leading right singular vectors than the last."""
        parts = []
        if self._last is not None:
            left, values, right = self._last
            # The shift centres the unwanted part of the spectrum on 0, where it dies out twice as fast.
            parts.append((left.T @ tall).T - right * (values[-1] / values * values[-1] / 2))
        lacking = self._width - sum(part.shape[1] for part in parts)
        if lacking > 0:
            parts.append(np.random.default_rng(self._width).standard_normal((tall.shape[1], lacking)))
        basis = _orthonormal(np.hstack(parts))
        for _ in range(COLD_STEPS if lacking > self._width // 3 else 0):
            basis = _orthonormal(((tall @ basis).T @ tall).T)
        return basis


def above_rounding(values: Floats) -> Mask:
    """Which singular values are more than rounding, and large enough to square."""
    return values > max(NEGLIGIBLE * float(values.max(initial=0.0)), 1e-140)


def _with_spares(rank: int) -> int:
    return rank + max(SPARE_VECTORS, int(rank * SPARE_SHARE))


def _likely_rank(tall: Floats, leading: Floats, rule: Rule) -> int:
    """What the rule would keep, if the singular values that are not yet known were all equal."""
    unknown = tall.shape[1] - len(leading)
    typical = np.sqrt(max(np.linalg.norm(tall) ** 2 - leading @ leading, 0.0) / unknown)
    return int(np.count_nonzero(rule(np.append(leading, np.full(unknown, typical)))))


def _orthonormal(vectors: Floats) -> Floats:
    return np.linalg.qr(vectors)[0]


def _spectrum(tall: Floats, rule: Rule) -> tuple[Floats, Floats]:
    """Singular values and right vectors: from the Gram matrix, unless the rule needs what that blurs."""
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    values = np.sqrt(np.maximum(squares[::-1], 0.0))
    blur = GRAM_RESOLVES * values[0]
    if values[-1] < blur and rule(np.maximum(values, blur))[values < blur].any():
        _, values, transposed = np.linalg.svd(np.linalg.qr(tall, mode="r"))
        return values, transposed.T
    return values, np.ascontiguousarray(vectors[:, ::-1])


def singular_values(matrix: Floats) -> Floats:
    """All of them, largest first. Those below `GRAM_RESOLVES` times the largest are rough."""
    gram = matrix @ matrix.T if matrix.shape[0] < matrix.shape[1] else matrix.T @ matrix
    return np.asarray(np.sqrt(np.linalg.eigvalsh(gram)[::-1].clip(0.0)))


def largest_singular_value(matrix: Floats) -> float:
    """A close lower bound."""
    return float(Decomposer()(matrix, keep_first(1)).values.sum())


def decomposition_seconds(shape: tuple[int, ...], rank: int) -> float:
    """About what one core needs for one decomposition and the product of its factors."""
    width = min(rank + SPARE_VECTORS, *shape)
    return shape[0] * shape[1] * (6e-9 + 2e-10 * width) + 2e-10 * width**3
