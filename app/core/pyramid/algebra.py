"""Small dense steps that the kernels share. Rows of the work arrays are padded to whole vectors."""

import numpy as np

from app.core.arrays import Indices, Singles
from app.core.compiled import helper
from app.core.pyramid.lanes import (
    LANES,
    below,
    bits_below,
    count_bits,
    count_from,
    greater,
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
        highest = greater(highest, here * below(here, FAR / 2))
    # Where each lane has a distance, LANES of them stay under the greatest of the lanes' least.
    ceiling = -least(0 - lowest)
    if wanted > LANES or ceiling > FAR / 2:
        ceiling = -least(0 - highest)
    low, high = np.float32(max(least(lowest), 1e-20)), np.float32(1.001 * ceiling + 1e-20)
    # Counting is far cheaper than sorting, so bisect for a bound that just `wanted` stay under.
    for _ in range(32):
        middle = np.sqrt(low) * np.sqrt(high)
        under = 0
        for block in range(blocks):
            under += count_bits(bits_below(load(distances, (block, 0)), middle))
        low, high = (middle if under <= wanted else low), (middle if under >= wanted else high)
        if high <= low * np.float32(1.000001):
            break
    # Those under `low` are all in; ties up to `high` take what room is left.
    count, start = 0, np.float32(-1)
    for stop in (low, high):
        for block in range(blocks if count < wanted else 0):
            here = load(distances, (block, 0))
            bits = bits_below(here, stop) & ~bits_below(here, start)
            while bits and count < wanted:
                picked[count] = block * LANES + count_bits((bits - 1) & ~bits)
                count, bits = count + 1, bits & (bits - 1)
        start = stop
    return count
