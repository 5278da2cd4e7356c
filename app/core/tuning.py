"""Choosing a parameter on known cells that the fit does not see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from app.core.arrays import Floats, Mask
from app.core.holdout import hiding_rounds, own_stream
from app.core.method import Context, Fit, HeldOut, P
from app.core.runtime import Runtime

Candidate = TypeVar("Candidate")
Path = Callable[[Floats, Mask, Sequence[Candidate], Runtime], Iterator[Floats]]
"""Takes the matrix without its hidden cells, and yields each candidate's estimates of them, in row order.

It may end early, which ends the search.
"""

# A candidate must cut the error by this share to count as progress.
LEAST_GAIN = 0.002
# Of the squared error: not worth a more complex fit.
TRIFLE = 0.01


@dataclass(frozen=True)
class Tuned(Generic[Candidate]):
    choice: Candidate
    held_out: HeldOut | None = None
    tried: tuple[Candidate, ...] = ()
    errors: tuple[float, ...] = ()

    def details(self, parameter: str) -> dict[str, Any]:
        if not self.tried:
            return {}
        return {"tuning": {"parameter": parameter, "values": list(self.tried), "rmse": list(self.errors)}}


def tune(
    matrix: Floats,
    candidates: Sequence[Candidate],
    path: Path[Candidate],
    context: Context,
    *,
    patience: int = 2,
    favoured: int = 1,
    most_rows: int | None = None,
) -> Tuned[Candidate]:
    """Try the candidates in order, until `patience` of them in a row bring no gain.

    The first `favoured` are the simplest, from column means up. Each is chosen unless the best is clearly
    better, so that noise is not fitted.
    Where no cell can be spared, the choice is the first candidate.
    """
    sample = np.arange(len(matrix))
    if most_rows is not None and len(matrix) > most_rows:
        sample = np.sort(own_stream(context.seed).choice(sample, most_rows, replace=False))
        matrix = matrix[sample]
    rounds = hiding_rounds(matrix, context.groups, context.seed)
    if not rounds:
        return Tuned(candidates[0])
    rows, columns = np.concatenate([np.nonzero(hidden) for hidden in rounds], axis=1)
    truth = matrix[rows, columns]
    estimates: list[Floats] = []
    errors: list[float] = []
    # The paths know nothing of where the search will stop, so they only keep the work cancellable.
    heartbeat = replace(
        context.runtime, progress=lambda _: context.runtime.progress(len(errors) / len(candidates))
    )
    paths = [path(np.where(hidden, np.nan, matrix), hidden, candidates, heartbeat) for hidden in rounds]
    for parts in zip(*paths, strict=False):
        estimates.append(np.concatenate(parts))
        errors.append(float(np.sqrt(np.mean((estimates[-1] - truth) ** 2))))
        if _stalled(errors[min(favoured, 1) :], patience):
            break
    best = int(np.argmin(errors))
    for simpler in range(min(favoured, best)):
        if not clearly_better(estimates[best] - truth, estimates[simpler] - truth):
            best = simpler
            break
    held_out = HeldOut(sample[rows], columns, estimates[best])
    return Tuned(candidates[best], held_out, tuple(candidates[: len(errors)]), tuple(errors))


def _stalled(errors: list[float], patience: int) -> bool:
    return len(errors) > patience and min(errors[-patience:]) > (1 - LEAST_GAIN) * min(errors[:-patience])


def clearly_better(errors: Floats, rival_errors: Floats) -> bool:
    """Whether the squared errors on the same cells are below the rival's by more than a trifle or chance."""
    unit = np.abs(np.append(errors, rival_errors)).max() or 1.0
    rival = (rival_errors / unit) ** 2
    gain = rival - (errors / unit) ** 2
    return bool(gain.mean() > max(gain.std() / np.sqrt(len(gain)), TRIFLE * rival.mean()))


def hold_out(
    fit: Callable[[Floats, P, Context], Fit],
    matrix: Floats,
    parameters: P,
    context: Context,
    rounds: Sequence[Mask] | None = None,
) -> HeldOut | None:
    """Estimates of hidden cells from any method, by fitting it again without them."""
    if rounds is None:
        rounds = hiding_rounds(matrix, context.groups, context.seed)
    parts = []
    for done, hidden in enumerate(rounds):
        runtime = context.runtime.between(done / len(rounds), (done + 1) / len(rounds))
        refit = fit(
            np.where(hidden, np.nan, matrix),
            parameters,
            replace(context, level_rows=None, runtime=runtime),
        )
        parts.append((*np.nonzero(hidden), refit.estimate.values[hidden]))
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
