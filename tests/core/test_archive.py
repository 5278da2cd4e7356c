"""Saved models come back as they were, and a blob from anyone is checked before any kernel sees it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import numba
import numpy as np
import orjson
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core import archive
from app.core.arrays import Axes, Floats, Indices, Mask, Singles
from app.core.errors import InvalidInputError
from app.core.imputation import Problem, impute
from app.core.imputer import Extras, Imputer
from app.core.registry import DEFAULT
from app.core.runtime import Runtime


@dataclass(frozen=True)
class Part:
    weights: Annotated[Singles, Axes("rows 2")]


@dataclass(frozen=True)
class Whole:
    order: Annotated[Indices, Axes("picks", below="rows")]
    table: Annotated[Floats, Axes("rows columns", gaps=True)]
    flags: Annotated[Mask, Axes("columns")] | None
    parts: tuple[Part, ...]
    spare: Part | None
    kind: Literal["a", "b"]
    count: int
    width: float

    def __post_init__(self):
        if self.count < 0:
            raise ValueError("`count` is negative")


TABLE = np.asfortranarray([[1.0, np.nan], [3, 4], [5, 6]])
PART = Part(np.ones((3, 2), np.float32))
BLOB = archive.pack(
    Whole(np.array([2, 0]), TABLE, np.array([True, False]), (PART, PART), None, "a", np.int64(3), 0.1),
    {"é": [1]},
)


def edited(arrays=(), fields=(), **header):
    """The blob with some parts replaced, under a checksum that matches."""
    arrays = safetensors.numpy.load(BLOB) | {f"model.{name}": array for name, array in dict(arrays).items()}
    parts = orjson.loads(archive._header(BLOB)["contents"])
    parts["model"].update(fields)
    contents = orjson.dumps(parts)
    fresh = {"format": "1", "checksum": archive._checksum(contents, arrays), "contents": contents.decode()}
    return safetensors.numpy.save(arrays, fresh | header)


def test_a_value_comes_back_as_it_was():
    whole, metadata = archive.unpack(edited(), Whole)
    assert metadata == {"é": [1]}
    assert (whole.spare, whole.kind, whole.count, whole.width, len(whole.parts)) == (None, "a", 3, 0.1, 2)
    np.testing.assert_array_equal(whole.table, TABLE)
    assert numba.typeof(whole.table) == numba.typeof(np.zeros((3, 2)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"arrays": {"order": np.array([3])}}, "points outside `rows`"),
        ({"arrays": {"order": np.array([-1])}}, "points outside `rows`"),
        ({"arrays": {"order": np.array([0], np.int32)}}, "not an array of int64"),
        ({"arrays": {"table": np.ones(3)}}, "not an array"),
        ({"arrays": {"table": np.ones((4, 2))}}, "along `rows`"),
        ({"arrays": {"table": np.full((3, 2), np.inf)}}, "not finite"),
        ({"arrays": {"parts.1.weights": np.full((3, 2), np.nan, np.float32)}}, "not finite"),
        ({"arrays": {"parts.1.weights": np.ones((3, 3), np.float32)}}, "along `2`"),
        ({"arrays": {"flags": np.array([7, 0], np.uint8).view(bool)}}, "neither true nor false"),
        ({"arrays": {"stowaway": np.ones(1)}}, "no field declares"),
        ({"fields": {"kind": "c"}}, "kind does not hold"),
        ({"fields": {"count": 1.5}}, "count does not hold"),
        ({"fields": {"count": 2**63}}, "too large"),
        ({"fields": {"count": -1}}, "negative"),
        ({"fields": {"spare": {"@": "Popen"}}}, "no known kind"),
        ({"fields": {"extra": 1}}, "fields of Whole"),
        ({"checksum": "0"}, "checksum"),
    ],
)
def test_a_fault_is_named(change, cause):
    with pytest.raises(InvalidInputError, match=cause) as caught:
        archive.unpack(edited(**change), Whole)
    assert caught.value.code == "invalid_model"


def test_a_later_format_is_named():
    with pytest.raises(InvalidInputError, match="format 2") as caught:
        archive.unpack(edited(format="2"), Whole)
    assert caught.value.code == "unsupported_model_format"


def test_every_truncation_and_every_changed_byte_is_refused():
    for at in range(len(BLOB)):
        for blob in (BLOB[:at], BLOB[:at] + bytes([BLOB[at] ^ 1]) + BLOB[at + 1 :]):
            with pytest.raises(InvalidInputError):
                archive.unpack(blob, Whole)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(["@", "order", "flags", "parts", "spare", "kind", "count", "width"]),
    node=st.recursive(
        st.none() | st.booleans() | st.integers(-5, 5) | st.sampled_from(["Part", "a", 0.5]),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["@", "weights"]), inner),
        max_leaves=5,
    ),
)
def test_any_json_gives_a_value_or_a_named_error(name, node):
    with suppress(InvalidInputError):
        assert isinstance(archive.unpack(edited(fields={name: node}), Whole)[0], Whole)


def test_what_could_not_be_loaded_is_not_saved():
    with pytest.raises(ValueError, match="not finite"):
        archive.pack(Part(np.full((1, 2), np.nan, np.float32)), {})


def test_a_reloaded_imputer_gives_identical_fills_intervals_and_draws():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(80, 2)) @ random.normal(size=(2, 4))
    matrix[random.random(matrix.shape) < 0.2] = np.nan
    fresh = impute(Problem(matrix[:60], DEFAULT, DEFAULT.parameters()), Runtime()).imputer
    loaded, _ = archive.unpack(archive.pack(fresh, {}), Imputer)
    extras = Extras(coverage=0.9, draws=2)
    before, after = (imputer.fill(matrix[60:], extras, Runtime()) for imputer in (fresh, loaded))
    for part in ("values", "intervals", "draws"):
        np.testing.assert_array_equal(getattr(before, part), getattr(after, part))
