"""Algorithm 1 of Rabin and Fishelov (2019), line by line, with whole matrices in double precision.

It shares no code with the product: it is the oracle of the tests, and the baseline of the `paper` benchmark.
"""

import numpy as np


def typical_difference(donors):
    """The mean squared difference over all pairs of known cells in a column."""
    columns = [column[~np.isnan(column)] for column in donors.T]
    total = sum(2 * len(column) ** 2 * column.var() for column in columns if len(column))
    return total / max(sum(len(column) * (len(column) - 1) for column in columns), 1)


def squared_distances(rows, donors, distance):
    typical = typical_difference(donors)
    result = np.empty((len(rows), len(donors)))
    for index, row in enumerate(rows):
        squares = (donors - row) ** 2
        result[index] = np.nansum(squares, axis=1)
        if distance == "rescaled":
            result[index] = (result[index] + typical) / (np.isfinite(squares).sum(axis=1) + 1) * len(row)
    return result


def without_diagonal(distances):
    return np.where(np.eye(len(distances), dtype=bool), np.inf, distances)


def kernel(distances, sigma):
    gaussian = np.exp(-(distances - distances.min(axis=1, keepdims=True)) / sigma)
    return gaussian / gaussian.sum(axis=1, keepdims=True)


def literal_pyramid(
    points,
    values=None,
    new_points=None,
    *,
    directions=2,
    c_rows=2.0,
    c_columns=2.0,
    sigma_rows=None,
    sigma_columns=None,
    mu_rows=2.0,
    mu_columns=2.0,
    max_scale=20,
    distance="rescaled",
    leave_one_out=True,
    tolerance=None,
):
    """The estimate at each scale, the error curve, and the estimate for the new points at each scale."""
    values = points if values is None else values
    new_points = points[:0] if new_points is None else new_points
    known = ~np.isnan(values)
    left = squared_distances(points, points, distance)
    right = squared_distances(points.T, points.T, distance)
    new = squared_distances(new_points, points, distance)
    sigma_rows = sigma_rows or c_rows * without_diagonal(left).min(axis=1).max()
    sigma_columns = sigma_columns or c_columns * without_diagonal(right).min(axis=1).max()
    if leave_one_out:
        left = without_diagonal(left)

    estimate, new_estimate = 0.0, 0.0
    levels, errors, new_levels = [], [], []
    for scale in range(max_scale + 1):
        residual = values - estimate
        completed = np.where(known, residual, residual[known].mean())
        right_kernel = np.eye(values.shape[1])
        if directions == 2:
            right_kernel = kernel(right, sigma_columns / mu_columns**scale).T
        width = sigma_rows / mu_rows**scale
        estimate = estimate + kernel(left, width) @ completed @ right_kernel
        new_estimate = new_estimate + kernel(new, width) @ completed @ right_kernel
        levels.append(estimate)
        new_levels.append(new_estimate)
        errors.append(np.sqrt(np.mean((values - estimate)[known] ** 2)))
        if tolerance is not None and errors[-1] < tolerance:
            break
    return np.array(levels), np.array(errors), np.array(new_levels)
