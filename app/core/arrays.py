"""Array types, and the shapes that a stored model declares for its arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Objects = NDArray[np.object_]


@dataclass(frozen=True)
class Axes:
    """The shape of a model's array, as in `Annotated[Floats, Axes("donors columns")]`.

    A name has one length throughout a model, and a number stands for itself. `columns` is the width of the
    matrix that the method saw. Compiled kernels check no bounds, so a model is checked when it is loaded.
    """

    names: str
    below: str | None = None
    """For an array of indices: the axis that they point into."""
    gaps: bool = False
    """Whether NaN may occur."""
