"""The experiments of Rabin and Fishelov (2019) over HTTP, beside the printed figures and the default."""

import tempfile
import time
from typing import Any

import numpy as np

from app.core.arrays import Floats
from benchmarks import printed, report
from benchmarks.client import Client, served
from benchmarks.datasets import Case, folder_tables, hide
from tests.core.literal_pyramid import literal_pyramid

REPRODUCED = 1.08
Target = tuple[str, object, bool]


def classic(**parameters: Any) -> dict[str, Any]:
    return {"name": "pyramid_classic", **parameters}


class Experiments:
    """Median errors over several masks. Each is measured once."""

    def __init__(self, client: Client, tables: dict[str, Floats], masks: range) -> None:
        self.client, self.tables, self.masks = client, tables, masks
        self._errors: dict[str, list[float]] = {}

    def errors(self, name: str, share: float, method: object) -> list[float]:
        key = repr((name, share, method))
        if key not in self._errors:
            cases = (hide(self.tables[name], share, seed) for seed in self.masks)
            self._errors[key] = [c.mse(self.client.impute(c.masked, method=method).data) for c in cases]
        return self._errors[key]

    def median(self, name: str, share: float, method: object) -> float:
        return float(np.median(self.errors(name, share, method)))


def run(options: report.Options) -> None:
    names = options.only or sorted({key[1] for key in printed.TABLES})
    tables = folder_tables(report.Options(tables=options.tables, only=names))
    masks = range(options.seed, options.seed + (1 if options.quick else 10))
    with served() as client:
        report.publish("classic", "surface", _surface(client))
        report.publish("classic", "approximation", _noisy_function(client))
        if not tables:
            print("Tables 1 to 5 need --tables, with the files mice, voice, ecoli, wine and housing.")
            return
        experiments = Experiments(client, tables, masks)
        report.publish("classic", "tables", _tables(experiments))
        report.publish("classic", "default", _default(experiments))
        targets = _error_targets(experiments)
        if "wine" in tables:
            timing = report.targets([_against_literal(client, tables["wine"])])
            report.publish("benchmarks", "classic", f"{timing}\n\n{report.machine()}")
    if "mice" in tables:
        targets += _stored_model(tables["mice"], masks[:5])
    report.publish("classic", "targets", report.targets(targets))


def _surface(client: Client) -> str:
    grid = np.arange(60) * np.pi / 60
    surface = np.outer(np.sin(grid) ** 3, np.cos(grid))
    rows = []
    for share, printed_scale in ((0.2, 5), (0.6, 8)):
        case = hide(surface, share)
        for distance in ("sum", "rescaled"):
            method = classic(sigma_rows=10.0, sigma_columns=10.0, distance=distance)
            reply = client.impute(case.masked, method=method)
            curve, stop = reply.json["error_curve"], reply.json["stopping_scale"]
            errors = curve[0], curve[stop], curve[-1], np.sqrt(case.mse(reply.data))
            rows.append((f"{share:.0%}", distance, stop, printed_scale, *errors))
    header = [
        "hidden",
        "distance",
        "stops at",
        "printed",
        "curve: first",
        "least",
        "last",
        "RMSE of the gaps",
    ]
    return report.table(header, rows)


def _noisy_function(client: Client) -> str:
    random = np.random.default_rng(0)
    points, new_points = random.uniform(0, 10 * np.pi, (2, 2000, 1))

    def function(x: Floats) -> Floats:
        return np.sin(x) + 0.5 * np.sin(3 * x) * (x > 10) + 0.25 * np.sin(9 * x) * (x > 20)

    values = function(points) + random.normal(scale=0.2, size=points.shape)

    def approximate(**parameters: Any) -> tuple[Any, float]:
        method = classic(**parameters)
        reply = client.post("/v1/approximate", data=points, values=values, new_data=new_points, method=method)
        return reply.json, float(np.sqrt(np.mean((reply.json["new_values"] - function(new_points)) ** 2)))

    adaptive, adaptive_error = approximate()
    plain, plain_error = approximate(leave_one_out=False)
    # The plain pyramid's curve only falls, so `max_scale` sets where it stops.
    by_scale = [
        approximate(leave_one_out=False, max_scale=scale)[1] for scale in range(len(plain["error_curve"]))
    ]
    rows = [
        ("auto-adaptive", adaptive["stopping_scale"], adaptive_error),
        ("plain, stopped with hindsight", int(np.argmin(by_scale)), min(by_scale)),
        ("plain", plain["stopping_scale"], plain_error),
    ]
    return report.table(["pyramid", "stops at scale", "RMSE at new points"], rows)


def _tables(experiments: Experiments) -> str:
    def beside(ours: float, theirs: float | None, is_pyramid: bool = True) -> str:
        text = f"{ours:.3f}" if theirs is None else f"{ours:.3f} ({theirs})"
        return f"**{text}**" if is_pyramid and theirs is not None and ours > REPRODUCED * theirs else text

    rows = []
    for (number, name, c_columns, share), figures in printed.TABLES.items():
        if name in experiments.tables:
            methods = [classic(directions=1), classic(c_columns=c_columns)]
            methods += [{"name": "simple", "statistic": statistic} for statistic in ("mean", "mode")]
            ours = [experiments.median(name, share, method) for method in methods]
            rows.append(
                (
                    number,
                    name,
                    f"{c_columns:g}",
                    f"{share:.0%}",
                    *map(beside, ours, figures, (True, True, False, False)),
                )
            )
    for (name, share), figure in printed.SEPARATE_DECAY.items():
        if name in experiments.tables:
            error = experiments.median(name, share, classic(mu_rows=1.2, mu_columns=4.0))
            rows.append(
                ("text", f"{name}, μ 1.2 and 4", "2", f"{share:.0%}", None, beside(error, figure), None, None)
            )
    header = ["table", "data", "`c_columns`", "hidden", "one direction", "two directions", "mean", "mode"]
    return report.table(header, rows)


def _default(experiments: Experiments) -> str:
    rows = []
    for name, share in dict.fromkeys(key[1::2] for key in printed.TABLES if key[1] in experiments.tables):
        ours, best = experiments.median(name, share, "pyramid"), printed.best(name, share)
        rows.append((name, f"{share:.0%}", ours, str(best), "yes" if ours <= best else "**no**"))
    return report.table(["data", "hidden", "`pyramid`", "best printed", "at or below it"], rows)


def _error_targets(experiments: Experiments) -> list[Target]:
    figures = {
        (name, share): row[1]
        for (number, name, _, share), row in printed.TABLES.items()
        if number in (1, 3) and share <= 0.5 and name in experiments.tables
    }
    targets: list[Target] = []
    for label, method, most in (
        ("pyramid_classic", classic(c_columns=2.0), REPRODUCED),
        ("pyramid", "pyramid", 0.85),
    ):
        if ratios := [experiments.median(*case, method) / figure for case, figure in figures.items()]:
            target = f"`{label}` at most {most} of the printed MSE on mice and voice, 20% and 50% hidden"
            targets.append((target, ", ".join(f"{ratio:.2f}" for ratio in ratios), max(ratios) <= most))
    if "mice" in experiments.tables:
        error = float(np.median(experiments.errors("mice", 0.2, "pyramid")[:5]))
        targets.append(("`pyramid` on mice, 20% hidden (5 masks): MSE at most 0.10", error, error <= 0.10))
    return targets


def _stored_model(mice: Floats, masks: range) -> list[Target]:
    cases = [hide(np.random.default_rng(seed).permutation(mice), 0.2, seed) for seed in masks]
    new = [Case(case.truth[800:], case.hidden[800:]) for case in cases]
    fills, paths = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _start in range(2):
            with served(PYRAFILL_DATABASE_URL=f"sqlite:///{folder}/models.db") as client:
                paths = paths or [client.keep_model(case.masked[:800]) for case in cases]
                fills.append(
                    [client.post(p, data=case.masked).data for p, case in zip(paths, new, strict=True)]
                )
    error = float(np.median(list(map(Case.mse, new, fills[0]))))
    same = np.array_equal(*fills)
    return [
        ("A model of 800 mice rows fills the other 200 with an MSE at most 0.125", error, error <= 0.125),
        ("Its fills are identical after a restart", "identical" if same else "different", same),
    ]


def _against_literal(client: Client, wine: Floats) -> Target:
    masked = hide(wine, 0.05).masked
    reply = client.impute(masked, method=classic(), standardize="none")
    start = time.perf_counter()
    levels, errors, _ = literal_pyramid(masked)
    seconds = time.perf_counter() - start
    difference = np.abs(reply.data - levels[errors.argmin()])[np.isnan(masked)].max()
    return (
        "`pyramid_classic` on wine 5x faster than its literal version, with the same answer",
        f"{seconds / reply.seconds:.1f}x ({reply.seconds:.2f} s against {seconds:.1f} s); "
        f"fills differ by at most {difference:.0e}",
        seconds >= 5 * reply.seconds and difference < 1e-4,
    )
