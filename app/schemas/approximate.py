"""POST /v1/approximate."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from app.core.methods.pyramid_classic import PyramidClassicParameters
from app.schemas.impute import Data, NoticeReply, StandardizeOption
from app.schemas.methods import BY_NAME, WITH_PARAMETERS, method_form
from app.tables.options import TableOptions

# A bare NaN is missing, as in `data`; the task refuses infinity with its place.
Number = Annotated[float, Field(allow_inf_nan=True)] | None
_EXAMPLE: dict[str, Any] = {
    "data": [[x / 4] for x in range(13)],
    "values": [[(x / 4) ** 2] for x in range(13)],
    "new_data": [[0.6], [2.1]],
    "method": {"name": "pyramid_classic", "leave_one_out": True},
}


class ApproximateOptions(TableOptions):
    values: Annotated[list[list[Number] | Number], Field(fail_fast=True)] | None = Field(
        default=None, description="A row, or one number, for each point."
    )
    value_columns: tuple[str, ...] | None = Field(
        default=None, min_length=1, description="In place of `values`: the columns of `data` that hold them."
    )
    new_data: Annotated[list[list[Number] | dict[str, Number]], Field(fail_fast=True)] | None = Field(
        default=None, description="The points to extend the function to."
    )
    method: Annotated[
        Annotated[Literal["pyramid_classic"], Tag(BY_NAME)]
        | Annotated[PyramidClassicParameters, Tag(WITH_PARAMETERS)],
        Discriminator(method_form),
    ] = "pyramid_classic"
    standardize: StandardizeOption = None


class ApproximateRequest(ApproximateOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    data: Data = Field(description="The points, a row for each.")


class ApproximateReply(BaseModel):
    values: list[list[float | None]] = Field(description="Fitted, a row for each point.")
    new_values: list[list[float | None]] | None
    method: PyramidClassicParameters = Field(description="As really used.")
    stopping_scale: int | None
    error_curve: list[float]
    notices: list[NoticeReply]
