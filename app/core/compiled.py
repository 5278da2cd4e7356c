"""The one way in which this project compiles a kernel."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., object])

# Every fast-math flag but those that assume no NaN or infinity: NaN marks a gap.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads can share the work."""
    compile_function = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compile_function(function))


def helper(function: Function) -> Function:
    """A part of kernels that allocates nothing, so that its calls skip the atomic reference counts."""
    return cast(Function, register_jitable(_nrt=False, fastmath=_FAST_MATH, error_model="numpy")(function))
