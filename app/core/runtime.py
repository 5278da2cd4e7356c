"""All that the mathematics knows of the engine: a progress report, a parallel map and a deadline."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class Map(Protocol):
    """Yields `function(shared, item)` for each item, in order.

    On a cluster `shared` travels once to each worker, so `function` is module-level and changes no argument.
    """

    def __call__(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
    ) -> Iterable[Result]: ...


def map_in_turn(
    function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterable[Result]:
    return (function(shared, item) for item in items)


@dataclass(frozen=True)
class Runtime:
    progress: Callable[[float], None] = lambda _share: None
    """Takes the share done, from 0 to 1. It is cheap to call, and raises when the work is cancelled."""
    map: Map = map_in_turn
    """For large pieces of work, which may go to other machines."""
    map_nearby: Map = map_in_turn
    """For pieces of a few milliseconds, which stay on this process's threads and share its memory."""
    deadline: float = math.inf
    """When the engine ends the work, by `time.monotonic`."""

    def between(self, start: float, end: float) -> Self:
        """The runtime for a step that covers this part of the progress."""
        return replace(self, progress=lambda share: self.progress(start + share * (end - start)))

    def track(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
    ) -> Iterator[Result]:
        """`map`, with progress after each item. A lone item is not worth sending anywhere."""
        spread = self.map if len(items) > 1 else map_in_turn
        for done, result in enumerate(spread(function, shared, items), start=1):
            self.progress(done / len(items))
            yield result


def blocks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into runs of at most `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
