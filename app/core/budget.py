"""Refusing work that cannot end before the deadline."""

import time

from app.core.errors import TooLargeError
from app.core.runtime import Runtime


def require_time(seconds: float, method: str, shape: tuple[int, ...], runtime: Runtime) -> None:
    """`seconds` is the method's own estimate for one ordinary core."""
    left = runtime.deadline - time.monotonic()
    if seconds > max(left, 1.0):
        raise TooLargeError(
            "too_large_for_method",
            f"`{method}` needs about {seconds:,.0f} s for {shape[0]:,} x {shape[1]:,} cells, and the "
            f"deadline leaves {max(left, 0):,.0f} s. Use `pyramid`, whose time is linear in the rows.",
        )
