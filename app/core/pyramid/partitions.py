"""The partition level: for each column, a few small random trees on a sample of the donors.

A tree's leaf is a kernel with hard edges. Unlike the smooth kernels, it picks its columns anew in each region
of the data.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Axes, Indices, Mask, Singles
from app.core.compiled import helper, kernel
from app.core.runtime import Runtime

# Two trees for each column that they may choose from, within these bounds.
LEAST_TREES, MOST_TREES = 8, 64
# Fewer where a column's trees would read more rows than this.
MOST_VISITS = 20_000
NODES = 255
DEPTH = 12
SAMPLE_ROWS = 768
LEAST_SPLIT = 5
_NEVER = np.float32(3e38)
Links = NDArray[np.int32]


@dataclass(frozen=True)
class Partitions:
    """A row goes from a node to `child`, or to the next node where its `column` is past `threshold`."""

    column: Annotated[Links, Axes("columns trees nodes", below="columns")]
    threshold: Annotated[Singles, Axes("columns trees nodes")]
    child: Annotated[Links, Axes("columns trees nodes", below="nodes")]
    value: Annotated[Singles, Axes("columns trees nodes")]

    def __post_init__(self) -> None:
        if self.value.size == 0:
            raise ValueError("the partitions are empty")

    def estimate(self, completed: Singles, asked: Mask) -> Singles:
        return _walk(self.column, self.threshold, self.child, self.value, completed, asked)


def grow_partitions(
    rows: Singles, completed: Singles, groups: Indices, random: np.random.Generator, runtime: Runtime
) -> Partitions:
    sample = random.permutation(len(rows))[: 16 * SAMPLE_ROWS]
    affordable = min(MOST_VISITS // min(len(rows), SAMPLE_ROWS), MOST_TREES)
    trees = int(np.clip(2 * groups[-1], LEAST_TREES, affordable))
    shared = np.ascontiguousarray(completed[sample].T), ~np.isnan(rows[sample].T), groups, trees
    grown = runtime.map_nearby(_grow_column, shared, list(enumerate(random.integers(1, 2**48, len(groups)))))
    return Partitions(*(np.stack(arrays) for arrays in zip(*grown, strict=True)))


def _grow_column(
    shared: tuple[Singles, Mask, Indices, int], job: tuple[int, int]
) -> tuple[Links, Singles, Links, Singles]:
    (by_column, known, groups, trees), (target, seed) = shared, job
    return _grow(
        by_column,
        np.flatnonzero(known[target]),
        target,
        np.flatnonzero(groups != groups[target]),
        trees,
        seed,
    )


@kernel
def _grow(
    by_column: Singles, donors: Indices, target: int, predictors: Indices, trees: int, seed: int
) -> tuple[Links, Singles, Links, Singles]:
    """Grow each tree breadth first, on its own run of `donors`, until it has no more nodes."""
    shape = trees, min(NODES, 2 * by_column.shape[1])
    column, child = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    threshold, value = np.full(shape, _NEVER), np.zeros(shape, np.float32)
    size = min(len(donors), SAMPLE_ROWS)
    members, truth = np.empty(size, np.uint32), np.empty(size, np.float32)
    start, stop = np.zeros(NODES, np.uint64), np.full(NODES, size, np.uint64)
    for tree in range(trees if size > 0 else 0):
        for k in range(size):
            members[k] = donors[(tree * size + k) % len(donors)]
            truth[k] = by_column[target, members[k]]
        value[tree, 0], nodes = truth.mean(), 1
        for node in range(shape[1]):
            child[tree, node] = node
            first, last, mean = start[node], stop[node], value[tree, node]
            if node >= nodes or nodes + 2 > shape[1] or last - first < LEAST_SPLIT:
                continue
            stream = seed + tree * NODES + node
            by, cut, surplus = _best_cut(by_column, predictors, members, truth, first, last, mean, stream)
            if by < 0:
                continue
            middle = first
            for k in range(first, last):
                stays = by_column[by, members[k]] <= cut
                members[k], members[middle] = members[middle], members[k]
                truth[k], truth[middle] = truth[middle], truth[k]
                middle += np.uint64(stays)
            column[tree, node], threshold[tree, node], child[tree, node] = by, cut, nodes
            start[nodes], stop[nodes], start[nodes + 1], stop[nodes + 1] = first, middle, middle, last
            value[tree, nodes] = mean - surplus / (middle - first)
            value[tree, nodes + 1] = mean + surplus / (last - middle)
            nodes += 2
    return column, threshold, child, value


@helper
def _best_cut(
    by_column: Singles,
    predictors: Indices,
    members: NDArray[np.uint32],
    truth: Singles,
    first: int,
    last: int,
    mean: float,
    stream: int,
) -> tuple[int, float, float]:
    """The best of a few random cuts: its column or -1, its threshold, and the sum over `mean` past it."""
    count, best_gain, best = last - first, 1e-9, (-1, 0.0, 0.0)
    for attempt in range(min(len(predictors), int(np.sqrt(len(predictors))) + 1)):
        by = predictors[int(_uniform(stream, 2 * attempt) * len(predictors))]
        low, high = _NEVER, -_NEVER
        for k in range(first, last, np.uint64(1 + count // 16)):
            low, high = min(low, by_column[by, members[k]]), max(high, by_column[by, members[k]])
        cut = np.float32(low + _uniform(stream, 2 * attempt + 1) * (high - low))
        above, surplus = np.float32(0), np.float32(0)
        for k in range(first, last):
            past = np.float32(by_column[by, members[k]] > cut)
            above += past
            surplus += past * (truth[k] - mean)
        gain = surplus**2 / (above * (count - above)) if 0 < above < count else 0.0
        # A tie goes to the earlier cut, whatever the rounding.
        if gain > 1.001 * best_gain:
            best_gain, best = float(gain), (by, float(cut), float(surplus))
    return best


@helper
def _uniform(stream: int, draw: int) -> float:
    """A hash in place of a generator, so that a change in one tree leaves the draws of the others alone."""
    bits = np.uint64(stream * 64 + draw) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return float(bits >> np.uint64(40)) / 2**24


@kernel
def _walk(
    column: Links, threshold: Singles, child: Links, value: Singles, completed: Singles, asked: Mask
) -> Singles:
    trees, nodes = value.shape[1:]
    estimates = np.zeros(asked.shape, np.float32)
    at = np.empty(trees, np.uint32)
    # Column by column, so that its trees stay in the cache; all trees in step, so that their loads overlap.
    for target in range(asked.shape[1]):
        for row in range(len(asked)):
            if asked[row, target]:
                for tree in range(trees):
                    at[tree] = 0
                for _ in range(DEPTH):
                    for tree in range(trees):
                        node = target, tree, at[tree]
                        past = completed[row, np.uint32(column[node])] > threshold[node]
                        at[tree] = min(child[node] + past, nodes - 1)
                for tree in range(trees):
                    estimates[row, target] += value[target, tree, at[tree]] / trees
    return estimates
