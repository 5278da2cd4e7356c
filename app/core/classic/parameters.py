"""The parameters of the published pyramid, which filling and approximating share."""

from typing import Literal

from pydantic import Field

from app.core.method import Parameters

Distance = Literal["rescaled", "sum"]
FINEST_SCALE = 100


class PyramidClassicParameters(Parameters):
    name: Literal["pyramid_classic"] = "pyramid_classic"
    directions: Literal[1, 2] = Field(default=2, description="Smooth over rows (1), or rows and columns (2).")
    c_rows: float = Field(
        default=2.0,
        gt=0,
        le=1e9,
        description="The first width over rows is this times the largest squared distance to a nearest row.",
    )
    c_columns: float = Field(default=2.0, gt=0, le=1e9, description="As `c_rows`, over columns.")
    sigma_rows: float | None = Field(
        default=None, gt=0, description="The first width in exp(-d²/width). It overrules `c_rows`."
    )
    sigma_columns: float | None = Field(default=None, gt=0, description="As `sigma_rows`, over columns.")
    mu_rows: float = Field(default=2.0, ge=1, le=1000, description="Each scale divides the width by this.")
    mu_columns: float = Field(default=2.0, ge=1, le=1000, description="As `mu_rows`, over columns.")
    max_scale: int = Field(default=20, ge=0, le=FINEST_SCALE, description="The finest scale to try.")
    distance: Distance = Field(
        default="rescaled",
        description='The paper\'s `"sum"` of squared differences over the cells that both rows know, or that '
        'sum `"rescaled"` to the full width, so that rows do not look near for sharing little.',
    )
    leave_one_out: bool = Field(
        default=True, description="No row helps to estimate itself, so the error curve shows where to stop."
    )
    tolerance: float | None = Field(
        default=None, ge=0, description="Stop at the first scale whose RMSE on known cells is below this."
    )

    def refers_to_raw_matrix(self) -> bool:
        return self.sigma_rows is not None or self.sigma_columns is not None
