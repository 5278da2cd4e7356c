"""The inpainting examples of the manual of R's `filling`, as one picture."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from skimage import data, transform

from app.core.arrays import Floats
from app.core.imputation import Problem, impute
from app.core.masking import hide
from app.core.registry import METHODS
from app.core.runtime import Runtime
from benchmarks import report

SIDE = 128
# The manual hides 5%, at which the eye can hardly tell the methods apart.
MISSING = 0.3
PANELS_ACROSS = 6
EXAMPLES: list[tuple[str, dict[str, Any]]] = [
    *(("simple", {"statistic": statistic}) for statistic in ("mean", "median", "random")),
    ("nuclear", {}),
    *(("knn", {"k": k}) for k in (5, 25, 50)),
    *(("svd_impute", {"rank": rank}) for rank in (5, 25, 50)),
    *(("soft_impute", {"lambda": penalty}) for penalty in (500, 100, 50)),
    *(("hard_impute", {"rank": rank, "lambda": 50}) for rank in (10, 50, 100)),
    *(("svt", {"lambda": penalty}) for penalty in (0.1, 1, 10)),
    *(("usvt", {"eta": eta}) for eta in (0.01, 0.5, 0.99)),
    *(("optspace", {"rank": rank}) for rank in (5, 10)),
    *((name, {}) for name in ("hard_impute", "pyramid_classic", "pyramid", "auto")),
]


def photograph(side: int) -> Floats:
    """Block means of Lav Varshney's photograph (CC0), which scikit-image ships."""
    image = data.camera().astype(float)
    return np.asarray(transform.downscale_local_mean(image, len(image) // side))


def run(options: report.Options) -> None:
    truth = photograph(SIDE)
    hidden = hide(truth, np.arange(SIDE), MISSING, "mcar", np.random.default_rng(options.seed))
    masked = np.where(hidden, np.nan, truth)
    panels = [("original\n", truth), (f"{MISSING:.0%} missing\n", masked)]
    for name, given in EXAMPLES:
        method = METHODS[name]
        parameters = method.parameters.model_validate({**given, "standardize": "none"} if given else {})
        filled = impute(Problem(masked, method, parameters), Runtime()).filled.values
        setting = " ".join(
            f"{key} {value}".removeprefix("statistic ") for key, value in list(given.items())[:1]
        )
        error = np.sqrt(np.mean((filled - truth)[hidden] ** 2))
        panels.append((f"{name}\n{setting or 'defaults'}, RMSE {error:.1f}", filled))

    down = -(-len(panels) // PANELS_ACROSS)
    figure = Figure(figsize=(1.6 * PANELS_ACROSS, 1.9 * down), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(down, PANELS_ACROSS).flat, panels, strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set(xticks=[], yticks=[], facecolor="tab:red")
        axes.set_title(title, fontsize=8.5)
    report.publish_figure("inpainting.png", figure)
