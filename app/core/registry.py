"""The table of methods. It drives validation, the schema, `/v1/methods` and the contract tests."""

from typing import Any

from app.core.method import Method
from app.core.methods import pyramid

_ROWS: tuple[Method[Any], ...] = (pyramid.METHOD,)

METHODS = {method.name: method for method in _ROWS}
DEFAULT = pyramid.METHOD
