"""The row direction: kernels of halving width over a receiver's nearest donors, then kriging on them."""

from typing import NamedTuple

import numpy as np

from app.core.arrays import Indices, Singles
from app.core.compiled import helper, kernel
from app.core.pyramid.algebra import FAR, dot, invert, invert_part, pick_least, whole_vectors
from app.core.pyramid.donors import FILLED_WEIGHT, Search, Tree, aim, find_pool, new_search
from app.core.pyramid.lanes import LANES, below, count_from, load, repeat, root, store, total

WIDTHS = 4
FIRST_ROUND_WIDTH = 2
# In an average, a donor's filled cell counts this much of a known one.
FILLED_SHARE = 0.15
# In a distance, a filled cell of a donor adds this share of its variance.
DOUBT_SHARE = 0.6
# Kriging's range, in mean squared distances to the donors; and its noise on a known and on a filled cell.
REACH = 4
KNOWN_NOISE, FILLED_NOISE = 0.01, 0.25


class Neighbours(NamedTuple):
    """A receiver's nearest donors, one in each lane, and the work arrays for them."""

    picked: Indices
    values: Singles
    """(columns, donors)"""
    doubt: Singles
    weights: Singles
    """(WIDTHS, donors)"""
    system: Singles
    part: Singles
    work: Singles


@kernel
def _new_neighbours(donors: int, columns: int) -> Neighbours:
    width = whole_vectors(donors)
    return Neighbours(
        np.empty(donors, np.intp),
        np.zeros((columns, width), np.float32),
        np.zeros((columns, width), np.float32),
        np.zeros((WIDTHS, width), np.float32),
        np.zeros((donors, width), np.float32),
        np.zeros((donors, width), np.float32),
        np.zeros((4, width), np.float32),
    )


@kernel
def smooth_rows(
    tree: Tree, rows: Singles, completed: Singles, own_slots: Indices, donors: int, final: bool
) -> tuple[Singles, Singles]:
    """Estimates (levels, rows, columns), and the donors' deviation around each gap's estimate.

    A first round compares only the known cells of a row, and has one level. The `final` one compares its
    filled cells too, and has a level for each width, then kriging's. A row is never its own donor:
    `own_slots` says where it is among them, or -1.
    """
    count, columns = rows.shape
    estimates = np.empty((WIDTHS + 1 if final else 1, count, columns), np.float32)
    deviation = np.ones((count, columns), np.float32)
    search, near = new_search(tree), _new_neighbours(donors, columns)
    for row in range(count):
        aim(search, completed, rows, row, FILLED_WEIGHT if final else 0)
        found = _gather(tree, search, own_slots[row], near)
        for column in range(columns):
            for level in range(len(estimates)):
                estimates[level, row, column] = completed[row, column]
                if found > 0 and level < WIDTHS:
                    width = level if final else FIRST_ROUND_WIDTH
                    estimates[level, row, column] = _average(near, found, column, width, 0.0, 1)
            if found > 0 and final and np.isnan(rows[row, column]):
                deviation[row, column] = np.sqrt(
                    _average(near, found, column, 1, estimates[1, row, column], 2)
                )
        if found > 0 and final:
            _krige(near, found, rows, row, estimates)
    return estimates, deviation


@helper
def _gather(tree: Tree, search: Search, own_slot: int, near: Neighbours) -> int:
    """Copy the nearest donors into `near`, with their kernel weights. Returns how many there are."""
    leaves, columns = find_pool(tree, search), len(near.values)
    for k in range(leaves):
        leaf = search.pool[k]
        distance = load(tree.donors.offset, (leaf, 0))
        for column in range(columns):
            apart = load(tree.donors.values, (leaf, column, 0)) - search.query[0, column]
            doubt = load(tree.doubt, (leaf, column, 0))
            distance += (apart * apart + doubt * doubt * DOUBT_SHARE) * search.query[1, column]
        store(search.distances, (k, 0), distance)
        if own_slot // LANES == leaf:
            search.distances[k, own_slot % LANES] = FAR
    found = pick_least(search.distances, leaves, len(near.picked), near.picked)
    nearest, mean = FAR, 0.0
    for donor in range(found):
        k, lane = near.picked[donor] // LANES, near.picked[donor] % LANES
        nearest = min(nearest, search.distances[k, lane])
        mean += search.distances[k, lane] / found
        for column in range(columns):
            near.values[column, donor] = tree.donors.values[search.pool[k], column, lane]
            near.doubt[column, donor] = tree.doubt[search.pool[k], column, lane]
    base_width = 0.7 * (mean - nearest) + 0.01 * mean + 1e-4
    for donor in range(near.weights.shape[1]):
        weight = 0.0
        if donor < found:
            k, lane = near.picked[donor] // LANES, near.picked[donor] % LANES
            weight = np.exp(max((nearest - search.distances[k, lane]) / (2 * base_width), -8))
        for level in range(WIDTHS):
            near.weights[level, donor] = weight
            weight *= weight
    return found


@helper
def _average(near: Neighbours, found: int, column: int, level: int, around: float, power: int) -> float:
    """The kernel's mean of a column's differences from `around`, to the power 1 or 2."""
    mass, moment = repeat(0), repeat(0)
    for at in range(0, found, LANES):
        trust = 1 - (1 - FILLED_SHARE) * below(0, load(near.doubt, (column, at)))
        weight, apart = load(near.weights, (level, at)) * trust, load(near.values, (column, at)) - around
        mass += weight
        moment += weight * (apart if power == 1 else apart * apart)
    return total(moment) / total(mass)  # type: ignore[no-any-return]


@helper
def _krige(near: Neighbours, found: int, rows: Singles, row: int, estimates: Singles) -> None:
    """A Gaussian process through the donors, over the receiver's known cells.

    Unlike an average, it follows the local slope and does not count a clump of donors many times.
    """
    system, work, columns = near.system, near.work, len(near.values)
    # The rows of `work`: covariances with the receiver, the donors' doubt, and two for the solves.
    reach = 1e-6
    for at in range(0, found, LANES):
        distance, doubts = repeat(0), repeat(0)
        for column in range(columns):
            if not np.isnan(rows[row, column]):
                apart, doubt = (
                    load(near.values, (column, at)) - rows[row, column],
                    load(near.doubt, (column, at)),
                )
                distance += apart * apart
                doubts += doubt * doubt * DOUBT_SHARE
        store(work, (0, at), distance + doubts)
        store(work, (1, at), doubts)
        reach += REACH * total((distance + doubts) * below(count_from(at), found)) / found
    for at in range(0, found, LANES):
        present = below(count_from(at), found)
        for donor in range(found):
            distance = load(work, (1, at)) + work[1, donor]
            for column in range(columns):
                if not np.isnan(rows[row, column]):
                    apart = load(near.values, (column, at)) - near.values[column, donor]
                    distance += apart * apart
            store(system, (donor, at), present * (1 + 1 / root(1 + distance / reach)))
        store(work, (0, at), present * (1 + 1 / root(1 + load(work, (0, at)) / reach)))
    for donor in range(found):
        system[donor, donor] = 2 + KNOWN_NOISE
    invert(system, found)
    for donor in range(found):
        work[1, donor] = dot(system, donor, work, 0, found)
    for column in range(columns):
        if np.isnan(rows[row, column]):
            estimates[WIDTHS, row, column] = _predict(near, found, column, estimates[0, row, column])


@helper
def _predict(near: Neighbours, found: int, column: int, level: float) -> float:
    """Kriging's estimate of one column, with extra noise on the donors that had it filled."""
    work, filled = near.work, 0
    for at in range(0, found, LANES):
        store(work, (2, at), (load(near.values, (column, at)) - level) * below(count_from(at), found))
    for donor in range(found):
        near.picked[filled] = donor
        filled += near.doubt[column, donor] > 0
    invert_part(near.system, near.picked, filled, 1 / FILLED_NOISE, near.part)
    for k in range(filled):
        work[3, k] = dot(near.system, near.picked[k], work, 2, found)
    for k in range(filled):
        work[2, near.picked[k]] -= dot(near.part, k, work, 3, filled)
    return level + dot(work, 1, work, 2, found)
