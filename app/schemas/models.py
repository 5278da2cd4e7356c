"""The /v1/models routes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.schemas.impute import Data, ExtraOptions, FilledTable, FitReport, ImputeReply
from app.tables.options import ColumnType, SourceOptions


class ModelSummary(BaseModel):
    id: str
    created_at: str = Field(json_schema_extra={"format": "date-time"})
    size_bytes: int
    shape: tuple[int, int] = Field(description="The rows and columns of the training table.")


class ModelDescription(FitReport, ModelSummary):
    columns: list[str]
    column_types: list[ColumnType]


class ModelReply(ImputeReply):
    model: ModelSummary


class ExtendOptions(ExtraOptions, SourceOptions):
    unknown_columns: Literal["refuse", "keep"] = Field(
        default="refuse", description="With `keep`, a column that the model lacks passes through."
    )


class ExtendRequest(ExtendOptions):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"data": [{"a": 2.5, "b": None, "c": 7.6}], "include": ["filled"]}]}
    )

    data: Data


class ExtendReply(FilledTable):
    pass
