"""Whether intervals cover what they claim, and whether draws give honest pooled intervals."""

import numpy as np

from app.core.arrays import Floats
from benchmarks import report, rubin
from benchmarks.client import Client, served
from benchmarks.datasets import folder_tables, hide, packaged_tables

FEWEST_ROWS = 500


def run(options: report.Options) -> None:
    tables = packaged_tables(options) | folder_tables(options)
    tables = {name: table for name, table in tables.items() if len(table) >= FEWEST_ROWS or options.quick}
    first = 1000 * options.seed
    with served() as client:
        report.publish("uncertainty", "intervals", _intervals(client, tables, options))
        report.publish(
            "uncertainty", "draws", _draws(client, range(first, first + (30 if options.quick else 300)))
        )


def _intervals(client: Client, tables: dict[str, Floats], options: report.Options) -> str:
    rows = []
    for name, table in tables.items():
        case = hide(table, 0.2, options.seed, options.mechanism)
        reply = client.impute(case.masked, include=["intervals"], coverage=0.9)
        lower, upper = (
            np.array(reply.json["intervals"][side], float)[case.hidden] for side in ("lower", "upper")
        )
        truth = table[case.hidden]
        coverage = float(np.mean((lower <= truth) & (truth <= upper)))
        constant = 2 * np.quantile(np.abs(reply.data[case.hidden] - truth), coverage)
        rows.append((name, 100 * coverage, np.mean(upper - lower), np.mean(upper - lower) / constant))
    _, coverages, _, ratios = zip(*rows, strict=True)
    least, most, ratio = min(coverages), max(coverages), report.geometric_mean(ratios)
    targets = [
        (
            "90% intervals cover 87% to 93% on each table",
            f"{least:.1f}% to {most:.1f}%",
            87 <= least <= most <= 93,
        ),
        (
            "Narrower on average than constant ones of the same coverage",
            f"{ratio:.2f} of their width",
            ratio < 1,
        ),
    ]
    header = ["table", "covered, %", "mean width", "over the constant width"]
    return f"{report.targets(targets)}\n\n{report.table(header, rows)}"


def _draws(client: Client, seeds: range) -> str:
    completions = {
        f"{rubin.DRAWS} draws": lambda table, seed: np.array(
            client.impute(table, draws=rubin.DRAWS, seed=seed).json["draws"]
        ),
        "one fill, taken for data": lambda table, seed: client.impute(table, seed=seed).data[None],
    }
    rows = [
        (name, quantity, 100 * coverage, f"{bias:+.3f}", width)
        for name, complete in completions.items()
        for quantity, coverage, bias, width in zip(rubin.TRUTH, *rubin.simulate(complete, seeds), strict=True)
    ]
    coverages = [row[2] for row in rows[:2]]
    target = (
        f"Pooled 95% intervals cover 91% to 99% ({len(seeds)} repeats)",
        " and ".join(f"{coverage:.1f}%" for coverage in coverages),
        91 <= min(coverages) <= max(coverages) <= 99,
    )
    header = ["analysis of", "quantity", "covered, %", "bias", "mean width"]
    return f"{report.targets([target])}\n\n{report.table(header, rows)}"
