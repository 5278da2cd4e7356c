"""For each column, the few columns most related to it, and a Gaussian over just those."""

from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np

from app.core.arrays import Axes, Floats, Indices, Singles
from app.core.compiled import helper, kernel
from app.core.pyramid.algebra import FAR, dot, invert_part, pick_least
from app.core.pyramid.lanes import LANES, padded
from app.core.runtime import Runtime, blocks

RELATED = 24
# Of those, the kernel compares this many.
COMPARED = 12
SAMPLE_ROWS = 2000
_BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Focus:
    related: Annotated[Indices, Axes("columns related", below="columns")]
    """The column itself, then the others from the most related down."""
    precision: Annotated[Singles, Axes("columns related 32")]
    mean: Annotated[Singles, Axes("columns")]
    relevance: Annotated[Singles, Axes("columns compared")]
    """Of `related[:, 1:]`, summing to 1."""

    def __post_init__(self) -> None:
        if not self.relevance.shape[1] < self.related.shape[1] <= LANES:
            raise ValueError("the focus has too many columns")


class Dependence(Protocol):
    """How the columns vary together, read a block of target columns at a time."""

    @property
    def mean(self) -> Floats: ...

    @property
    def cells_per_target(self) -> int: ...

    def covariances(self, related: Indices) -> Floats:
        """(targets, related, related)"""


def fit_focus(
    dependence: Dependence, completed: Singles, groups: Indices, runtime: Runtime, like: Focus | None = None
) -> Focus:
    """With `like`, its choice of columns is kept, and only the Gaussians are fitted again."""
    runs = blocks(len(groups), _BLOCK_CELLS // dependence.cells_per_target)
    parts = []
    for part in runtime.map_nearby(_fit_block, (dependence, like or _profiles(completed), groups), runs):
        parts.append(part)
        runtime.progress(len(parts) / len(runs))
    related, precision, relevance = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Focus(related, precision, dependence.mean.astype(np.float32), relevance)


def _fit_block(
    shared: tuple[Dependence, Focus | Singles, Indices], targets: slice
) -> tuple[Indices, Singles, Singles]:
    dependence, guide, groups = shared
    if isinstance(guide, Focus):
        related = guide.related[targets]
    else:
        strength = _strength(guide, targets)
        related = _most_related(strength, targets, groups)
    # A category's other indicators are missing whenever this one is, so they must say nothing of it.
    sibling = groups[related] == groups[related[:, :1]]
    sibling[:, 0] = False
    cut = (sibling[:, :, None] | sibling[:, None, :]) & ~np.eye(related.shape[1], dtype=bool)
    covariance = np.where(cut, 0.0, dependence.covariances(related))
    precision = np.linalg.inv(covariance)
    if isinstance(guide, Focus):
        return related, padded(precision), guide.relevance[targets]
    partial = precision[:, 0] / np.sqrt(np.einsum("bii->bi", precision) * precision[:, :1, 0])
    relevance = (np.abs(partial) + np.take_along_axis(strength, related, axis=1) ** 2 / 2 + 0.03) * ~sibling
    relevance[:, 0] = np.inf
    order = np.argsort(-relevance, axis=1, kind="stable")
    each = np.arange(len(order))[:, None]
    compared = relevance[each, order[:, 1 : COMPARED + 1]]
    compared /= compared.sum(axis=1, keepdims=True) + 1e-9
    reordered = precision[each[:, :, None], order[:, :, None], order[:, None, :]]
    return related[each, order], padded(reordered), compared.astype(np.float32)


def _profiles(completed: Singles) -> Singles:
    """(2, columns, sampled rows) Each column, and its magnitude, centred and of unit length."""
    rows = completed[:: -(-len(completed) // SAMPLE_ROWS)]
    # Outlying rows would otherwise decide which columns look related.
    damped = rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + np.float32(0.5))
    profiles = np.stack([damped.T, np.abs(rows.T).clip(max=3)])
    profiles -= profiles.mean(axis=2, keepdims=True)
    return np.asarray(profiles / (np.linalg.norm(profiles, axis=2, keepdims=True) + np.float32(1e-6)))


def _strength(profiles: Singles, targets: slice) -> Singles:
    """(targets, columns) Correlation, or that of magnitudes, which also finds U shapes and products."""
    values, magnitudes = profiles
    straight, curved = np.abs(values[targets] @ values.T), np.abs(values[targets] @ magnitudes.T)
    return np.asarray(
        np.maximum(straight, 0.7 * np.maximum(curved, np.abs(magnitudes[targets] @ magnitudes.T)))
    )


def _most_related(strength: Singles, targets: slice, groups: Indices) -> Indices:
    own = np.arange(len(groups))[targets]
    remoteness = padded(1.001 - strength.clip(max=1), FAR)
    remoteness[:, : len(groups)][groups[own, None] == groups] = 2
    remoteness[np.arange(len(own)), own] = FAR
    others = _least_of_each(remoteness.reshape(len(own), -1, LANES), min(RELATED, len(groups) - 1))
    return np.column_stack([own, others])


@kernel
def _least_of_each(remoteness: Singles, wanted: int) -> Indices:
    picked = np.zeros((len(remoteness), wanted), np.intp)
    for target in range(len(remoteness)):
        pick_least(remoteness[target], remoteness.shape[1], wanted, picked[target])
    return picked


@helper
def condition_on_focus(
    related: Indices,
    precision: Singles,
    mean: Singles,
    rows: Singles,
    row: int,
    target: int,
    missing: Indices,
    work: Singles,
) -> None:
    """Complete a row's cells at `related[target]`, taking the target itself as a gap.

    `work` is (LANES + 4, LANES). Its last two rows get the values and their doubt.
    """
    size, count = related.shape[1], 0
    centred, pull, values, doubt = LANES, LANES + 1, LANES + 2, LANES + 3
    for k in range(size):
        value = rows[row, related[target, k]]
        gap = (k == 0) | np.isnan(value)
        missing[count] = k
        count += gap
        work[centred, k] = 0 if gap else value - mean[related[target, k]]
        work[values, k], work[doubt, k] = value, 0
    own_precision = precision[target]
    invert_part(own_precision, missing, count, 0.0, work)
    for a in range(count):
        work[pull, a] = dot(own_precision, missing[a], work, centred, size)
    for a in range(count):
        work[values, missing[a]] = mean[related[target, missing[a]]] - dot(work, a, work, pull, count)
        work[doubt, missing[a]] = np.sqrt(max(work[a, a], 1e-8))
