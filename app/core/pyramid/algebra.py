"""Small dense steps that the kernels share. Rows of the work arrays are padded to whole vectors."""

import numpy as np

from app.core.arrays import Indices, Singles
from app.core.compiled import helper
from app.core.pyramid.lanes import (
    LANES,
    below,
    count_from,
    least,
    lesser,
    load,
    magnitude,
    repeat,
    store,
    total,
)

FAR = 1e30
"""The distance to a slot that holds no donor."""


@helper
def whole_vectors(length: int) -> int:
    return (length + LANES - 1) // LANES * LANES


@helper
def dot(left: Singles, i: int, right: Singles, j: int, length: int) -> float:
    """`left[i] @ right[j]`, where one of them is 0 from `length` to the end of that vector."""
    products = repeat(0)
    for at in range(0, length, LANES):
        products += load(left, (i, at)) * load(right, (j, at))
    return total(products)  # type: ignore[no-any-return]


@helper
def invert(matrix: Singles, size: int) -> None:
    """Invert the positive definite `matrix[:size, :size]` in place. Padding that is 0 stays 0."""
    for k in range(size):
        inverse_pivot = np.float32(1) / max(matrix[k, k], np.float32(1e-12))
        # The vector with the pivot's column goes last, since the others read that column.
        own = k // LANES * LANES
        for step in range(LANES, whole_vectors(size) + 1, LANES):
            at = (own + step) % whole_vectors(size)
            others = below(0.5, magnitude(count_from(at - k)))
            pivot_row = (load(matrix, (k, at)) * others + (1 - others)) * inverse_pivot
            for i in range(size):
                store(matrix, (i, at), load(matrix, (i, at)) * others - pivot_row * matrix[i, k])
            store(matrix, (k, at), pivot_row)


@helper
def invert_part(matrix: Singles, picked: Indices, size: int, added: float, part: Singles) -> None:
    """Set `part` to the inverse of the picked rows and columns of `matrix`, with `added` on the diagonal."""
    for a in range(size):
        store(part, (a, whole_vectors(size) - LANES), 0)
        for b in range(size):
            part[a, b] = matrix[picked[a], picked[b]]
        part[a, a] += added
    invert(part, size)


@helper
def pick_least(distances: Singles, blocks: int, wanted: int, picked: Indices) -> int:
    """Put the positions of the `wanted` least of `distances[:blocks].flat` in `picked`, unsorted.

    Distances are positive, and those near FAR are never picked. Returns how many were.
    """
    lowest, highest = repeat(FAR), repeat(0)
    for block in range(blocks):
        here = load(distances, (block, 0))
        lowest = lesser(lowest, here)
        highest = lesser(highest, 0 - here * below(here, FAR / 2))
    low, high = np.float32(max(least(lowest), 1e-20)), np.float32(-1.001 * least(highest) + 1e-20)
    # Counting is far cheaper than sorting, so bisect for a bound that just `wanted` stay under.
    for _ in range(32):
        middle = np.sqrt(low) * np.sqrt(high)
        under = repeat(0)
        for block in range(blocks):
            under += below(load(distances, (block, 0)), middle)
        if total(under) < wanted:
            low = middle
        else:
            high = middle
            if total(under) == wanted:
                low = middle
                break
    count = 0
    # Those under `low` are all in; ties up to `high` take what room is left.
    for start, stop in ((np.float32(-1), low), (low, high)):
        for block in range(blocks if count < wanted else 0):
            if total(below(load(distances, (block, 0)), stop)) > 0:
                for lane in range(LANES):
                    if count < wanted:
                        picked[count] = block * LANES + lane
                        count += (start <= distances[block, lane]) & (distances[block, lane] < stop)
    return count
