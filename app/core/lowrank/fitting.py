"""From parameters to a `Fit`: what the low-rank methods do before and after their solver."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Field

from app.core.arrays import Floats, Mask
from app.core.budget import require_time
from app.core.lowrank.iteration import Completion, Known, Solution, Stop
from app.core.lowrank.model import FactorModel
from app.core.lowrank.svd import decomposition_seconds, largest_singular_value
from app.core.method import Context, Estimate, Fit, Parameters, Report
from app.core.notices import Notice
from app.core.runtime import Runtime
from app.core.tuning import Candidate, Tuned, tune

Solver = Callable[[Known, Runtime], Callable[[Candidate], Solution]]
"""Sets up on a matrix. What it returns is called for each candidate in turn, so it can start warm."""

TUNING = Stop(tolerance=1e-2, max_iterations=100)
# A rank that fits the known cells to this share of their deviation is exact: more would only be freer.
EXACT = 1e-4
NEARLY_EXACT = 0.15
TUNING_ROWS = 20_000
TUNING_SHARE = 0.7
THRESHOLD_SHARES = (2.0, *(0.8 * 0.6**step for step in range(23)))
"""Of the largest singular value. The first keeps nothing."""
# A threshold that is tuned on real data seldom keeps more factors.
USUAL_RANK = 200

Threshold = Annotated[float, Field(ge=0, le=1e150)]
Thresholds = Annotated[list[Threshold], Field(min_length=1, max_length=100)]
Rank = Annotated[
    int | None,
    Field(ge=0, description="How many factors to keep; 0 gives column means. By default, tuned."),
]
MaxIterations = Annotated[int, Field(ge=1, description="Past this, the reply says `converged: false`.")]


class IterativeParameters(Parameters):
    tolerance: float = Field(
        default=1e-3,
        ge=0,
        description="Stop when a step moves the fills by less than this share of the residual.",
    )
    max_iterations: MaxIterations = 1000

    def stop(self) -> Stop:
        return Stop(self.tolerance, self.max_iterations)


class FixedRankParameters(IterativeParameters):
    rank: Rank = None
    regularize: bool | None = Field(
        default=None,
        description="Shrink each factor by the share that noise explains, which keeps rows with few known "
        "cells from wild fills. By default, where `rank` is not given or the plain fit goes wild.",
    )

    def refers_to_raw_matrix(self) -> bool:
        return self.rank is not None

    def fits_intercepts(self) -> bool:
        """The means of a column's known cells are a little off, which would cost a factor to mend."""
        return self.scaling_mode() == "columns"


FixedRank = TypeVar("FixedRank", bound=FixedRankParameters)


def admit(matrix: Floats, name: str, rank: int | None, iterations: int, context: Context) -> Known:
    """Refuse a size that this many decompositions would take past the deadline."""
    seconds = iterations * decomposition_seconds(matrix.shape, USUAL_RANK if rank is None else rank)
    require_time(seconds, name, matrix.shape, context.runtime)
    return Known(matrix)


def choose(
    known: Known,
    candidates: Sequence[Candidate],
    solver: Solver[Candidate],
    context: Context,
    until_exact: bool = False,
    **search: Any,
) -> Tuned[Candidate]:
    def path(masked: Floats, hidden: Mask, values: Sequence[Candidate], runtime: Runtime) -> Iterator[Floats]:
        visible = Known(masked)
        solve = solver(visible, runtime)
        cells = np.flatnonzero(hidden)
        exact = EXACT * visible.deviation() if until_exact else -1.0
        for value in values:
            solution = solve(value)
            yield estimate_of(solution, visible).take(cells)
            if solution.errors and solution.errors[-1] <= exact:
                return

    searching = replace(context, runtime=context.runtime.between(0, TUNING_SHARE))
    return tune(known.matrix, candidates, path, searching, most_rows=TUNING_ROWS, **search)


def after_tuning(tuned: Tuned[Any], context: Context) -> Runtime:
    return context.runtime.between(TUNING_SHARE if tuned.tried else 0, 1)


def settle_rank(
    matrix: Floats, parameters: FixedRank, context: Context
) -> tuple[Known, Tuned[int], FixedRank]:
    """The known cells, the rank, and the parameters with what was left open filled in."""
    rank = parameters.rank
    known = admit(matrix, parameters.name, rank, 100 if rank is None else 30, context)
    regularize = rank is None if parameters.regularize is None else parameters.regularize
    tuned = (
        _choose_rank(known, regularize, parameters.fits_intercepts(), context)
        if rank is None
        else Tuned(min(rank, *matrix.shape))
    )
    settled = {"rank": tuned.choice, "regularize": regularize, "standardize": parameters.scaling_mode()}
    return known, tuned, parameters.model_copy(update=settled)


def _choose_rank(known: Known, regularize: bool, intercepts: bool, context: Context) -> Tuned[int]:
    ranks = [0]
    while (following := ranks[-1] + max(ranks[-1] // 8, 1)) < min(known.matrix.shape):
        if known.freedom(following) <= 0:
            break
        ranks.append(following)

    def solver(visible: Known, runtime: Runtime) -> Callable[[int], Solution]:
        completion = Completion(visible, runtime, intercepts)
        return lambda candidate: completion.hard(candidate, regularize, TUNING)

    tuned = choose(known, ranks, solver, context, until_exact=True, patience=3, favoured=len(ranks))
    if not tuned.errors or min(tuned.errors) > NEARLY_EXACT * tuned.errors[0]:
        return tuned
    # A spare factor of an exact matrix is free to take any value at the gaps, and the search skips ranks.
    rank, runtime = tuned.choice, context.runtime.between(TUNING_SHARE, TUNING_SHARE)
    while rank > 1:
        lower = Completion(known, runtime, intercepts).hard(rank - 1, regularize, Stop(1e-3, 300))
        if lower.errors[-1] > EXACT * known.deviation():
            break
        rank -= 1
    return replace(tuned, choice=rank)


def choose_threshold(known: Known, given: Sequence[float] | None, context: Context) -> Tuned[float]:
    """The best of the `given` thresholds, or of a path down from the largest singular value."""

    def solver(visible: Known, runtime: Runtime) -> Callable[[float], Solution]:
        completion = Completion(visible, runtime)
        return lambda threshold: completion.soft(threshold * sample_scale(visible, known), TUNING)

    if given is None:
        largest = largest_singular_value(known.zero_filled)
        return choose(known, [largest * share for share in THRESHOLD_SHARES], solver, context)
    return choose_given(known, given, solver, context)


def choose_given(
    known: Known, given: Sequence[float], solver: Solver[float], context: Context
) -> Tuned[float]:
    if len(given) == 1:
        return Tuned(given[0])
    falling = sorted(given, reverse=True)
    return choose(known, falling, solver, context, patience=len(given), favoured=0)


def sample_scale(sample: Known, whole: Known) -> float:
    """How much smaller the singular values are in a sample of the rows."""
    return float(np.sqrt(len(sample.matrix) / len(whole.matrix)))


def _centre_of(solution: Solution, known: Known) -> Floats:
    """With no factor left the fill is the column means, since 0 is no fill for a matrix as it was sent."""
    return np.full_like(known.means, solution.centre) if len(solution.factors.values) else known.means


def estimate_of(solution: Solution, known: Known) -> Floats:
    estimate = solution.factors.product()
    estimate += _centre_of(solution, known)
    return estimate


def assemble(
    solution: Solution,
    known: Known,
    used: Parameters,
    tuned: Tuned[Any],
    details: Mapping[str, Any],
    context: Context,
    path: Callable[[], Sequence[Solution]] | None = None,
) -> Fit:
    """`levels` are the solutions of `path` or, without one, the estimate itself, known cells included."""
    values, levels = estimate_of(solution, known), None
    if (rows := context.level_rows) is not None:
        levels = np.stack([estimate_of(level, known)[rows] for level in (path() if path else [solution])])
    factors = solution.factors
    details = {"rank": len(factors.values), "nuclear_norm": float(factors.values.sum()), **details}
    if solution.converged is not None:
        details["iterations"] = len(solution.errors)
    notices = []
    if not len(factors.values) and known.norm > 0:
        notices.append(Notice("no_factor_kept", "No singular value was kept, so the gaps got column means."))
    report = Report(used, solution.errors, None, solution.converged, details, tuple(notices))
    model = FactorModel(np.ascontiguousarray(factors.right), solution.ridge, _centre_of(solution, known))
    return Fit(model, Estimate(values, levels=levels), report, tuned.held_out)
