"""Frozen dataclasses to a JSON tree and named arrays, and back, guided by their type hints.

Rebuilding trusts nothing: the hints alone decide which classes are made, and each fault is a `ValueError`.
"""

import dataclasses
import functools
import types
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError

from app.core.arrays import Axes
from app.core.method import Model
from app.core.registry import METHODS

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T")

_CLASS = "@"
# The one axis that a method's model shares with what holds it.
_SHARED_AXIS = "columns"


def flatten(value: object) -> tuple[Any, Arrays]:
    arrays: Arrays = {}

    def visit(part: object, path: str) -> Any:
        if isinstance(part, np.ndarray):
            arrays[path] = np.asarray(part, order="C")
            return path
        if dataclasses.is_dataclass(part):
            kind: type = type(part)
            members = {name: visit(getattr(part, name), f"{path}.{name}") for name in _fields(kind)}
            return {_CLASS: type(part).__name__, **members}
        if isinstance(part, tuple):
            return [visit(item, f"{path}.{index}") for index, item in enumerate(part)]
        return part.item() if isinstance(part, np.generic) else part

    return visit(value, "model"), arrays


def rebuild(cls: type[T], tree: Any, arrays: Mapping[str, NDArray[Any]]) -> T:
    unclaimed = dict(arrays)
    value = _Scope(unclaimed, {}).read_whole(cls, tree)
    if unclaimed:
        raise ValueError("it holds arrays that no field declares")
    return cast(T, value)


class _Scope:
    """One model, within which an axis name has one length."""

    def __init__(self, unclaimed: Arrays, lengths: dict[str, int]) -> None:
        self.unclaimed = unclaimed
        self.lengths = lengths
        self.indices: list[tuple[str, NDArray[Any], str]] = []

    def read_whole(self, cls: Any, node: Any, path: str = "model") -> Any:
        value = self.read(cls, node, path)
        self.check_indices(final=True)
        return value

    def read(self, hint: Any, node: Any, path: str) -> Any:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated and isinstance(arguments[1], Axes):
            return self.read_array(arguments[0], arguments[1], node, path)
        if origin in (Union, types.UnionType):
            return self.read_union(arguments, node, path)
        if origin is tuple:
            repeats = isinstance(node, list) and arguments[-1] is ...
            hints = arguments[:1] * len(node) if repeats else arguments
            if not isinstance(node, list) or len(node) != len(hints):
                raise ValueError(f"{path} is not a list of the right length")
            return tuple(self.read(hints[at], item, f"{path}.{at}") for at, item in enumerate(node))
        if hint is Model:
            cls = _named([method.model for method in METHODS.values()], node, path)
            shared = {name: length for name, length in self.lengths.items() if name == _SHARED_AXIS}
            return _Scope(self.unclaimed, shared).read_whole(cls, node, path)
        if dataclasses.is_dataclass(hint):
            return self.read_dataclass(_named([hint], node, path), node, path)
        return _read_plain(hint, node, path)

    def read_union(self, options: tuple[Any, ...], node: Any, path: str) -> Any:
        if node is None and types.NoneType in options:
            return None
        others = [option for option in options if option is not types.NoneType]
        return self.read(others[0] if len(others) == 1 else _named(others, node, path), node, path)

    def read_dataclass(self, cls: Any, node: dict[str, Any], path: str) -> Any:
        hints = _fields(cls)
        if node.keys() != {_CLASS, *hints}:
            raise ValueError(f"{path} does not have the fields of {cls.__name__}")
        members = {name: self.read(hint, node[name], f"{path}.{name}") for name, hint in hints.items()}
        self.check_indices(final=False)  # `__post_init__` may follow them.
        return cls(**members)

    def read_array(self, hint: Any, axes: Axes, node: Any, path: str) -> NDArray[Any] | None:
        if types.NoneType in get_args(hint):
            if node is None:
                return None
            hint = get_args(hint)[0]
        array = self.unclaimed.pop(path, None)
        scalar = get_args(hint)[-1]
        dtype = np.dtype((*get_args(scalar), scalar)[0])
        names = axes.names.split()
        if array is None or array.dtype != dtype or array.ndim != len(names):
            raise ValueError(f"{path} is not an array of {dtype} with the axes ({axes.names})")
        for name, length in zip(names, array.shape, strict=True):
            expected = int(name) if name.isdigit() else self.lengths.setdefault(name, length)
            if length != expected:
                raise ValueError(f"{path} has {length} along `{name}`, where the model has {expected}")
        if dtype.kind == "f" and (np.isinf(array).any() if axes.gaps else not np.isfinite(array).all()):
            raise ValueError(f"{path} holds a value that is not finite")
        if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
            raise ValueError(f"{path} holds a value that is neither true nor false")
        if axes.below is not None:
            self.indices.append((path, array, axes.below))
        return array

    def check_indices(self, *, final: bool) -> None:
        """An array may point into an axis that a later field declares, so that check waits."""
        waiting = []
        for path, array, axis in self.indices:
            length = int(axis) if axis.isdigit() else self.lengths.get(axis)
            if length is None and not final:
                waiting.append((path, array, axis))
            elif array.size and not 0 <= array.min() <= array.max() < (length or 0):
                raise ValueError(f"{path} points outside `{axis}`")
        self.indices = waiting


@functools.cache
def _fields(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def _named(classes: list[Any], node: Any, path: str) -> Any:
    for cls in classes:
        if isinstance(node, dict) and node.get(_CLASS) == cls.__name__:
            return cls
    raise ValueError(f"{path} is of no known kind")


@functools.cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=ConfigDict(strict=True, allow_inf_nan=False))


def _read_plain(hint: Any, node: Any, path: str) -> Any:
    try:
        value = _adapter(hint).validate_json(orjson.dumps(node))
    except (ValidationError, orjson.JSONEncodeError) as error:
        raise ValueError(f"{path} does not hold a value of its type") from error
    if isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError(f"{path} is too large")
    return value
