"""The published pyramid against its literal version, and at its edges."""

import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.approximation import approximate
from app.core.classic import kernels
from app.core.errors import InvalidInputError, TooLargeError
from app.core.imputation import Problem, impute
from app.core.imputer import Extras
from app.core.methods.pyramid_classic import METHOD, PyramidClassicParameters
from app.core.runtime import Runtime
from tests.core.literal_pyramid import literal_pyramid


def table(rows=70, columns=9, share=0.25, seed=0):
    random = np.random.default_rng(seed)
    complete = np.sin(random.normal(size=(rows, 2)) @ random.normal(size=(2, columns)))
    complete += random.normal(scale=0.05, size=complete.shape)
    return np.where(random.random(complete.shape) < share, np.nan, complete)


def classic(matrix, runtime=None, **parameters):
    parameters = PyramidClassicParameters(**{"standardize": "none", **parameters})
    return impute(Problem(matrix, METHOD, parameters, extras=Extras(levels=True)), runtime or Runtime())


def assert_literal(matrix, new_rows, **parameters):
    result = classic(matrix, **parameters)
    levels, errors, new_levels = literal_pyramid(matrix, new_points=new_rows, **parameters)
    stop = result.report.stopping_scale
    tolerance = {"rtol": 0, "atol": 2e-5 * max(np.abs(levels).max(), 1)}
    np.testing.assert_allclose(result.report.error_curve, errors, **tolerance)
    assert errors[stop] == pytest.approx(errors.min(), abs=1e-6)
    np.testing.assert_allclose(result.filled.levels, levels, **tolerance)
    np.testing.assert_allclose(
        result.filled.values, np.where(np.isnan(matrix), levels[stop], matrix), **tolerance
    )
    new = result.imputer.fill(new_rows, Extras(levels=True), Runtime())
    np.testing.assert_allclose(new.levels, new_levels[: stop + 1], **tolerance)
    np.testing.assert_allclose(
        new.values, np.where(np.isnan(new_rows), new_levels[stop], new_rows), **tolerance
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    parameters=st.fixed_dictionaries(
        {},
        optional={
            "directions": st.sampled_from([1, 2]),
            "c_rows": st.floats(0.3, 5),
            "c_columns": st.floats(0.3, 5),
            "sigma_rows": st.floats(0.5, 50),
            "sigma_columns": st.floats(0.5, 50),
            "mu_rows": st.floats(1, 3),
            "mu_columns": st.floats(1, 4),
            "max_scale": st.integers(0, 20),
            "distance": st.sampled_from(["sum", "rescaled"]),
            "leave_one_out": st.booleans(),
            "tolerance": st.floats(0.01, 0.3),
        },
    ),
)
def test_equals_the_literal_version(seed, parameters):
    matrix = table(columns=14, seed=seed)
    assert_literal(matrix[:60], matrix[60:], **parameters)


@pytest.mark.parametrize("distance", ["sum", "rescaled"])
@pytest.mark.parametrize("kept_pairs", [20_000, kernels.KEPT_PAIRS])
def test_keeping_only_the_near_pairs_changes_nothing(monkeypatch, kept_pairs, distance):
    sparse, build = [], kernels.csr_array
    monkeypatch.setattr(kernels, "csr_array", lambda *parts: sparse.append(1) or build(*parts))
    monkeypatch.setattr(kernels, "KEPT_PAIRS", kept_pairs)
    monkeypatch.setattr(kernels, "FEWEST_SPARSE_PAIRS", 0)
    matrix = table(rows=210, columns=14)
    assert_literal(matrix[:200], matrix[200:], distance=distance)
    assert sparse


@pytest.mark.parametrize("kept_pairs", [0, kernels.KEPT_PAIRS])
def test_blocks_change_nothing(monkeypatch, kept_pairs):
    monkeypatch.setattr(kernels, "BLOCK_PAIRS", 1)
    monkeypatch.setattr(kernels, "KEPT_PAIRS", kept_pairs)
    matrix = table(150, 40)
    assert_literal(matrix[:100], matrix[100:])


def test_memory_stays_below_one_full_kernel(monkeypatch):
    monkeypatch.setattr(kernels, "KEPT_PAIRS", 0)
    matrix = table(3000, 4)
    tracemalloc.start()
    classic(matrix, max_scale=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(matrix) ** 2 * 2


@pytest.mark.parametrize("shape", [(200_000, 3), (3, 200_000)])
def test_refuses_a_size_that_cannot_finish(shape):
    with pytest.raises(TooLargeError, match="Use `pyramid`"):
        classic(np.ones(shape), Runtime(deadline=time.monotonic() + 900))


@pytest.mark.parametrize(("share", "most"), [(0.2, 0.025), (0.6, 0.1)])
def test_the_synthetic_surface_of_the_paper(share, most):
    grid = np.arange(60) * np.pi / 60
    surface = np.outer(np.sin(grid) ** 3, np.cos(grid))
    hidden = np.random.default_rng(0).random(surface.shape) < share
    result = classic(np.where(hidden, np.nan, surface), sigma_rows=10.0, sigma_columns=10.0)
    assert 0 < result.report.stopping_scale < 20
    assert np.sqrt(np.mean((result.filled.values - surface)[hidden] ** 2)) < most


def test_the_sum_distance_survives_a_width_of_zero():
    result = classic(table(200, 3, share=0.6), distance="sum")
    assert np.isfinite(result.filled.values).all()
    assert "zero_width" in {notice.code for notice in result.filled.notices}


@pytest.mark.parametrize("sigma", [5e-324, 1e-30, 1e308])
def test_extreme_widths_give_finite_fills(sigma):
    result = classic(table(), sigma_rows=sigma, sigma_columns=sigma, mu_rows=1000.0, max_scale=100)
    assert np.isfinite(result.filled.values).all()


def test_quality_is_the_error_at_gaps_and_not_the_flattering_curve():
    complete = table(600, 6, share=0)
    hidden = np.random.default_rng(1).random(complete.shape) < 0.2
    result = classic(np.where(hidden, np.nan, complete))
    true_error = np.sqrt(np.mean((result.filled.values - complete)[hidden] ** 2))
    assert min(result.report.error_curve) < 0.8 * true_error
    assert result.quality.rmse == pytest.approx(true_error, rel=0.3)


def wave(x):
    return np.sin(x) + 0.5 * np.sin(4 * x) * (x > 6)


@pytest.mark.parametrize("seed", range(3))
def test_the_auto_adaptive_pyramid_stops_near_the_best_scale_and_the_plain_one_overfits(seed):
    random = np.random.default_rng(seed)
    points, new_points = random.uniform(0, 12, (2, 500, 1))
    values = wave(points) + random.normal(scale=0.2, size=points.shape)

    def error(**given):
        result = approximate(points, values, new_points, PyramidClassicParameters(**given), Runtime())
        return np.sqrt(np.mean((result.new_values - wave(new_points)) ** 2))

    best = min(error(leave_one_out=False, max_scale=scale) for scale in range(4, 18))
    assert error() < 1.2 * best
    assert error(leave_one_out=False) > 2 * best


@pytest.mark.parametrize(("directions", "outputs"), [(1, 2), (2, 5)])
@pytest.mark.parametrize("leave_one_out", [True, False])
def test_approximation_equals_the_literal_version(directions, outputs, leave_one_out):
    points, values = table(50, 5, share=0), table(40, outputs, share=0.1, seed=1)
    given = {"directions": directions, "sigma_rows": 8.0, "max_scale": 8, "leave_one_out": leave_one_out}
    result = approximate(points[:40], values, points[40:], PyramidClassicParameters(**given), Runtime())
    levels, errors, new_levels = literal_pyramid(points[:40], values, points[40:], distance="sum", **given)
    np.testing.assert_allclose(result.values, levels[errors.argmin()], atol=1e-5)
    np.testing.assert_allclose(result.new_values, new_levels[errors.argmin()], atol=1e-5)


def test_the_reported_parameters_give_the_same_approximation():
    points, values = table(50, 2, share=0) * [1, 1000], table(50, 1, share=0, seed=1)
    first = approximate(points, values, None, PyramidClassicParameters(), Runtime())
    again = PyramidClassicParameters(**first.report.parameters.model_dump())
    np.testing.assert_array_equal(approximate(points, values, None, again, Runtime()).values, first.values)


@pytest.mark.parametrize(
    ("values", "new_points", "given", "message"),
    [
        (np.ones((3, 1)), None, {}, "4 points"),
        (np.ones((4, 1)), None, {"directions": 2}, "Two directions"),
        (np.ones((4, 1)), np.ones((1, 3)), {}, "3 columns"),
        (np.full((4, 1), np.nan), None, {}, "known cell"),
        (np.ones((4, 1)), None, {"standardize": "rows"}, "standardize"),
    ],
)
def test_approximation_names_what_is_wrong(values, new_points, given, message):
    with pytest.raises(InvalidInputError, match=message):
        approximate(np.ones((4, 2)), values, new_points, PyramidClassicParameters(**given), Runtime())
