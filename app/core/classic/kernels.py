"""Normalized Gaussian kernels, applied in blocks of rows so that memory stays bounded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from app.core.arrays import Floats, Singles
from app.core.classic.distances import Distances
from app.core.runtime import Runtime, blocks

# A block's weights stay in the processor's cache.
BLOCK_PAIRS = 250_000
FEWEST_BLOCK_ROWS = 32
# The distances of this many pairs (512 MB) are kept between scales, and an eighth as many sparse ones.
KEPT_PAIRS = 128_000_000
# At fine scales few pairs have any weight. Below this share, a large block keeps only those.
_SPARSE_SHARE = 0.03
FEWEST_SPARSE_PAIRS = 100_000
# A weight of exp(-30) is lost in rounding. Far smaller ones are subnormal, which is slow.
_LARGEST_EXPONENT = 30.0
_LARGEST_RATE = 1e30


@dataclass(frozen=True)
class Signal:
    """Columns to be smoothed, ready for single precision. Smoothing commutes with their centre and scale."""

    centre: Floats
    scale: Floats
    columns: Singles
    """With a last column of ones, whose product with the weights is their sum."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        centre = values.mean(axis=0)
        scale = np.ptp(values, axis=0)
        columns = np.ones((len(values), values.shape[1] + 1), dtype=np.float32)
        columns[:, :-1] = (values - centre) / np.where(scale > 0, scale, 1.0)
        return cls(centre, scale, columns)

    def smooth(self, excess: Singles | csr_array, unit: float, width: float) -> Floats:
        """The average under the weights exp(-excess * unit / width), for each row of `excess`."""
        rate = _rate(unit, width)
        weights = np.minimum(
            excess if isinstance(excess, np.ndarray) else excess.data, _LARGEST_EXPONENT / rate
        )
        weights *= -rate
        np.exp(weights, out=weights)
        if not isinstance(excess, np.ndarray):
            weights = csr_array((weights, excess.indices, excess.indptr), excess.shape)
        sums = weights @ self.columns
        return np.asarray(sums[:, :-1] / sums[:, -1:] * self.scale + self.centre)


def _rate(unit: float, width: float) -> float:
    return min(max(unit / max(width, 1e-300), 1 / _LARGEST_RATE), _LARGEST_RATE)


def row_blocks(rows: int, donors: int) -> list[slice]:
    return blocks(rows, max(BLOCK_PAIRS // donors, FEWEST_BLOCK_ROWS))


def excess_over_nearest(squared: Floats, unit: float) -> Singles:
    """With the least distance taken off, the largest weight is 1 at any width. Overwrites `squared`."""
    squared -= squared.min(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        return np.divide(squared, unit, out=np.empty(squared.shape, np.float32), casting="same_kind")


@dataclass
class Kernel:
    """The kernels between the rows of one matrix, at widths that never rise."""

    points: Floats
    distances: Distances
    leave_one_out: bool
    runtime: Runtime
    nearest: Floats = field(init=False)
    """(rows,) The squared distance to the nearest other row."""

    def __post_init__(self) -> None:
        self._blocks = row_blocks(len(self.points), len(self.points))
        self._kept: list[Singles | csr_array | None] = []
        nearest = []
        measured = self.runtime.map_nearby(Kernel._measure, self, self._blocks)
        for block, (block_nearest, excess) in zip(self._blocks, measured, strict=True):
            nearest.append(block_nearest)
            self._kept.append(excess if block.stop * len(self.points) <= KEPT_PAIRS else None)
            self.runtime.progress(0.0)
        self.nearest = np.concatenate(nearest)

    def smooth(self, values: Floats, width: float, runtime: Runtime) -> Floats:
        shared = self, Signal.of(values), width
        indices = range(len(self._blocks))
        smoothed = np.empty(values.shape)
        for index, part in enumerate(runtime.map_nearby(Kernel._smooth_block, shared, indices)):
            smoothed[self._blocks[index]] = part
            runtime.progress(index / len(indices))
        return smoothed

    def _measure(self, block: slice) -> tuple[Floats, Singles]:
        squared = self.distances.squared(self.points[block])
        if len(self.points) == 1:
            return np.zeros(1), np.zeros((1, 1), np.float32)
        diagonal = np.arange(len(squared)), np.arange(block.start, block.stop)
        own = squared[diagonal]
        squared[diagonal] = np.inf
        nearest = squared.min(axis=1)
        if not self.leave_one_out:
            squared[diagonal] = own
        return nearest, excess_over_nearest(squared, self.distances.unit)

    @staticmethod
    def _smooth_block(shared: tuple["Kernel", Signal, float], index: int) -> Floats:
        kernel, signal, width = shared
        return signal.smooth(kernel._excess(index, width), kernel.distances.unit, width)

    def _excess(self, index: int, width: float) -> Singles | csr_array:
        if (excess := self._kept[index]) is None:
            excess = self._measure(self._blocks[index])[1]
        if not isinstance(excess, np.ndarray) or excess.size < FEWEST_SPARSE_PAIRS:
            return excess
        near = excess < _LARGEST_EXPONENT / _rate(self.distances.unit, width)
        if np.count_nonzero(near) > min(_SPARSE_SHARE * excess.size, KEPT_PAIRS / 8 / len(self._blocks)):
            return excess
        cells = np.flatnonzero(near).astype(np.int32)
        starts = np.searchsorted(cells, np.arange(len(near) + 1) * near.shape[1]).astype(np.int32)
        self._kept[index] = csr_array((excess.take(cells), cells % near.shape[1], starts), near.shape)
        return self._kept[index]


def smooth_new_rows(shared: tuple[Distances, Sequence[tuple[Signal, float]]], rows: Floats) -> Floats:
    """(scales, rows, columns) Each scale's signal, at that scale's width."""
    distances, scales = shared
    excess = excess_over_nearest(distances.squared(rows), distances.unit)
    return np.stack([signal.smooth(excess, distances.unit, width) for signal, width in scales])
