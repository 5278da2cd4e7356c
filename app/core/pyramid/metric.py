"""Learning each column's metric: stochastic descent on the error of known cells, each left out in turn."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from app.core.arrays import Axes, Floats, Indices, Singles
from app.core.compiled import helper, kernel
from app.core.groups import group_widths
from app.core.pyramid.algebra import FAR
from app.core.pyramid.donors import FILLED_WEIGHT, POOL_LEAVES, Search, aim, find_pool, new_search
from app.core.pyramid.focused_levels import (
    DOUBT,
    FILLED,
    GATE,
    GATE_BY_DISTANCE,
    GATE_BY_MASS,
    KNOBS,
    TAIL,
    TERMS,
    VALUES,
    Cell,
    Lens,
    gate,
    measure,
    new_cell,
    prepare,
    terms,
    widest_kernel,
)
from app.core.pyramid.lanes import LANES, load, repeat, store, total
from app.core.runtime import Runtime

# The descent moves one vector: the knobs, a log weight for each term, and one for each column and term.
_FIRST_OWN = KNOBS + TERMS
_START = (-1.5, 1.5, 0.5, 0.3, 1.4, 3.2, 1.8)
SHARED_STEPS = 600
STEPS_PER_COLUMN = 800
MOST_STEPS = 16_000
EPOCHS = 3
# From here on a step waits mostly for memory, and the columns are worth sending to other machines.
FAR_ROWS = 50_000
# Step sizes for the common part of the vector and for the part of each column: together, then alone.
SHARED_RATES = (0.06, 0.015)
OWN_RATES = (0.025, 0.05)
# Errors are clipped at this many times their typical size, so that one outlier does not steer the metric.
CLIP = 4


@dataclass(frozen=True)
class Metrics:
    weights: Annotated[Singles, Axes("columns compared 3")]
    knobs: Annotated[Singles, Axes("columns 4")]


class Lesson(NamedTuple):
    """The donors as training rows, in the order of their slots."""

    lens: Lens
    relevance: Singles
    rows: Singles
    completed: Singles


def learn_metrics(lesson: Lesson, groups: Indices, random: np.random.Generator, runtime: Runtime) -> Metrics:
    """All columns learn one shape of metric together; each then adjusts its own, if steps remain."""
    columns, compared = lesson.relevance.shape
    sample = random.permutation(len(lesson.rows))[: 8 * STEPS_PER_COLUMN]
    known = ~np.isnan(lesson.rows[sample])
    cells = random.choice(np.flatnonzero(known), min(SHARED_STEPS, known.sum()), replace=False)
    start = np.concatenate([_START, np.zeros(compared * TERMS)])
    shared = _descend(lesson, sample[cells // columns], cells % columns, start, SHARED_RATES, known.sum())
    vectors = np.tile(shared, (columns, 1))
    # A category's indicators share the steps of one column.
    steps = min(STEPS_PER_COLUMN, MOST_STEPS // (groups[-1] + 1)) // group_widths(groups)
    learners = np.flatnonzero(steps >= STEPS_PER_COLUMN // 8).tolist()
    spread = runtime.map if len(lesson.rows) >= FAR_ROWS else runtime.map_nearby
    courses = [(column, sample[known[:, column]], int(steps[column])) for column in learners]
    for column, vector in zip(learners, spread(_learn_column, (lesson, shared), courses), strict=True):
        vectors[column] = vector
        runtime.progress((column + 1) / columns)
    logs = vectors[:, _FIRST_OWN:].reshape(columns, compared, TERMS) + vectors[:, None, KNOBS:_FIRST_OWN]
    vectors[:, FILLED] = np.exp(vectors[:, FILLED])
    weights = lesson.relevance[:, :, None] * np.exp(logs)
    return Metrics(weights.astype(np.float32), vectors[:, :KNOBS].astype(np.float32))


def _learn_column(shared: tuple[Lesson, Floats], course: tuple[int, Indices, int]) -> Floats:
    (lesson, start), (column, slots, steps) = shared, course
    visits = np.tile(slots[:steps], EPOCHS)[:steps]
    return _descend(lesson, visits, np.full(len(visits), column), start, OWN_RATES, len(slots))


@kernel
def _descend(
    lesson: Lesson, slots: Indices, targets: Indices, start: Floats, rates: tuple[float, float], evidence: int
) -> Floats:
    """RMSprop, one known cell at a step. The fewer cells of `evidence`, the more it keeps to `start`."""
    lens, relevance, rows, completed = lesson
    compared = relevance.shape[1]
    search, cell = new_search(lens.tree), new_cell(compared)
    vector, gradient, power = start.copy(), np.zeros(len(start)), np.zeros(len(start))
    weights, knobs = np.empty((compared, TERMS), np.float32), np.empty(KNOBS, np.float32)
    slopes, active = np.empty((POOL_LEAVES, LANES), np.float32), np.empty(POOL_LEAVES, np.intp)
    typical_square = 0.3
    for step in range(len(slots)):
        slot, target = slots[step], targets[step]
        for k in range(KNOBS):
            knobs[k] = vector[k]
        for c in range(compared):
            for term in range(TERMS):
                log = vector[KNOBS + term] + vector[_FIRST_OWN + c * TERMS + term]
                weights[c, term] = relevance[target, c] * np.exp(np.float32(log))
        prepare(lens, cell, rows, slot, target, weights, np.exp(knobs[FILLED]))
        aim(search, completed, rows, slot, FILLED_WEIGHT)
        search.query[0, target], search.query[1, target] = cell.work[VALUES, 0], FILLED_WEIGHT
        leaves = find_pool(lens.tree, search)
        nearest = measure(lens, cell, search, leaves, target, slot)
        if not nearest < FAR / 2:
            continue
        error = _differentiate(
            lens,
            cell,
            search,
            leaves,
            target,
            nearest,
            knobs,
            rows[slot, target],
            CLIP * np.sqrt(typical_square),
            slopes,
            active,
            gradient,
        )
        typical_square += 0.01 * (error * error + 1e-8 - typical_square)
        memory, mean_power = max(1 / (step + 1), 0.005), 0.0
        for k in range(len(vector)):
            gradient[k] += typical_square * (vector[k] - start[k]) / evidence
            power[k] += memory * (gradient[k] ** 2 - power[k])
            mean_power += power[k] * (k >= _FIRST_OWN) / len(vector)
        cooling = min(1.0, 2 * (1 - step / len(slots)))
        for k in range(len(vector)):
            move = (
                cooling
                * (rates[0] if k < _FIRST_OWN else rates[1])
                * gradient[k]
                / np.sqrt(power[k] + 0.1 * mean_power + 1e-14)
            )
            vector[k] = min(max(vector[k] - move, -9), 9)
    return vector


@helper
def _differentiate(
    lens: Lens,
    cell: Cell,
    search: Search,
    leaves: int,
    target: int,
    nearest: float,
    knobs: Singles,
    truth: float,
    clip: float,
    slopes: Singles,
    active: Indices,
    gradient: Floats,
) -> float:
    """Set the gradient of half the squared error of the gated estimate, and return the clipped error."""
    values, linear = lens.tree.donors.values, cell.work[VALUES, 0]
    masses, sums = repeat(0), repeat(0)
    for k in range(leaves):
        weight = widest_kernel(nearest, load(cell.distances, (k, 0)))
        weight *= weight
        store(slopes, (k, 0), weight)
        masses += weight
        sums += weight * load(values, (search.pool[k], target, 0))
    mass = total(masses)
    mean, trust = total(sums) / mass, gate(knobs, mass, nearest)
    error = min(max(linear + trust * (mean - linear) - truth, -clip), clip)
    by_odds = error * (mean - linear) * trust * (1 - trust)
    for k in range(_FIRST_OWN):
        gradient[k] = 0
    gradient[GATE] = by_odds
    gradient[GATE_BY_MASS] = by_odds * np.log(mass)
    gradient[GATE_BY_DISTANCE] = -by_odds * np.log(nearest / TAIL)
    # Most leaves carry next to no weight, and the second pass skips them.
    count = 0
    for k in range(leaves):
        weight = load(slopes, (k, 0))
        slope = weight * (load(values, (search.pool[k], target, 0)) - mean) / load(cell.distances, (k, 0))
        store(slopes, (k, 0), slope * (-error * trust * TAIL / mass))
        active[count] = k
        count += total(weight) > 0.1 * mass / leaves
    for c in range(len(cell.query)):
        by_squared, by_rooted, by_differs = repeat(0), repeat(0), repeat(0)
        for k in range(count):
            at = search.pool[active[k]], lens.related[target, c + 1], 0
            squared, rooted, differs = terms(
                load(lens.ranked, at), load(lens.tree.doubt, at), cell.query[c, 0], cell.query[c, 1]
            )
            slope = load(slopes, (active[k], 0))
            by_squared += slope * squared
            by_rooted += slope * rooted
            by_differs += slope * differs
        parts = (
            total(by_squared) * cell.query[c, 2],
            total(by_rooted) * cell.query[c, 3],
            total(by_differs) * cell.query[c, 4],
        )
        whole = parts[0] + parts[1] + parts[2]
        gradient[FILLED] += whole * (cell.work[DOUBT, c + 1] > 0)
        for term in range(TERMS):
            gradient[KNOBS + term] += parts[term]
            # A column's three terms tend to matter together.
            gradient[_FIRST_OWN + c * TERMS + term] = parts[term] + whole / 2
    return error
