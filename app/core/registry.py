"""The table of methods. It drives validation, the schema, `/v1/methods` and the contract tests."""

from typing import Any

from app.core.method import Method
from app.core.methods import (
    auto,
    hard_impute,
    knn,
    nuclear,
    optspace,
    pyramid,
    pyramid_classic,
    simple,
    soft_impute,
    svd_impute,
    svt,
    usvt,
)

_ROWS: tuple[Method[Any], ...] = (
    pyramid.METHOD,
    pyramid_classic.METHOD,
    simple.METHOD,
    knn.METHOD,
    svd_impute.METHOD,
    soft_impute.METHOD,
    hard_impute.METHOD,
    svt.METHOD,
    usvt.METHOD,
    optspace.METHOD,
    nuclear.METHOD,
    auto.METHOD,
)

METHODS = {method.name: method for method in _ROWS}
DEFAULT = pyramid.METHOD
