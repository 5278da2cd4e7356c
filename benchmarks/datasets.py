"""The tables that benchmarks run on, and the way their cells are hidden."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn import datasets

from app.core.arrays import Floats, Mask
from benchmarks.report import Options

_PACKAGED = {
    "iris": datasets.load_iris,
    "wine_cultivars": datasets.load_wine,
    "diabetes": datasets.load_diabetes,
    "breast_cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}


@dataclass(frozen=True)
class Case:
    """A complete, standardized table, and the cells to hide."""

    truth: Floats
    hidden: Mask

    @property
    def masked(self) -> Floats:
        return np.where(self.hidden, np.nan, self.truth)

    def mse(self, filled: Floats) -> float:
        return float(np.mean((filled - self.truth)[self.hidden] ** 2))

    @property
    def mean_mse(self) -> float:
        """The error of column means."""
        return self.mse(np.nanmean(self.masked, axis=0))


def hide(truth: Floats, share: float, seed: int = 0, mechanism: str = "mcar") -> Case:
    """Under "mar", a fifth of the columns stay complete, and each other column's gaps follow one of them."""
    random = np.random.default_rng(seed)
    chance = random.random(truth.shape)
    if mechanism == "mcar":
        return Case(truth, chance < share)
    columns = truth.shape[1]
    complete = random.choice(columns, max(columns // 5, 1), replace=False)
    odds = expit(1.5 * truth[:, random.choice(complete, columns)])
    odds[:, complete] = 0
    return Case(truth, chance < odds * share / odds.mean())


def standardized(table: Floats) -> Floats:
    table = table[:, np.ptp(table, axis=0) > 0]
    return np.ascontiguousarray((table - table.mean(axis=0)) / table.std(axis=0))


def packaged_tables(options: Options) -> dict[str, Floats]:
    """Those that scikit-learn ships."""
    names = [name for name in _PACKAGED if not options.only or name in options.only]
    return {name: standardized(_PACKAGED[name]().data) for name in names[: 2 if options.quick else None]}


def folder_tables(options: Options) -> dict[str, Floats]:
    """Those in `--tables`. A quick run takes the two smallest."""
    paths = sorted(options.tables.glob("*.csv")) if options.tables else []
    if options.only:
        paths = [path for path in paths if path.stem in options.only]
    elif options.quick:
        paths = sorted(paths, key=lambda path: path.stat().st_size)[:2]
    return {path.stem: standardized(np.loadtxt(path, delimiter=",", skiprows=1)) for path in paths}


def curved_table(rows: int, columns: int) -> Floats:
    """Noisy, curved functions of five hidden factors. Tables of one width share their functions."""
    random = np.random.default_rng(columns)
    linear, curved = random.normal(size=(2, 5, columns)) / np.sqrt(5)
    factors = random.normal(size=(rows, 5))
    table = 0.7 * factors @ linear + np.sin(1.5 * factors @ curved)
    table += random.normal(scale=0.2, size=table.shape)
    return standardized(table)
