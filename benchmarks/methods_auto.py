"""`auto` against the best single method of each table and image, picked with hindsight."""

import math
import time

import numpy as np

from app.core.errors import TooLargeError
from app.core.imputation import Imputation, Problem, impute
from app.core.registry import METHODS
from app.core.runtime import Runtime
from benchmarks import datasets, report
from benchmarks.inpainting import photograph

MISSING = 0.2
MARGIN = 1.03
# A single method that expects to need longer is left out, which keeps the run short.
SINGLE_SECONDS = 20.0
# By default it gives the fill of `soft_impute`.
REPEATS_ANOTHER = "svt"


def attempt(name: str, case: datasets.Case, seconds: float = math.inf) -> Imputation | None:
    method = METHODS[name]
    try:
        return impute(
            Problem(case.masked, method, method.parameters()), Runtime(deadline=time.monotonic() + seconds)
        )
    except TooLargeError:
        return None


def run(options: report.Options) -> None:
    tables = datasets.folder_tables(options) or datasets.packaged_tables(options)
    for side in (64,) if options.quick else (64, 128, 256):
        if not options.only or f"camera_{side}" in options.only:
            tables[f"camera_{side}"] = datasets.standardized(photograph(side))
    rows, ratios, left_out = [], [], []
    for title, truth in tables.items():
        case = datasets.hide(truth, MISSING, options.seed, options.mechanism)
        singles = {
            name: attempt(name, case, SINGLE_SECONDS)
            for name in METHODS
            if name not in ("auto", REPEATS_ANOTHER)
        }
        errors = {name: case.mse(result.filled.values) for name, result in singles.items() if result}
        left_out += [f"`{name}` on {title}" for name in singles if name not in errors]
        best, blend = min(errors, key=errors.__getitem__), attempt("auto", case)
        assert blend is not None
        error = case.mse(blend.filled.values)
        weights = blend.report.parameters.model_dump()["weights"]
        chosen = ", ".join(
            f"{weights[name]:.0%} `{name}`" for name in sorted(weights, key=weights.get, reverse=True)
        )
        ratios.append(error / errors[best])
        rows.append([title, f"`{best}`", errors[best], error, ratios[-1], chosen])
        print(*rows[-1], flush=True)

    random = np.random.default_rng(options.seed)
    exact = datasets.hide(random.normal(size=(200, 5)) @ random.normal(size=(5, 50)), MISSING, options.seed)
    recovered = attempt("auto", exact)
    assert recovered is not None
    miss = float(np.abs(recovered.filled.values - exact.truth).max())
    goals = [
        (
            f"MSE at most {MARGIN} times the best single method's, in every case",
            max(ratios),
            max(ratios) <= MARGIN,
        ),
        ("an exact 200 x 50 matrix of rank 5 to 0.001", f"{miss:.0e}", miss <= 1e-3),
    ]
    header = ["case", "best single method", "its MSE", "MSE of `auto`", "ratio", "`auto` chose"]
    note = f" Left out for their time: {', '.join(left_out)}." if left_out else ""
    report.publish(
        "methods",
        "auto",
        f"`python -m benchmarks methods_auto --tables FOLDER`: one mask of {MISSING:.0%}, on "
        f"standardized columns. The geometric mean of the ratio is {report.geometric_mean(ratios):.2f}."
        f"{note}\n\n"
        f"{report.table(header, rows)}\n\n{report.targets(goals)}",
    )
