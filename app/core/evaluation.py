"""Ranking methods on known cells that none of them sees."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats, Indices, Mask
from app.core.errors import InvalidInputError, TooLargeError
from app.core.groups import group_starts
from app.core.imputation import Problem, impute
from app.core.imputer import Extras
from app.core.masking import Mechanism, hide
from app.core.method import Parameters, Standardize
from app.core.methods.simple import SimpleParameters
from app.core.registry import METHODS
from app.core.runtime import Runtime
from app.core.scaling import column_moments, fit_scaling


@dataclass(frozen=True)
class Comparison:
    matrix: Floats
    methods: tuple[Parameters, ...] = ()
    """Empty for every method at its defaults."""
    groups: Indices | None = None
    fraction: float = 0.2
    repeats: int = 1
    mechanism: Mechanism = "mcar"
    seed: int = 0
    standardize: Standardize | None = None
    """Overrules each method's own, and sets the units of the scores, which by default are the columns'."""


@dataclass(frozen=True)
class Score:
    parameters: Parameters
    """As really used in the first repeat."""
    rmse: float
    """The mean over the repeats, in standardized units."""
    rmse_sd: float
    """The sample deviation over the repeats; 0 for one."""
    seconds: float
    """For one fit."""
    baseline: bool = False


@dataclass(frozen=True)
class Skipped:
    parameters: Parameters
    reason: str


@dataclass(frozen=True)
class Evaluation:
    results: tuple[Score, ...]
    """Best first. Column means are always among them, as the `baseline`."""
    skipped: tuple[Skipped, ...]
    mean_rmse: float
    hidden_cells: int
    """In each repeat."""
    hidden: Mask
    """Of the first repeat."""


@dataclass(frozen=True)
class _Arena:
    """What every trial shares. Masks are drawn again from the seed, so memory does not grow with repeats."""

    comparison: Comparison
    groups: Indices
    seconds: float
    """Each fit's allowance. A deadline would not do, since clocks differ between machines."""
    heartbeat: Callable[[float], None]

    def hidden(self, repeat: int) -> Mask:
        comparison = self.comparison
        # The 1 keeps these cells apart from those that a method hides with the bare seed.
        random = np.random.default_rng([comparison.seed, repeat, 1])
        return hide(comparison.matrix, self.groups, comparison.fraction, comparison.mechanism, random)

    def count(self, hidden: Mask) -> int:
        return int(np.count_nonzero(hidden[:, group_starts(self.groups)]))


def evaluate(comparison: Comparison, runtime: Runtime) -> Evaluation:
    entrants = list(comparison.methods) or [method.parameters() for method in METHODS.values()]
    if comparison.standardize:
        entrants = [each.model_copy(update={"standardize": comparison.standardize}) for each in entrants]
    baseline = next(filter(_is_column_means, entrants), None)
    if baseline is None:
        entrants.append(baseline := SimpleParameters())
    groups = np.arange(comparison.matrix.shape[1]) if comparison.groups is None else comparison.groups
    # Even shares, so that one slow method is skipped and does not cost the others their results.
    allowance = (runtime.deadline - time.monotonic()) / (comparison.repeats * max(len(entrants) - 1, 1))
    progress = runtime.progress
    arena = _Arena(comparison, groups, allowance, lambda _share: progress(0))
    hidden = arena.hidden(0)

    trials = [(entrant, repeat) for entrant in entrants for repeat in range(comparison.repeats)]
    outcomes = iter(list(runtime.track(_run_trial, arena, trials)))
    results, skipped = [], []
    for entrant in entrants:
        repeats = [next(outcomes) for _ in range(comparison.repeats)]
        scores = [outcome for outcome in repeats if isinstance(outcome, Score)]
        if len(scores) < len(repeats):
            skipped.append(next(outcome for outcome in repeats if isinstance(outcome, Skipped)))
            continue
        errors = [score.rmse for score in scores]
        deviation = float(np.std(errors, ddof=1)) if len(errors) > 1 else 0.0
        seconds = float(np.mean([score.seconds for score in scores]))
        results.append(
            Score(scores[0].parameters, float(np.mean(errors)), deviation, seconds, entrant is baseline)
        )
    results.sort(key=lambda score: score.rmse)
    mean_rmse = next(score.rmse for score in results if score.baseline)
    return Evaluation(tuple(results), tuple(skipped), mean_rmse, arena.count(hidden), hidden)


def _is_column_means(parameters: Parameters) -> bool:
    plain = isinstance(parameters, SimpleParameters) and parameters.statistic == "mean"
    return plain and parameters.standardize != "rows"


def _run_trial(arena: _Arena, trial: tuple[Parameters, int]) -> Score | Skipped:
    parameters, repeat = trial
    comparison, method = arena.comparison, METHODS[parameters.name]
    truth, hidden = comparison.matrix, arena.hidden(repeat)
    units = fit_scaling(truth, comparison.standardize or "columns", arena.groups).units(truth)
    masked = np.where(hidden, np.nan, truth)
    problem = Problem(masked, method, parameters, arena.groups, Extras(seed=comparison.seed))
    started = time.monotonic()
    try:
        imputation = impute(problem, Runtime(arena.heartbeat, deadline=started + arena.seconds))
    except (TooLargeError, InvalidInputError) as refusal:
        return Skipped(parameters, refusal.detail)
    seconds = time.monotonic() - started
    fills = imputation.filled.values
    if method.keeps_sign:
        fills = np.maximum(fills, np.where((masked < 0).any(axis=0), -np.inf, 0.0))
    # A cell that the method left empty is scored as its column's mean, so that all are scored on the same.
    fills = np.where(np.isnan(fills), column_moments(masked)[0], fills)
    errors = (units.standardize(fills) - units.standardize(truth))[hidden]
    rmse = float(np.sqrt(errors @ errors / arena.count(hidden)))
    return Score(imputation.report.parameters, rmse, 0.0, seconds)
