"""The methods of R's `filling` against their peers, in process: time at equal or lower error."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import cvxpy
import numpy as np
from sklearn.impute import KNNImputer
from threadpoolctl import threadpool_limits

from app.core.arrays import Floats
from app.core.imputation import Imputation, Problem, impute
from app.core.registry import METHODS
from app.core.runtime import Runtime
from benchmarks import report

T = TypeVar("T")

SHAPES = ((256, 256), (1000, 66), (5000, 500))
RANK, NOISE, MISSING = 5, 0.3, 0.2
NEIGHBOURS = 5
TOLERANCE = 0.001
# The plain iteration may stop above our objective by rounding.
SLACK = 1 + 1e-9
# Two solvers of one problem differ in their last digits.
EQUAL_ERROR = 1.005


@dataclass(frozen=True)
class Sample:
    truth: Floats
    matrix: Floats

    def rmse(self, filled: Floats) -> float:
        return float(np.sqrt(np.mean((filled - self.truth)[np.isnan(self.matrix)] ** 2)))

    def __str__(self) -> str:
        return "{:,} x {:,}".format(*self.matrix.shape)


@dataclass(frozen=True)
class Race:
    method: str
    sample: Sample
    ours: tuple[float, Imputation]
    peer: tuple[float, Floats]
    goal: int

    def row(self) -> list[object]:
        (seconds, ours), (peer_seconds, peer) = self.ours, self.peer
        error, peer_error = self.sample.rmse(ours.filled.values), self.sample.rmse(peer)
        met = peer_seconds >= self.goal * seconds and error <= EQUAL_ERROR * peer_error
        ratio = f"{peer_seconds / seconds:.1f}x"
        verdict = f"{self.goal}x: {'met' if met else '**missed**'}"
        return [self.method, self.sample, seconds, peer_seconds, ratio, error, peer_error, verdict]


def low_rank_sample(shape: tuple[int, int], seed: int) -> Sample:
    random = np.random.default_rng(seed)
    truth = random.normal(size=(shape[0], RANK)) @ random.normal(size=(RANK, shape[1]))
    noisy = truth + random.normal(scale=NOISE, size=shape)
    return Sample(truth, np.where(random.random(shape) < MISSING, np.nan, noisy))


def fill(matrix: Floats, name: str, **parameters: Any) -> Imputation:
    method = METHODS[name]
    problem = Problem(matrix, method, method.parameters.model_validate(parameters))
    return impute(problem, Runtime())


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[float, T]:
    """The best CPU time of up to nine runs, or of one that is long."""
    times: list[float] = []
    while len(times) < 9 and sum(times) < (1.5 if len(times) < 2 else 0.3):
        started = time.process_time()
        result = work(*arguments, **options)
        times.append(time.process_time() - started)
    return min(times), result


def plain_iteration(matrix: Floats, threshold: float, rank: int | None, objective: float) -> Floats:
    """From column means, one full SVD for each step, until it reaches `objective`."""
    gaps = np.isnan(matrix)
    filled = np.where(gaps, np.nanmean(matrix, axis=0), matrix)
    for _ in range(2000):
        left, values, right = np.linalg.svd(filled, full_matrices=False)
        values = (values[values > threshold] - threshold)[:rank]
        estimate = (left[:, : len(values)] * values) @ right[: len(values)]
        filled = np.where(gaps, estimate, matrix)
        if np.linalg.norm(filled - estimate) ** 2 / 2 + threshold * values.sum() <= SLACK * objective:
            return filled
    raise RuntimeError("The plain iteration never reached our objective.")


def objective_of(result: Imputation, matrix: Floats, threshold: float) -> float:
    squared_error = result.report.error_curve[-1] ** 2 * np.count_nonzero(~np.isnan(matrix))
    return float(squared_error / 2 + threshold * result.report.details["nuclear_norm"])


def solve_with_cvxpy(matrix: Floats) -> Floats:
    known = np.nonzero(~np.isnan(matrix))
    estimate = cvxpy.Variable(matrix.shape)
    constraint = cvxpy.abs(estimate[known] - matrix[known]) <= TOLERANCE
    cvxpy.Problem(cvxpy.Minimize(cvxpy.normNuc(estimate)), [constraint]).solve(solver=cvxpy.SCS)
    return np.asarray(estimate.value)


def races(sample: Sample, threshold: float) -> Iterator[Race]:
    matrix = sample.matrix
    peer = timed(KNNImputer(n_neighbors=NEIGHBOURS, weights="distance").fit_transform, matrix)
    yield Race("`knn`", sample, timed(fill, matrix, "knn", k=NEIGHBOURS, standardize="none"), peer, 3)
    for names, penalty, rank in (
        (("soft_impute", "svt"), threshold, None),
        (("hard_impute", "svd_impute"), 0, RANK),
    ):
        given = {"lambda": penalty} if rank is None else {"rank": rank}
        ours = {name: timed(fill, matrix, name, **given) for name in names}
        objective = max(objective_of(result, matrix, penalty) for _, result in ours.values())
        peer = timed(plain_iteration, matrix, penalty, rank, objective)
        yield from (Race(f"`{name}`", sample, ours[name], peer, 5) for name in names)


@threadpool_limits.wrap(1)
def run(options: report.Options) -> None:
    samples = [low_rank_sample(shape, options.seed) for shape in SHAPES[: 2 if options.quick else None]]
    rows = []
    defaults: dict[str, list[object]] = {}
    for sample in samples:
        tuned = {
            name: timed(fill, sample.matrix, name, standardize="none")
            for name in ("knn", "svd_impute", "soft_impute", "hard_impute", "usvt", "optspace")
        }
        for name, (seconds, result) in tuned.items():
            defaults.setdefault(name, []).extend([seconds, sample.rmse(result.filled.values)])
        threshold = tuned["soft_impute"][1].report.parameters.model_dump()["lambda"]
        rows += [race.row() for race in races(sample, threshold)]

    small, large = low_rank_sample((64, 64), options.seed), samples[0]
    ours = timed(fill, small.matrix, "nuclear", tolerance=TOLERANCE, standardize="none")
    rows.append(Race("`nuclear`", small, ours, timed(solve_with_cvxpy, small.matrix), 20).row())
    seconds, result = timed(fill, large.matrix, "nuclear", tolerance=TOLERANCE, standardize="none")
    status = f"status `{result.report.details['status']}`"
    rows.append(["`nuclear`", large, seconds, None, None, large.rmse(result.filled.values), None, status])

    header = ["method", "size", "CPU s", "peer's CPU s", "faster by", "RMSE", "peer's RMSE", "target"]
    tuned_header = ["method", *(f"{sample}, {unit}" for sample in samples for unit in ("CPU s", "RMSE"))]
    report.publish(
        "benchmarks",
        "methods",
        f"`python -m benchmarks methods`: rank {RANK} plus noise of sd {NOISE}, {MISSING:.0%} missing, in "
        f"process on one thread. The peer of `knn` is `KNNImputer`, both at k = {NEIGHBOURS}; that of "
        "`nuclear` is CVXPY with SCS. The others race the plain iteration with one full SVD for each step, "
        "run to the same objective, at the true rank or at the λ that `soft_impute` picks.\n\n"
        f"{report.table(header, rows)}\n\nWith no parameter given, so that the time includes the tuning:\n\n"
        f"{report.table(tuned_header, [[f'`{name}`', *cells] for name, cells in defaults.items()])}\n\n"
        f"{report.machine()}",
    )
