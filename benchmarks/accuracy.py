"""The default's error against its peers', against column means, and against its own estimate of it."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats
from benchmarks import peers, report
from benchmarks.client import Client, served
from benchmarks.datasets import Case, curved_table, folder_tables, hide, packaged_tables, standardized

SHARES = (0.2, 0.5)


@dataclass(frozen=True)
class Result:
    name: str
    share: float
    mse: float
    over_means: float
    estimated_over_true: float
    """`quality.rmse` over the true RMSE."""
    flagged: bool
    peers: dict[str, float]

    @property
    def ratio(self) -> float:
        return self.mse / min(self.peers.values())


def run(options: report.Options) -> None:
    records = peers.recorded() if (options.seed, options.mechanism) == (0, "mcar") else {}
    tables = packaged_tables(options) | folder_tables(options)
    against_records, against_live = [], []
    with served() as client:
        for name, table in tables.items():
            for share in SHARES:
                case = hide(table, share, options.seed, options.mechanism)
                if (name, share) in records:
                    against_records.append(_measure(client, name, share, case, records[name, share]))
                else:
                    against_live.append(_measure(client, name, share, case, _live_peers(case)))
        hard = [
            _measure(client, name, share, hide(table, share, options.seed), {})
            for name, table, share in _hard_cases(tables, options)
        ]
    if against_records:
        report.publish("benchmarks", "accuracy", _against_peers(against_records))
        report.publish("benchmarks", "accuracy-cases", _cases(against_records))
    if against_live:
        report.publish("benchmarks", "accuracy-live", _cases(against_live))
    report.publish("benchmarks", "accuracy-hard", _honesty(against_records + against_live, hard))


def _measure(client: Client, name: str, share: float, case: Case, scores: dict[str, float]) -> Result:
    reply = client.impute(case.masked)
    mse = case.mse(reply.data)
    flagged = any(notice["code"] == "quality_uncertain" for notice in reply.json["notices"])
    estimated = reply.json["quality"]["rmse"] / np.sqrt(mse)
    print(f"{name} at {share:.0%}: MSE {mse:.4f} in {reply.seconds:.2f} s", flush=True)
    return Result(name, share, mse, mse / case.mean_mse, estimated, flagged, scores)


def _live_peers(case: Case) -> dict[str, float]:
    imputers = {"KNNImputer": peers.knn()}
    if case.truth.shape[1] <= peers.MOST_COLUMNS:
        imputers["IterativeImputer"] = peers.iterative()
    return {name: peers.score(imputer, case)[0] for name, imputer in imputers.items()}


def _hard_cases(tables: dict[str, Floats], options: report.Options) -> list[tuple[str, Floats, float]]:
    random = np.random.default_rng(options.seed + 1)
    generated = {
        "noise, 300 x 8": random.normal(size=(300, 8)),
        "noise, 40 x 200": random.normal(size=(40, 200)),
        "Student's t (2) noise, 1,000 x 10": random.standard_t(2, size=(1000, 10)),
        "log-normal, 1,000 x 10": np.exp(1.5 * curved_table(1000, 10)),
    }
    cases = [(name, standardized(table), share) for name, table in generated.items() for share in (0.2, 0.8)]
    return cases + [(name, table, 0.8) for name, table in tables.items()]


def _against_peers(results: list[Result]) -> str:
    rows = []
    for peer in dict.fromkeys(peer for result in results for peer in result.peers):
        ratios = [result.mse / result.peers[peer] for result in results if peer in result.peers]
        rows.append((peer, f"{sum(r < 1 for r in ratios)} of {len(ratios)}", report.geometric_mean(ratios)))
    mean = report.geometric_mean(result.ratio for result in results)
    worst = max(results, key=lambda result: result.ratio)
    won = sum(result.ratio < 1 for result in results)
    targets = [
        ("MSE over the best peer's of each case: geometric mean at most 0.87", mean, mean <= 0.87),
        ("No case above 1.05", f"{worst.ratio:.3f} ({worst.name}, {worst.share:.0%})", worst.ratio <= 1.05),
        ("At least 28 of 32 cases won", f"{won} of {len(results)}", won >= len(results) * 28 / 32),
    ]
    return f"{report.table(['peer', 'cases won', 'our MSE / theirs'], rows)}\n\n{report.targets(targets)}"


def _cases(results: list[Result]) -> str:
    header = ["table", "hidden", "our MSE", "best peer", "its MSE", "ratio", "`quality.rmse` / true RMSE"]
    rows = [
        (
            result.name,
            f"{result.share:.0%}",
            result.mse,
            *min(result.peers.items(), key=lambda item: item[1]),
            result.ratio,
            f"{result.estimated_over_true:.2f}" + " (flagged)" * result.flagged,
        )
        for result in results
    ]
    return report.table(header, rows)


def _honesty(results: list[Result], hard: list[Result]) -> str:
    worst = max(results + hard, key=lambda result: result.over_means)
    off = [result for result in results if abs(result.estimated_over_true - 1) > 0.15]
    targets = [
        (
            "MSE never more than 3% above that of column means",
            f"at most {worst.over_means:.3f} of it ({worst.name}, {worst.share:.0%})",
            worst.over_means <= 1.03,
        ),
        (
            "`quality.rmse` within 15% of the true RMSE on most cases",
            f"{len(results) - len(off)} of {len(results)}; "
            f"{sum(result.flagged for result in off)} of the others are flagged as uncertain",
            len(off) < len(results) / 2,
        ),
    ]
    rows = [(result.name, f"{result.share:.0%}", result.over_means) for result in hard]
    return f"{report.targets(targets)}\n\n{report.table(['table', 'hidden', 'MSE / that of means'], rows)}"
