"""Building the scales from a training matrix."""

from dataclasses import dataclass, replace

import numpy as np

from app.core.arrays import Indices, Mask, Singles
from app.core.holdout import own_stream
from app.core.method import Context
from app.core.pyramid.blend import Blend
from app.core.pyramid.donors import Donors, Tree, arrange
from app.core.pyramid.focus import fit_focus
from app.core.pyramid.gaussian import Gaussian, Moments
from app.core.pyramid.linear import SAMPLE_CELLS, LinearFit, NarrowFit, complete
from app.core.pyramid.metric import Lesson, learn_metrics
from app.core.pyramid.partitions import grow_partitions
from app.core.pyramid.probes import Probes
from app.core.pyramid.ranks import quantile_knots
from app.core.pyramid.receivers import Receivers, in_parts
from app.core.pyramid.row_levels import smooth_rows
from app.core.pyramid.scales import PARTED, Scales, make_lens, refine
from app.core.runtime import Runtime

LEAST_RESIDUAL_SHRINKAGE = 0.06
# Where fewer of the known cells were hidden, putting them back is as good as training again.
NEGLIGIBLE_SHARE = 0.03
# Trees with less weight in the blend are not grown again.
NEGLIGIBLE_WEIGHT = 0.1


@dataclass(frozen=True)
class Training:
    scales: Scales
    linear: LinearFit
    slots: Indices
    """Where each training row is among the donors."""

    def receivers(self, rows: Singles, asked: Mask, origins: Indices) -> Receivers:
        return Receivers(rows, asked, self.slots[origins], self.linear.loadings(origins))

    def with_hidden_cells(self, rows: Singles, probes: Probes, blend: Blend, context: Context) -> "Training":
        """The training on all known cells. It keeps the metrics, which cost the most to learn."""
        if probes.asked.sum() < NEGLIGIBLE_SHARE * np.count_nonzero(self.scales.donors.doubt == 0):
            origins, columns = probes.places()
            donors = self.scales.donors.with_known(self.slots[origins], columns, rows[origins, columns])
            return replace(self, scales=replace(self.scales, donors=donors))
        linear = self.linear.step(rows, self.linear.shrinkage).step(rows, self.linear.shrinkage)
        trees_matter = blend.weights[blend.stopping_scale, PARTED] > NEGLIGIBLE_WEIGHT
        like = replace(self.scales, partitions=None) if trees_matter else self.scales
        return train(rows, linear, self.scales.nearest, context, like)


def train(
    rows: Singles, linear: LinearFit, nearest: int, context: Context, like: Scales | None = None
) -> Training:
    runtime, random = context.runtime, own_stream(context.seed)
    completed, doubt = complete(linear.model, rows, linear.loadings(np.arange(len(rows))))
    order = arrange(completed, runtime)
    rows, completed, doubt = rows[order], completed[order], doubt[order]
    residual, partitions = None, None
    if isinstance(linear, NarrowFit):
        smoothed = _first_round(rows, Donors.of(completed, doubt), nearest, runtime.between(0.1, 0.6))
        residual = _fit_residual(rows - smoothed, max(linear.shrinkage, LEAST_RESIDUAL_SHRINKAGE))
        completed, doubt = refine(rows, completed, smoothed, residual)
        partitions = (like.partitions if like else None) or grow_partitions(
            rows, completed, context.groups, random, runtime
        )
    donors, knots = Donors.of(completed, doubt), quantile_knots(rows)
    focus = fit_focus(
        linear, completed, context.groups, runtime.between(0.6, 0.7), like.focus if like else None
    )
    if like:
        metrics = like.metrics
    else:
        lesson = Lesson(make_lens(donors, focus, knots), focus.relevance, rows, completed)
        metrics = learn_metrics(lesson, context.groups, random, runtime.between(0.7, 1))
    scales = Scales(linear.model, residual, donors, nearest, focus, knots, metrics, partitions)
    return Training(scales, linear, np.argsort(order))


def _first_round(rows: Singles, donors: Donors, nearest: int, runtime: Runtime) -> Singles:
    receivers = Receivers(rows, np.isnan(rows), np.arange(len(rows)))
    return np.concatenate(
        [part for _, part in in_parts(_smooth_part, (donors.tree, nearest), receivers, runtime)]
    )


def _smooth_part(shared: tuple[Tree, int], part: Receivers) -> Singles:
    tree, nearest = shared
    leaves, lanes = np.divmod(part.slots, tree.doubt.shape[2])
    completed = tree.donors.values[leaves, :, lanes]
    smoothed: Singles = smooth_rows(tree, part.rows, completed, part.slots, nearest, False)[0][0]
    return smoothed


def _fit_residual(unexplained: Singles, shrinkage: float) -> Gaussian:
    sample = np.ascontiguousarray(unexplained[:: max(unexplained.size // SAMPLE_CELLS, 1)])
    return Moments.start(sample).after(2, sample, shrinkage).gaussian(shrinkage)
