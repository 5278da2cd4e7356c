"""POST /v1/impute."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.core.method import Standardize
from app.schemas.methods import MethodChoice, MethodParameters
from app.tables.options import Strict, TableOptions

Cell = float | bool | str | None
Rows = list[dict[str, Any] | list[Any]]
Data = Annotated[
    # A union of two kinds of list would be stricter, but generated clients cannot tell those apart.
    list[dict[str, Cell] | list[Cell]],
    Field(description="All arrays, or all objects keyed by column name. `null` or no key is missing."),
]
Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same request gives the same reply.")]
StandardizeOption = Annotated[
    Standardize | None,
    Field(
        description='By default "columns"; but a given `rank`, `lambda`, `lambdas` or `sigma_*` refers to '
        'the matrix as sent, and makes it "none".'
    ),
]
EXAMPLE: dict[str, Any] = {
    "data": [[1.0, 2.1, None], [2.0, None, 6.2], [3.0, 6.1, 9.1], [4.0, 7.9, 11.8]],
    "columns": ["a", "b", "c"],
    "method": "pyramid",
    "seed": 0,
}


class ExtraOptions(Strict):
    """What a caller can ask for besides the fill."""

    seed: Seed = 0
    include: tuple[Literal["filled", "levels", "intervals", "file"], ...] = Field(
        default=(),
        description="`filled`: the [row, column] of each filled cell. `levels`: the estimate at each scale. "
        "`intervals`: bounds for each filled number. `file`: the filled upload, inside the JSON reply.",
    )
    coverage: float = Field(default=0.9, gt=0, lt=1, description="For intervals.")
    draws: int = Field(default=0, ge=0, le=10_000, description="Completed tables for multiple imputation.")


class ImputeOptions(ExtraOptions, TableOptions):
    method: MethodChoice = Field(default="pyramid", description='A name, or {"name": ..., parameters}.')
    standardize: StandardizeOption = None
    level_rows: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(
        default=None, min_length=1, description="The positions of the only rows that get `levels`."
    )


class ImputeRequest(ImputeOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE]})

    data: Data


class RemedyReply(BaseModel):
    label: str
    options: dict[str, Any] = Field(description="Merged into the request's options, they settle the matter.")


class NoticeReply(BaseModel):
    code: str
    message: str
    rows: list[int] = Field(default=[], description="The first rows that it concerns.")
    row_count: int = 0
    columns: list[str] = Field(default=[], description="The first columns that it concerns.")
    column_count: int = 0
    remedies: list[RemedyReply] = []


class ColumnQualityReply(BaseModel):
    name: str
    rmse: float | None = Field(description="In the column's units; `null` for a category.")
    mean_rmse: float | None = Field(description="Of the column's mean, on the same cells.")
    error_rate: float | None = Field(default=None, description="For a category: the share of wrong labels.")
    mode_error_rate: float | None = Field(default=None, description="Of the category's commonest label.")
    hidden_cells: int


class QualityReply(BaseModel):
    """From known cells that the fit did not see."""

    rmse: float = Field(description="Over all columns, in standardized units.")
    mean_rmse: float = Field(description="Of column means, on the same cells.")
    hidden_cells: int
    uncertain: bool = Field(description="Whether these figures may well be 15% off.")
    columns: list[ColumnQualityReply]


class Intervals(BaseModel):
    """Matrices with `null` wherever no number was filled."""

    coverage: float
    lower: list[list[float | None]]
    upper: list[list[float | None]]


class FilledFile(BaseModel):
    """What the upload would have come back as, without `Accept: application/json`."""

    name: str
    media_type: str
    base64: str


class FilledTable(BaseModel):
    data: Rows = Field(description="The same form, shape and order. Known cells come back bit for bit.")
    columns: list[str]
    notices: list[NoticeReply]
    filled: list[tuple[int, int]] | None = None
    levels: list[list[list[Cell]]] | None = None
    intervals: Intervals | None = None
    draws: list[Rows] | None = None
    file: FilledFile | None = None


class FitReport(BaseModel):
    method: MethodParameters = Field(description="As really used. Sent back, it gives the same fill.")
    standardize: Standardize
    stopping_scale: int | None = Field(description="The index of the minimum of `error_curve`.")
    error_curve: list[float] = Field(description="The RMSE at each scale or iteration, standardized.")
    converged: bool | None
    details: dict[str, Any] = Field(description="The method's own outputs.")
    quality: QualityReply | None


class ImputeReply(FitReport, FilledTable):
    pass
