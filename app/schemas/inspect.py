"""POST /v1/inspect."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.schemas.impute import Cell, Data, NoticeReply, Rows
from app.tables.options import ColumnType, Marker, TableOptions


class InspectOptions(TableOptions):
    include: tuple[Literal["data"], ...] = Field(
        default=(), description="`data`: the table as it was read, with `null` in each gap."
    )


class InspectRequest(InspectOptions):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "data": [[1.0, "red"], [1.1, "blue"], [None, "red"], [1.3, None], [-200, "blue"]],
                    "columns": ["size", "colour"],
                    "missing_values": [-200],
                }
            ]
        }
    )

    data: Data


class ColumnReading(BaseModel):
    name: str
    type: ColumnType
    reason: str | None = Field(description="Why it was taken to pass through.")
    gaps: int
    markers: list[Marker] = Field(description="The markers that were read as gaps.")
    min: float | None = Field(description="The least known number.")
    max: float | None
    decimals: int | None = Field(description="Of a file's fills.")
    labels: list[Cell] = Field(description="The first hundred.")


class GapPattern(BaseModel):
    columns: list[str] = Field(description="The first hundred of the columns that these rows lack.")
    column_count: int
    rows: int


class FileReading(BaseModel):
    """As the `read` options that would give the same."""

    format: Literal["json", "delimited", "excel", "npy", "parquet"]
    sheet: str | None = None
    sheets: list[str] | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None


class InspectReply(BaseModel):
    shape: tuple[int, int]
    gaps: int
    read: FileReading
    columns: list[ColumnReading]
    patterns: list[GapPattern] = Field(description="The commonest patterns of gaps, commonest first.")
    notices: list[NoticeReply]
    data: Rows | None = None
