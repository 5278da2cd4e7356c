"""The training rows, in leaves of near rows, and the search for the leaves around a receiver.

A receiver reads a fixed number of leaves, its pool, whatever the size of the table. That is what makes the
method linear in the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Annotated, NamedTuple, Self

import numpy as np

from app.core.arrays import Axes, Indices, Singles
from app.core.compiled import helper, kernel
from app.core.pyramid.algebra import FAR, pick_least
from app.core.pyramid.lanes import LANES, aligned, load, padded, store
from app.core.runtime import Runtime

POOL_LEAVES = 64
# A wide table gets a smaller pool, so that a search reads about this many cells.
POOL_CELLS = 2**17
LEAST_POOL_LEAVES = 8
# A branch is LANES leaves. The pool is drawn from this many branches.
BRANCHES = 32
# In a distance, a receiver's filled cell counts this much of a known one.
FILLED_WEIGHT = 0.4
_BATCH_ROWS = 50_000


class Tier(NamedTuple):
    """Points in blocks of LANES: the donors, the centres of their leaves, or those of the branches."""

    values: Singles
    """(blocks, columns, LANES)"""
    offset: Singles
    """(blocks, LANES) Added to a distance: FAR in a slot with no point, else a trifle that breaks ties."""


class Tree(NamedTuple):
    donors: Tier
    doubt: Singles
    leaves: Tier
    branches: Tier
    pool_leaves: int


class Search(NamedTuple):
    """The work arrays of one thread. `query` holds a receiver's values, then their weights."""

    query: Singles
    distances: Singles
    pool: Indices
    branches: Indices


@dataclass(frozen=True)
class Donors:
    values: Annotated[Singles, Axes("leaves columns 32")]
    doubt: Annotated[Singles, Axes("leaves columns 32")]
    """0 at a known cell, and the likely error at a filled one."""
    count: int

    def __post_init__(self) -> None:
        if self.count < 1 or -(-self.count // LANES) != len(self.values):
            raise ValueError("the number of donors does not match their leaves")

    @classmethod
    def of(cls, completed: Singles, doubt: Singles) -> Self:
        """From rows that are already in the order of `arrange`."""
        return cls(in_blocks(completed, 0), in_blocks(doubt, 1), len(completed))

    def with_known(self, slots: Indices, columns: Indices, values: Singles) -> Self:
        at = slots // LANES, columns, slots % LANES
        changed = replace(self, values=aligned(self.values), doubt=aligned(self.doubt))
        changed.values[at], changed.doubt[at] = values, 0
        return changed

    @cached_property
    def tree(self) -> Tree:
        donors = _tier(self.values, self.count)
        leaves = _centres(donors)
        affordable = max(POOL_CELLS // (LANES * self.values.shape[1]), LEAST_POOL_LEAVES)
        return Tree(donors, self.doubt, leaves, _centres(leaves), min(POOL_LEAVES, affordable))


def in_blocks(rows: Singles, padding: float) -> Singles:
    whole = np.full((-(-len(rows) // LANES) * LANES, rows.shape[1]), padding, np.float32)
    whole[: len(rows)] = rows
    return aligned(whole.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1))


def _tier(values: Singles, count: int) -> Tier:
    trifle = 1e-6 * (1 + np.arange(count) * 0.618034 % 1)
    return Tier(values, padded(trifle, FAR).reshape(-1, LANES))


def _centres(tier: Tier) -> Tier:
    members = (tier.offset < FAR / 2).sum(axis=1, keepdims=True, dtype=np.float32)
    return _tier(in_blocks(tier.values.sum(axis=2) / members, 0), len(members))


def arrange(completed: Singles, runtime: Runtime) -> Indices:
    """An order of the rows in which each leaf, and each branch, holds near rows."""
    if len(completed) <= LEAST_POOL_LEAVES * LANES:
        return np.arange(len(completed))
    # Clipped, so that a few outliers do not decide the direction of a cut.
    points = completed.clip(-3, 3)
    order = np.arange(len(points))
    spans = [(0, len(points))]
    while spans:
        # Spans do not overlap, so threads can cut them side by side.
        batches = np.array_split(np.array(spans), min(len(spans), 1 + len(points) // _BATCH_ROWS))
        spans = list(chain.from_iterable(runtime.map_nearby(_halve_batch, (points, order), batches)))
        runtime.progress(0)
    return order


def _halve_batch(shared: tuple[Singles, Indices], spans: Indices) -> list[tuple[int, int]]:
    return _halve(*shared, spans)


@kernel
def _halve(points: Singles, order: Indices, spans: Indices) -> list[tuple[int, int]]:
    """Cut each span of `order` across its longest direction. Returns the halves that are still too long."""
    columns = points.shape[1]
    halves = []
    for span in range(len(spans)):
        start, stop = spans[span, 0], spans[span, 1]
        sample = np.empty((min(stop - start, 128), columns), np.float32)
        centre = np.zeros(columns, np.float32)
        for k in range(len(sample)):
            for column in range(columns):
                sample[k, column] = points[order[start + k * (stop - start) // len(sample)], column]
                centre[column] += sample[k, column] / len(sample)
        sample -= centre
        direction = sample[0] + np.float32(0.01)
        for _ in range(4):
            direction = (sample @ direction) @ sample
            direction /= np.float32(np.sqrt(direction @ direction) + 1e-20)
        along = np.zeros(stop - start, np.float32)
        for k in range(stop - start):
            for column in range(columns):
                along[k] += points[order[start + k], column] * direction[column]
        unit = LANES * LANES if stop - start > LANES * LANES else LANES
        middle = start + (stop - start + unit) // (2 * unit) * unit
        members = order[start:stop].copy()
        for k, member in enumerate(np.argsort(along)):
            order[start + k] = members[member]
        for half in ((start, middle), (middle, stop)):
            if half[1] - half[0] > LANES:
                halves.append(half)
    return halves


@kernel
def new_search(tree: Tree) -> Search:
    blocks = max(POOL_LEAVES, BRANCHES, len(tree.branches.values))
    query = np.zeros((2, tree.doubt.shape[1]), np.float32)
    return Search(
        query, np.empty((blocks, LANES), np.float32), np.empty(blocks, np.intp), np.empty(blocks, np.intp)
    )


@helper
def aim(search: Search, completed: Singles, rows: Singles, row: int, filled_weight: float) -> None:
    for column in range(rows.shape[1]):
        search.query[0, column] = completed[row, column]
        search.query[1, column] = filled_weight if np.isnan(rows[row, column]) else 1


@helper
def find_pool(tree: Tree, search: Search) -> int:
    """Put the leaves nearest to the query in `search.pool`, and return how many they are."""
    if len(tree.doubt) <= tree.pool_leaves:
        for leaf in range(len(tree.doubt)):
            search.pool[leaf] = leaf
        return len(tree.doubt)
    for block in range(len(tree.branches.values)):
        search.pool[block] = block
    branches = _descend(
        tree.branches, search, search.pool, len(tree.branches.values), BRANCHES, search.branches
    )
    return _descend(tree.leaves, search, search.branches, branches, tree.pool_leaves, search.pool)


@helper
def _descend(tier: Tier, search: Search, blocks: Indices, count: int, wanted: int, nearest: Indices) -> int:
    for k in range(count):
        distance = load(tier.offset, (blocks[k], 0))
        for column in range(search.query.shape[1]):
            apart = load(tier.values, (blocks[k], column, 0)) - search.query[0, column]
            distance += apart * apart * search.query[1, column]
        store(search.distances, (k, 0), distance)
    found = pick_least(search.distances, count, wanted, nearest)
    for k in range(found):
        nearest[k] = blocks[nearest[k] // LANES] * LANES + nearest[k] % LANES
    return found
