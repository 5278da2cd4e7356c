"""What the tests of the methods share."""

import numpy as np

from app.core.imputation import Problem, impute
from app.core.imputer import Extras
from app.core.registry import METHODS
from app.core.runtime import Runtime


def fit(data, name, *, groups=None, extras=None, runtime=None, **parameters):
    method = METHODS[name]
    matrix = np.array(data, dtype=float)
    chosen = method.parameters.model_validate(parameters)
    return impute(Problem(matrix, method, chosen, groups, extras or Extras()), runtime or Runtime())


def fill(data, name, **options):
    return fit(data, name, **options).filled.values


def extend(imputer, rows, **extras):
    return imputer.fill(np.array(rows, dtype=float), Extras(**extras), Runtime())


def codes(filled):
    return {notice.code for notice in filled.notices}


def low_rank(rows, columns, rank, noise=0.0, missing=0.2, seed=0):
    """The truth, and a noisy copy with gaps."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
    noisy = truth + noise * random.normal(size=truth.shape)
    return truth, np.where(random.random(truth.shape) < missing, np.nan, noisy)


def gap_rmse(filled, truth, matrix):
    return float(np.sqrt(np.mean((filled - truth)[np.isnan(matrix)] ** 2)))
