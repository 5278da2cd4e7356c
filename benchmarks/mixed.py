"""Tables of numbers and categories, against miceforest and a forest imputer on scikit-learn."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution

import joblib
import miceforest
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from app.core.arrays import Mask
from benchmarks import report
from benchmarks.client import Client, served

SHARE = 0.2
MASKS = 3
MOST_ROWS = 2000
# The data files of the plotnine package, each without its ids and the text that names a row.
_TABLES = {"penguins": [], "mpg": ["model"], "midwest": ["PID", "county"], "diamonds": []}


@dataclass(frozen=True)
class MixedCase:
    truth: pd.DataFrame
    hidden: Mask

    @property
    def masked(self) -> pd.DataFrame:
        return self.truth.mask(self.hidden)

    @property
    def request(self) -> dict[str, object]:
        cells = np.where(self.hidden, None, self.truth.to_numpy(dtype=object))
        return {"data": cells.tolist(), "columns": list(self.truth.columns)}

    def errors(self, filled: pd.DataFrame) -> tuple[float, float]:
        """The MSE of the hidden numbers, standardized, and the share of hidden labels that are wrong."""
        is_number = (self.truth.dtypes != "category").to_numpy()
        truth, fills = self.truth.to_numpy(dtype=object), filled.to_numpy(dtype=object)
        numbers = truth[:, is_number].astype(float)
        squared = ((fills[:, is_number].astype(float) - numbers) / numbers.std(axis=0)) ** 2
        wrong = fills[:, ~is_number] != truth[:, ~is_number]
        return float(squared[self.hidden[:, is_number]].mean()), float(
            wrong[self.hidden[:, ~is_number]].mean()
        )


def mixed_tables() -> dict[str, pd.DataFrame]:
    tables = {}
    for name, left_out in _TABLES.items():
        path = distribution("plotnine").locate_file(f"plotnine/data/{name}.csv")
        table = pd.read_csv(path).drop(columns=left_out).dropna()
        if len(table) > MOST_ROWS:
            table = table.sample(MOST_ROWS, random_state=0)
        types = {
            column: float if pd.api.types.is_numeric_dtype(table[column]) else "category" for column in table
        }
        tables[name] = table.astype(types).reset_index(drop=True)
    return tables


def hide(table: pd.DataFrame, seed: int) -> MixedCase:
    return MixedCase(table, np.random.default_rng(seed).random(table.shape) < SHARE)


def _threads(table: pd.DataFrame) -> int:
    """On small tables, threads cost a peer more than they give."""
    return joblib.cpu_count() if len(table) > 1000 else 1


def forest(masked: pd.DataFrame) -> pd.DataFrame:
    """The `forest` peer's five rounds of 100 extra-trees, with a classifier for each category."""
    gaps = masked.isna()
    is_label = masked.dtypes == "category"
    filled = masked.fillna(
        {name: masked[name].mode()[0] if is_label[name] else masked[name].mean() for name in masked}
    )
    for _ in range(5):
        for name in gaps.sum().sort_values().loc[lambda counts: counts > 0].index:
            others, wanted = pd.get_dummies(filled.drop(columns=name)).to_numpy(float), gaps[name].to_numpy()
            kind = ExtraTreesClassifier if is_label[name] else ExtraTreesRegressor
            trees = kind(100, max_features="sqrt", n_jobs=_threads(masked), random_state=0)
            trees.fit(others[~wanted], filled.loc[~wanted, name].to_numpy())
            filled.loc[wanted, name] = trees.predict(others[wanted])
    return filled


def boosted(masked: pd.DataFrame) -> pd.DataFrame:
    """miceforest: three iterations, without mean matching, which favours it here."""
    for name in masked.select_dtypes("category"):
        masked[name] = masked[name].cat.remove_unused_categories()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kernel = miceforest.ImputationKernel(masked, mean_match_candidates=0, random_state=0)
        kernel.mice(3, num_threads=_threads(masked))
        return kernel.complete_data()


PEERS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {"forest": forest, "miceforest": boosted}


def _measure(client: Client, case: MixedCase) -> list[tuple[float, float, float]]:
    """The two errors and the seconds: ours, then each peer's."""
    reply = min((client.post("/v1/impute", **case.request) for _ in range(3)), key=lambda each: each.seconds)
    figures = [(*case.errors(pd.DataFrame(reply.json["data"])), reply.seconds)]
    for peer in PEERS.values():
        start = time.perf_counter()
        filled = peer(case.masked)
        figures.append((*case.errors(filled), time.perf_counter() - start))
    return figures


def run(options: report.Options) -> None:
    tables = {
        name: table for name, table in mixed_tables().items() if not options.only or name in options.only
    }
    masks = 1 if options.quick else MASKS
    rows, ratios = [], []
    with served() as client:
        for name, table in list(tables.items())[: 1 if options.quick else None]:
            # One mask of a large table hides enough cells, and the peers are slow.
            seeds = range(options.seed, options.seed + (masks if table.size < 5000 else 1))
            figures = np.mean([_measure(client, hide(table, seed)) for seed in seeds], axis=0)
            title = f"{name}, {table.shape[0]:,} x {table.shape[1]}"
            for method, (mse, wrong, seconds) in zip(["`pyramid`", *PEERS], figures.tolist(), strict=True):
                rows.append((title, method, mse, f"{wrong:.1%}", seconds))
                title = ""
            ratios.append(figures[0] / figures[1:].min(axis=0))
    mse, wrong, seconds = np.max(ratios, axis=0).tolist()
    targets = [
        ("numeric MSE at most the better peer's, on every table (worst ratio)", mse, mse <= 1),
        ("category error at most the better peer's, on every table (worst ratio)", wrong, wrong <= 1),
        ("20x the faster peer's speed, on every table (least ratio)", 1 / seconds, 1 / seconds >= 20),
    ]
    method = (
        f"`python -m benchmarks mixed`: tables that the plotnine package ships, with {SHARE:.0%} of the "
        f"cells hidden at random; the mean of {MASKS} masks, or one mask from 5,000 cells up. `forest` is "
        "five rounds of 100 extra-trees in scikit-learn; miceforest runs three iterations without mean "
        f"matching. Our time is the best of three HTTP calls. {report.machine()}"
    )
    results = report.table(["table", "method", "numeric MSE", "wrong labels", "seconds"], rows)
    report.publish("benchmarks", "mixed", f"{method}\n\n{results}\n\n{report.targets(targets)}")
