"""POST /v1/evaluate."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.schemas.impute import Data, NoticeReply, Rows, Seed, StandardizeOption
from app.schemas.methods import MethodChoice, MethodParameters
from app.tables.options import TableOptions

_EXAMPLE: dict[str, Any] = {
    "data": [[x, 2 * x + x % 3, round(40 / x, 1)] for x in range(1, 17)],
    "methods": ["pyramid", {"name": "knn", "k": 2}],
    "fraction": 0.2,
    "repeats": 2,
}


class EvaluateOptions(TableOptions):
    methods: tuple[MethodChoice, ...] = Field(
        default=(), max_length=100, description="By default every method. Column means are always among them."
    )
    fraction: float = Field(default=0.2, gt=0, lt=1, description="The share of the known cells to hide.")
    repeats: int = Field(default=1, ge=1, le=100, description="How many masks to average over.")
    mechanism: Literal["mcar", "mar", "mnar"] = Field(
        default="mcar", description="Hide at random, depending on other columns, or on the value itself."
    )
    seed: Seed = 0
    standardize: StandardizeOption = None
    include: tuple[Literal["masked"], ...] = Field(
        default=(), description="`masked`: the table with the first mask's cells hidden."
    )


class EvaluateRequest(EvaluateOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    data: Data


class Result(BaseModel):
    method: MethodParameters = Field(description="As really used.")
    rmse: float = Field(description="On the hidden cells, in standardized units.")
    rmse_sd: float | None = Field(description="Between the repeats.")
    seconds: float
    baseline: bool = Field(description="Whether this is column means.")


class SkippedMethod(BaseModel):
    method: MethodParameters
    reason: str


class EvaluateReply(BaseModel):
    results: list[Result] = Field(description="Best first.")
    skipped: list[SkippedMethod]
    mean_rmse: float = Field(description="Of column means.")
    hidden_cells: int
    columns: list[str]
    notices: list[NoticeReply]
    masked: Rows | None = None
