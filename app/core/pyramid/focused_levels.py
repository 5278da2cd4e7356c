"""The focused levels: for each gap, kernels over the donors that know its column, in that column's metric.

The metric compares the most related columns in three ways: the squared difference, its fourth root, which
forgives a few large differences, and whether the cells differ at all, which finds copies, grids and codes.
"""

from typing import Any, NamedTuple

import numpy as np

from app.core.arrays import Indices, Singles
from app.core.compiled import helper, kernel
from app.core.pyramid.algebra import FAR
from app.core.pyramid.donors import FILLED_WEIGHT, POOL_LEAVES, Search, Tree, aim, find_pool, new_search
from app.core.pyramid.focus import condition_on_focus
from app.core.pyramid.lanes import (
    LANES,
    below,
    least,
    lesser,
    load,
    magnitude,
    repeat,
    root,
    store,
    total,
)
from app.core.pyramid.ranks import rank

WIDTHS = 4
TERMS = 3
# The kernel is (1 + distance / TAIL) ** -TAIL: an exponential that widens where the nearest donor is far.
TAIL = 16
# A column's row of `Metrics.knobs`.
FILLED, GATE, GATE_BY_MASS, GATE_BY_DISTANCE = range(4)
KNOBS = 4
# Rows of `Cell.work` past the ones that `condition_on_focus` uses.
VALUES, DOUBT = LANES + 2, LANES + 3


class Lens(NamedTuple):
    """The arrays of the donors and of the `Focus` that these kernels read."""

    tree: Tree
    ranked: Singles
    knots: Singles
    related: Indices
    precision: Singles
    mean: Singles


class Cell(NamedTuple):
    """The work arrays for one gap."""

    missing: Indices
    work: Singles
    query: Singles
    """(compared, 2 + TERMS) A receiver's ranked value, its doubt, and the weight of each term."""
    distances: Singles
    """(pool leaves, LANES)"""


@kernel
def new_cell(compared: int) -> Cell:
    return Cell(
        np.zeros(LANES, np.intp),
        np.zeros((LANES + 4, LANES), np.float32),
        np.zeros((compared, 2 + TERMS), np.float32),
        np.zeros((POOL_LEAVES, LANES), np.float32),
    )


@helper
def prepare(
    lens: Lens, cell: Cell, rows: Singles, row: int, target: int, weights: Singles, filled: float
) -> None:
    """Fill `cell.query` for one gap. `weights` is (compared, TERMS); a filled cell counts `filled` of it."""
    condition_on_focus(lens.related, lens.precision, lens.mean, rows, row, target, cell.missing, cell.work)
    for k in range(len(cell.query)):
        doubt = cell.work[DOUBT, k + 1]
        ranked, surprise = rank(lens.knots, lens.related[target, k + 1], cell.work[VALUES, k + 1])
        share = filled if doubt > 0 else 1
        cell.query[k, 0], cell.query[k, 1] = ranked, 0.2 * doubt
        cell.query[k, 2] = weights[k, 0] * share
        cell.query[k, 3] = weights[k, 1] * share
        cell.query[k, 4] = 0 if doubt > 0 else weights[k, 2] * surprise


@helper
def terms(ranked: Any, doubt: Any, value: float, own_doubt: float) -> tuple[Any, Any, Any]:
    """How a leaf's cells differ from the receiver's. A filled cell is neither a match nor a clear miss."""
    apart = magnitude(ranked - value) + (doubt * 0.4 + own_doubt)
    return apart * apart, root(apart), below(1e-6, apart) - 0.3 * below(0, doubt)


@helper
def measure(lens: Lens, cell: Cell, search: Search, leaves: int, target: int, own_slot: int) -> float:
    """Set `cell.distances` to TAIL plus each pool donor's distance, and return the least of them."""
    query, ranked, doubts, nearest = cell.query, lens.ranked, lens.tree.doubt, repeat(FAR)
    for k in range(leaves):
        leaf = search.pool[k]
        distance = TAIL + FAR * below(0, load(doubts, (leaf, target, 0)))
        for c in range(len(query)):
            at = leaf, lens.related[target, c + 1], 0
            squared, rooted, differs = terms(load(ranked, at), load(doubts, at), query[c, 0], query[c, 1])
            distance += squared * query[c, 2] + rooted * query[c, 3] + differs * query[c, 4]
        store(cell.distances, (k, 0), distance)
        if own_slot // LANES == leaf:
            cell.distances[k, own_slot % LANES] = FAR
        nearest = lesser(nearest, load(cell.distances, (k, 0)))
    return least(nearest)  # type: ignore[no-any-return]


@helper
def widest_kernel(nearest: float, distances: Any) -> Any:
    """The square root of each donor's kernel. Remote donors get 0, which spares the slow subnormals."""
    ratio = nearest / distances
    weight = ratio * ratio * below(0.25, ratio)
    weight *= weight
    return weight * weight


@helper
def gate(knobs: Singles, mass: float, nearest: float) -> float:
    """How far to move from the linear estimate to the donors': more where they are many and near."""
    odds = knobs[GATE] + knobs[GATE_BY_MASS] * np.log(mass) - knobs[GATE_BY_DISTANCE] * np.log(nearest / TAIL)
    return 1 / (1 + np.exp(-odds))  # type: ignore[no-any-return]


@kernel
def smooth_focused(
    lens: Lens,
    weights: Singles,
    knobs: Singles,
    rows: Singles,
    completed: Singles,
    own_slots: Indices,
    wanted: Any,
) -> tuple[Singles, Singles]:
    """At the `wanted` cells, (1 + WIDTHS, cells): the focused linear estimate, then one for each width.

    Also returns the donors' deviation around each cell's estimate.
    """
    estimates = np.empty((1 + WIDTHS, np.count_nonzero(wanted)), np.float32)
    deviation = np.empty(estimates.shape[1], np.float32)
    search, cell, done = new_search(lens.tree), new_cell(weights.shape[1]), 0
    for row in range(len(rows)):
        aim(search, completed, rows, row, FILLED_WEIGHT)
        leaves = find_pool(lens.tree, search)
        for target in range(rows.shape[1]):
            if wanted[row, target]:
                prepare(lens, cell, rows, row, target, weights[target], knobs[target, FILLED])
                nearest = measure(lens, cell, search, leaves, target, own_slots[row])
                deviation[done] = _average(
                    lens, cell, search, leaves, target, nearest, knobs[target], estimates[:, done]
                )
                done += 1
    return estimates, deviation


@helper
def _average(
    lens: Lens,
    cell: Cell,
    search: Search,
    leaves: int,
    target: int,
    nearest: float,
    knobs: Singles,
    out: Singles,
) -> float:
    linear = cell.work[VALUES, 0]
    for level in range(1 + WIDTHS):
        out[level] = linear
    if not nearest < FAR / 2:
        return cell.work[DOUBT, 0]  # type: ignore[no-any-return]
    mass8 = mass16 = mass32 = sum8 = sum16 = sum32 = squares = repeat(0)
    for k in range(leaves):
        value = load(lens.tree.donors.values, (search.pool[k], target, 0)) - linear
        weight = widest_kernel(nearest, load(cell.distances, (k, 0)))
        mass8, sum8 = mass8 + weight, sum8 + weight * value
        weight *= weight
        mass16, sum16, squares = mass16 + weight, sum16 + weight * value, squares + weight * value * value
        weight *= weight
        mass32, sum32 = mass32 + weight, sum32 + weight * value
    mass = total(mass16)
    shift, trust = total(sum16) / mass, gate(knobs, mass, nearest)
    out[1] += total(sum8) / total(mass8)
    out[2] += shift
    out[3] += trust * shift
    out[4] += total(sum32) / total(mass32)
    return np.sqrt(max(total(squares) / mass - shift * shift, 0))  # type: ignore[no-any-return]
