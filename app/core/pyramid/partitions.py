"""The partition level: for each column, a few small random trees on a sample of the donors.

A tree's leaf is a kernel with hard edges. Unlike the smooth kernels, it picks its columns anew in each region
of the data.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Axes, Indices, Mask, Singles
from app.core.compiled import helper, kernel
from app.core.pyramid.lanes import LANES, below, greater, lesser, load, repeat, store
from app.core.runtime import Runtime, blocks

# Two trees for each column that they may choose from, within these bounds.
LEAST_TREES, MOST_TREES = 8, 64
# Fewer where a column's trees would read more rows than this.
MOST_VISITS = 20_000
NODES = 255
DEPTH = 12
SAMPLE_ROWS = 768
LEAST_SPLIT = 5
_NEVER = np.float32(3e38)
_SHARES = 1024
_CUT, _SURPLUS, _GAIN = range(3)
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


class _Sample(NamedTuple):
    """Rows with their columns in several random orders, so that a vector is a random set of them."""

    cells: Singles
    """(rows, places)"""
    columns: Links
    """(places,) The column at each place."""
    shares: Singles
    """Uniform numbers, which say where in a node's range to cut."""
    trees: int
    tries: int


def grow_partitions(
    rows: Singles, completed: Singles, groups: Indices, random: np.random.Generator, runtime: Runtime
) -> Partitions:
    chosen, width = random.permutation(len(rows))[: 8 * SAMPLE_ROWS], len(groups)
    orders = np.tile(np.arange(width, dtype=np.int32), (3 + 3 * LANES // width, 1))
    columns = random.permuted(orders, axis=1).ravel()
    affordable = min(MOST_VISITS // min(len(rows), SAMPLE_ROWS), MOST_TREES)
    sample = _Sample(
        completed[chosen].take(columns, axis=1),
        columns,
        random.random(_SHARES + LANES, np.float32),
        trees=int(np.clip(2 * groups[-1], LEAST_TREES, affordable)),
        tries=int(np.sqrt(width)) + 2,
    )
    shape = width, sample.trees, min(NODES, 2 * len(rows))
    grown = Partitions(
        np.zeros(shape, np.int32),
        np.full(shape, _NEVER),
        np.zeros(shape, np.int32),
        np.zeros(shape, np.float32),
    )
    # The threads write each column's trees in place, since they are many and small.
    for _ in runtime.map_nearby(
        _grow_columns, (sample, rows[chosen], groups, grown), blocks(width, -(-width // 4))
    ):
        pass
    return grown


def _grow_columns(shared: tuple[_Sample, Singles, Indices, Partitions], targets: slice) -> None:
    sample, rows, groups, grown = shared
    for target in range(targets.start, targets.stop):
        allowed = (groups[sample.columns] != groups[target]).astype(np.float32)
        arrays = grown.column[target], grown.threshold[target], grown.child[target], grown.value[target]
        _grow(sample, rows[:, target].copy(), allowed, target, *arrays)


@kernel
def _grow(
    sample: _Sample,
    targets: Singles,
    allowed: Singles,
    seed: int,
    column: Links,
    threshold: Singles,
    child: Links,
    value: Singles,
) -> None:
    """Grow each tree breadth first, on its own run of the rows that know the target, until it is full."""
    donors, most = np.flatnonzero(~np.isnan(targets)), value.shape[1]
    size = min(len(donors), SAMPLE_ROWS)
    members, work = np.empty(size, np.uint32), np.empty((3, LANES), np.float32)
    start, stop = np.zeros(NODES, np.uint64), np.full(NODES, size, np.uint64)
    for tree in range(sample.trees if size > 0 else 0):
        nodes = 1
        for k in range(size):
            members[k] = donors[(tree * size + k) % len(donors)]
            value[tree, 0] += targets[members[k]] / size
        for node in range(most):
            child[tree, node] = node
            first, last, mean = start[node], stop[node], value[tree, node]
            if node >= nodes or nodes + 2 > most or last - first < LEAST_SPLIT:
                continue
            draw = _hash((seed * MOST_TREES + tree) * NODES + node)
            window = draw % (len(allowed) - LANES)
            _try_cuts(sample, targets, members, first, last, mean, window, (draw >> 12) % _SHARES, work)
            best, best_gain = -1, 1e-9
            for lane in range(sample.tries):
                # A tie goes to the earlier cut, whatever the rounding.
                if work[_GAIN, lane] * allowed[window + lane] > 1.001 * best_gain:
                    best, best_gain = lane, work[_GAIN, lane]
            if best < 0:
                continue
            middle, place, cut = first, np.uint64(window + best), work[_CUT, best]
            for k in range(first, last):
                member = members[k]
                members[k], members[middle] = members[middle], member
                middle += np.uint64(sample.cells[member, place] <= cut)
            column[tree, node], threshold[tree, node], child[tree, node] = sample.columns[place], cut, nodes
            start[nodes], stop[nodes], start[nodes + 1], stop[nodes + 1] = first, middle, middle, last
            value[tree, nodes] = mean - work[_SURPLUS, best] / (middle - first)
            value[tree, nodes + 1] = mean + work[_SURPLUS, best] / (last - middle)
            nodes += 2


@helper
def _try_cuts(
    sample: _Sample,
    targets: Singles,
    members: NDArray[np.uint32],
    first: int,
    last: int,
    mean: float,
    window: int,
    share: int,
    work: Singles,
) -> None:
    """A random cut in each lane: its threshold, the sum over `mean` of the targets past it, and its gain."""
    low, high = repeat(_NEVER), repeat(-_NEVER)
    for k in range(first, last):
        cells = load(sample.cells, (members[k], window))
        low, high = lesser(low, cells), greater(high, cells)
    cut = low + load(sample.shares, (share,)) * (high - low)
    above, surplus = repeat(0), repeat(0)
    for k in range(first, last):
        past = below(cut, load(sample.cells, (members[k], window)))
        above += past
        surplus += past * (targets[members[k]] - mean)
    balance = above * (last - first - above)
    store(work, (_CUT, 0), cut)
    store(work, (_SURPLUS, 0), surplus)
    store(work, (_GAIN, 0), below(0, balance) * surplus * surplus / greater(balance, 1))


@helper
def _hash(number: int) -> int:
    """In place of a generator, so that a change in one tree leaves the draws of the others alone."""
    bits = np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.int64(bits >> np.uint64(34)))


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
