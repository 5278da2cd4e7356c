"""All the estimates that the pyramid blends. Training rows, probes and new rows take this one path."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Mask, Singles
from app.core.compiled import kernel
from app.core.pyramid.basis import Basis
from app.core.pyramid.donors import Donors
from app.core.pyramid.focus import Focus
from app.core.pyramid.focused_levels import Lens, smooth_focused
from app.core.pyramid.gaussian import Gaussian
from app.core.pyramid.lanes import aligned
from app.core.pyramid.linear import complete
from app.core.pyramid.metric import Metrics
from app.core.pyramid.partitions import Partitions
from app.core.pyramid.ranks import rank_blocks
from app.core.pyramid.receivers import Receivers
from app.core.pyramid.row_levels import WIDTHS, smooth_rows

MOST_DONORS = 256

# The scale of each estimate, and its weight in the blend where hidden cells say nothing.
ESTIMATES = (
    *((0, 1.0), (0, 1.0)),  # linear, over all columns and over the focus
    *((scale, 0.35) for scale in (1, 1, 2, 2, 3, 3, 4, 4)),  # each width: rows alone, then rows and columns
    (5, 2.5),  # kriging
    *((6, 1.0), (7, 2.0), (8, 3.0), (9, 1.0)),  # focused
    (10, 3.0),  # partitions
)
SCALE_OF, PRIOR_WEIGHT = np.array(ESTIMATES).T
# Places in that list. The third focused estimate is the one that the metrics are learned for.
KRIGED, GATED, PARTED = 10, 13, 15
# Signs of an estimate's error: three deviations, the disagreement among the levels, and a constant.
SIGNS = 5
LAST_SCALE = int(SCALE_OF[-1])


@dataclass(frozen=True)
class Scales:
    linear: Gaussian | Basis
    residual: Gaussian | None
    """Of what the row direction leaves unexplained. A wide table has neither this nor partitions."""
    donors: Donors
    nearest: int
    focus: Focus
    knots: Annotated[Singles, Axes("columns 32")]
    metrics: Metrics
    partitions: Partitions | None

    def __post_init__(self) -> None:
        if not 1 <= self.nearest <= MOST_DONORS:
            raise ValueError("the number of nearest donors is out of range")

    @cached_property
    def lens(self) -> Lens:
        return make_lens(self.donors, self.focus, self.knots)

    def estimate(self, receivers: Receivers) -> tuple[Singles, Singles]:
        """At the asked cells: (ESTIMATES, cells), and (SIGNS, cells)."""
        rows, asked, slots, tree = receivers.rows, receivers.asked, receivers.slots, self.donors.tree
        gaps = np.isnan(rows)
        linear, doubt = complete(self.linear, rows, receivers.loadings)
        completed = linear
        if self.residual:
            first = smooth_rows(tree, rows, linear, slots, self.nearest, False)[0][0]
            completed = refine(rows, linear, first, self.residual)[0]
        smoothed, around_nearest = smooth_rows(tree, rows, completed, slots, self.nearest, True)
        plain = carried = smoothed[:WIDTHS]
        if self.residual:
            carried = plain + self.residual.condition(rows - plain, gaps)[0]
        focused, around_focused = smooth_focused(
            self.lens, self.metrics.weights, self.metrics.knobs, rows, completed, slots, asked
        )
        parted = self.partitions.estimate(completed, asked) if self.partitions else linear

        return _collect(
            asked,
            linear,
            plain,
            carried,
            smoothed[-1],
            focused,
            parted,
            (doubt, around_nearest),
            around_focused,
        )


@kernel
def _collect(
    asked: Mask,
    linear: Singles,
    plain: Singles,
    carried: Singles,
    kriged: Singles,
    focused: Singles,
    parted: Singles,
    deviations: tuple[Singles, Singles],
    around_focused: Singles,
) -> tuple[Singles, Singles]:
    """The focused arrays have an entry for each asked cell already; the others have one for every cell."""
    estimates = np.empty((PARTED + 1, len(around_focused)), np.float32)
    signs = np.ones((SIGNS, len(around_focused)), np.float32)
    cell = 0
    for row in range(len(asked)):
        for column in range(asked.shape[1]):
            if not asked[row, column]:
                continue
            estimates[0, cell], estimates[1, cell] = linear[row, column], focused[0, cell]
            for width in range(WIDTHS):
                estimates[2 + 2 * width, cell] = plain[width, row, column]
                estimates[3 + 2 * width, cell] = carried[width, row, column]
            for level in range(1, len(focused)):
                estimates[KRIGED + level, cell] = focused[level, cell]
            estimates[KRIGED, cell], estimates[PARTED, cell] = kriged[row, column], parted[row, column]
            signs[0, cell], signs[1, cell] = deviations[0][row, column], deviations[1][row, column]
            signs[2, cell], gated = around_focused[cell], estimates[GATED, cell]
            signs[3, cell] = abs(gated - kriged[row, column]) + abs(gated - parted[row, column])
            cell += 1
    return estimates, signs


def make_lens(donors: Donors, focus: Focus, knots: Singles) -> Lens:
    return Lens(
        donors.tree,
        aligned(rank_blocks(knots, donors.values)),
        knots,
        focus.related,
        focus.precision,
        focus.mean,
    )


def refine(rows: Singles, linear: Singles, smoothed: Singles, residual: Gaussian) -> tuple[Singles, Singles]:
    """Complete rows from a first round in both directions, steadied by the linear level; and their doubt."""
    carried, doubt = residual.complete(rows - smoothed)
    return np.where(np.isnan(rows), 0.7 * (smoothed + carried) + 0.3 * linear, rows), doubt
