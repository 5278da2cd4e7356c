"""A factor model of completed rows: how columns move together, and what a row's known cells leave open."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Floats, Mask, Singles
from app.core.holdout import own_stream
from app.core.runtime import Runtime, blocks

SAMPLE_ROWS = 2000
SAMPLE_CELLS = 400_000
MOST_FACTORS = 24
# A gap is unlike the known cells of its column when its row leaves more open than this share of theirs do.
USUAL_SHARE = 0.95
_USUAL_ROWS = 300
_LEAST_VARIANCE = 1e-3
_BLOCK_VALUES = 2_000_000


@dataclass(frozen=True)
class Factors:
    loadings: Floats
    """(columns, factors)"""
    own_variance: Floats
    """(columns,) What the factors leave."""
    whitening: Floats
    """(columns, factors) From a row to its principal components, each of variance 1."""
    relation_roots: Floats
    """(columns, terms, terms) Roots of the covariance of each column's regression on `terms`."""

    def terms(self, completed: Floats) -> Floats:
        return _terms(completed, self.whitening)

    def reach(self, gaps: Mask) -> Floats:
        """(rows, columns, factors) The loadings on what each row's known cells leave open of the factors."""
        weighted = (~gaps / self.own_variance)[:, None, :] * self.loadings.T
        return self.loadings @ _inverse_roots(weighted @ self.loadings + np.eye(self.loadings.shape[1]))

    def open_variance(self, gaps: Mask) -> Floats:
        """(rows, columns) Each cell's variance, given the other known cells of its row."""
        shared = (self.reach(gaps) ** 2).sum(axis=2)
        without_itself = self.own_variance**2 / np.maximum(self.own_variance - shared, 1e-12)
        return np.asarray(np.where(gaps, self.own_variance + shared, without_itself))

    def row_blocks(self, rows: int, draws: int = 0) -> list[slice]:
        columns, count = self.loadings.shape
        return blocks(rows, _BLOCK_VALUES // (columns * (draws + count)))


@dataclass(frozen=True)
class Sample:
    """Completed training rows, centred, in units of each column's deviation."""

    centre: Annotated[Floats, Axes("columns")]
    rows: Annotated[Singles, Axes("sampled columns")]
    known: Annotated[Mask, Axes("sampled columns")]
    known_counts: Annotated[Floats, Axes("columns")]
    """In the whole table."""

    def __post_init__(self) -> None:
        if not self.rows.size or self.known_counts.min() < 1:
            raise ValueError("the sample of training rows is empty")

    @cached_property
    def factors(self) -> Factors:
        """Probabilistic PCA, which with one factor fewer than columns is the full covariance."""
        rows = self.rows.astype(np.float64)
        _, singular, directions = np.linalg.svd(rows / np.sqrt(len(rows)), full_matrices=False)
        count = max(min(MOST_FACTORS, rows.shape[1] - 1, len(rows) // 4), 1)
        variances, directions = singular[:count] ** 2, directions[:count].T
        rest = (singular[count:] ** 2).sum() / max(rows.shape[1] - count, 1)
        loadings = directions * np.sqrt(np.maximum(variances - rest, 0))
        own_variance = np.maximum((rows**2).mean(axis=0) - (loadings**2).sum(axis=1), _LEAST_VARIANCE)

        whitening = directions / np.sqrt(variances + _LEAST_VARIANCE)
        terms = _terms(rows, whitening)
        weights = self.known * (self.known_counts / np.maximum(self.known.sum(axis=0), 1))
        grams = np.tensordot(weights.T, terms[:, :, None] * terms[:, None, :], 1) + np.eye(count + 1)
        return Factors(loadings, own_variance, whitening, _inverse_roots(grams))

    @cached_property
    def _usual_variance(self) -> Floats:
        """(columns,) The most that is usually open of a known cell, and so of the cells that were hidden."""
        known = self.known[:: -(-len(self.known) // _USUAL_ROWS)]
        parts = [self.factors.open_variance(~known[block]) for block in self.factors.row_blocks(len(known))]
        ordered = np.sort(np.where(known, np.vstack(parts), np.inf), axis=0)
        return np.asarray(ordered[(USUAL_SHARE * known.sum(axis=0)).astype(int), np.arange(known.shape[1])])

    def widen(self, scale: Floats, gaps: Mask, deviation: Floats, runtime: Runtime) -> None:
        """Raise `scale` at gaps whose rows lack what the hidden cells' rows had.

        Where a few rows lack a whole group of related columns, no hidden cell shows how hard their gaps are.
        """
        usual = np.minimum(self._usual_variance, 1.0)
        for block in self.factors.row_blocks(len(gaps)):
            variance = self.factors.open_variance(gaps[block])
            # In full from halfway between the usual and knowing nothing.
            unlike = (2 * (variance - usual) / np.maximum(1 - usual, 0.2)).clip(0, 1) * gaps[block]
            scale[block] += unlike * np.maximum(np.sqrt(variance) * deviation - scale[block], 0)
            runtime.progress(block.stop / len(gaps))


def sample_rows(standardized: Floats, estimates: Floats, deviation: Floats, seed: int) -> Sample:
    count, width = standardized.shape
    most = min(SAMPLE_ROWS, max(SAMPLE_CELLS // width, 4 * MOST_FACTORS))
    chosen = slice(None) if count <= most else own_stream(seed).choice(count, most, replace=False)
    rows = standardized[chosen]
    known = ~np.isnan(rows)
    completed = np.where(known, rows, estimates[chosen])
    centre = completed.mean(axis=0)
    known_counts = np.maximum(known.sum(axis=0) * (count / len(rows)), 1.0)
    return Sample(centre, in_deviations(completed, centre, deviation).astype(np.float32), known, known_counts)


def in_deviations(rows: Floats, centre: Floats, deviation: Floats) -> Floats:
    return np.nan_to_num((rows - centre) / np.where(deviation > 0, deviation, 1.0)).clip(-1e6, 1e6)


def _terms(rows: Floats, whitening: Floats) -> Floats:
    """A constant, and the principal components."""
    return np.hstack([np.ones((len(rows), 1)), rows @ whitening])


def _inverse_roots(matrices: Floats) -> Floats:
    """Each R such that R R' is the inverse of the matrix."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(matrices)).swapaxes(1, 2))
