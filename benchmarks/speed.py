"""The default over HTTP against scikit-learn's imputers in process, with 20% hidden."""

import statistics
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from benchmarks import peers, report
from benchmarks.client import served
from benchmarks.datasets import Case, folder_tables, hide, packaged_tables

OURS = "Pyrafill"
COLOURS = {OURS: "#0b6e69", "KNNImputer": "#c98a00", "IterativeImputer": "#5566c4", "forest": "#b8433a"}
PLOT = "images/error-against-time.png"
# A run shorter than this is made three times, and its median counts.
SHORT_SECONDS = 1.0

Scores = dict[str, tuple[float, float]]
"""Each imputer's MSE and seconds."""


def run(options: report.Options) -> None:
    tables = folder_tables(options) or packaged_tables(options)
    cases = {
        name: hide(table, 0.2, options.seed, options.mechanism)
        for name, table in tables.items()
        if table.shape[1] <= peers.MOST_COLUMNS
    }
    results: dict[str, Scores] = {}
    with served() as client:

        def ours(case: Case) -> tuple[float, float]:
            reply = client.impute(case.masked)
            return case.mse(reply.data), reply.seconds

        for name, case in cases.items():
            results[name] = _race(case, ours)
            print(name, results[name], flush=True)
    markdown = f"{_targets(cases, results)}\n\n{_times(cases, results)}\n\n{report.machine()}"
    report.publish("benchmarks", "speed", markdown)
    report.publish_figure(PLOT, _plot(cases, results))


def _race(case: Case, ours: Callable[[Case], tuple[float, float]]) -> Scores:
    forest = peers.forest(case.truth)
    runners = {
        OURS: lambda: ours(case),
        "KNNImputer": lambda: peers.score(peers.knn(), case),
        "IterativeImputer": lambda: peers.score(peers.iterative(), case),
        "forest": lambda: peers.score(forest, case),
    }
    scores = {}
    for name, runner in runners.items():
        mse, seconds = runner()
        if seconds < SHORT_SECONDS:
            seconds = statistics.median([seconds, runner()[1], runner()[1]])
        scores[name] = mse, seconds
    return scores


def _targets(cases: dict[str, Case], results: dict[str, Scores]) -> str:
    def speedups(peer: str, rows: int = 0, columns: int = 0) -> dict[str, float]:
        return {
            name: scores[peer][1] / scores[OURS][1]
            for name, scores in results.items()
            if len(cases[name].truth) >= rows and cases[name].truth.shape[1] >= columns
        }

    mean = report.geometric_mean(speedups("forest").values())
    targets = [("100x faster than the forest (geometric mean)", f"{mean:.0f}x", mean >= 100)]
    for target, least, ratios in [
        ("Nowhere under 20x the forest", 20, speedups("forest")),
        ("2x faster than KNNImputer from 4,000 rows", 2, speedups("KNNImputer", rows=4000)),
        ("8x faster than KNNImputer from 15,000 rows", 8, speedups("KNNImputer", rows=15000)),
        ("2x faster than IterativeImputer from 50 columns", 2, speedups("IterativeImputer", columns=50)),
    ]:
        if ratios:
            name, ratio = min(ratios.items(), key=lambda item: item[1])
            targets.append((target, f"at least {ratio:.1f}x ({name})", ratio >= least))
    return report.targets(targets)


def _times(cases: dict[str, Case], results: dict[str, Scores]) -> str:
    rows = [
        (
            name,
            "{:,} x {}".format(*cases[name].truth.shape),
            *(seconds for _, seconds in scores.values()),
            scores["forest"][1] / scores[OURS][1],
        )
        for name, scores in results.items()
    ]
    return report.table(["table", "shape", *(f"{name}, s" for name in COLOURS), "forest / ours"], rows)


def _plot(cases: dict[str, Case], results: dict[str, Scores]) -> Figure:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for imputer, colour in COLOURS.items():
        errors, seconds = np.array([scores[imputer] for scores in results.values()]).T
        errors /= [case.mean_mse for case in cases.values()]
        centre = report.geometric_mean(seconds), report.geometric_mean(errors)
        axes.scatter(seconds, errors, s=14, color=colour, alpha=0.35, linewidths=0)
        axes.scatter(*centre, s=170, color=colour, edgecolors="white", zorder=3, label=imputer)
    axes.set(xscale="log", ylim=(0, 1.2), xlabel="seconds", ylabel="MSE / that of column means")
    axes.set_title(f"{len(results)} tables with 20% hidden. Large dots are geometric means.", fontsize=10)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    return figure
