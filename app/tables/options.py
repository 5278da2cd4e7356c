"""What a caller can say about how a table is read."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

ColumnType = Literal["number", "integer", "category", "passthrough"]
Marker = float | str
Markers = Annotated[tuple[Marker, ...], Field(max_length=1000)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class ColumnOptions(Strict):
    type: ColumnType | None = Field(default=None, description="Overrules the detected type.")
    min: float | None = Field(default=None, description="No fill lies below this.")
    max: float | None = Field(default=None, description="No fill lies above this.")
    missing_values: Markers | None = Field(default=None, description="Further markers, for this column.")
    fill: bool = Field(default=True, description="False: a predictor only, whose gaps stay empty.")

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self


class ReadOptions(Strict):
    """For a file, to overrule what is detected."""

    sheet: str | Annotated[int, Field(ge=0)] | None = Field(
        default=None, description="A name, or a position from 0. By default the first with a table."
    )
    delimiter: str | None = Field(default=None, pattern=r'^[^"\r\n]$', description="One character.")
    decimal: Literal[".", ","] | None = None
    encoding: str | None = Field(default=None, max_length=40, description="Such as `cp1252` or `utf-16`.")
    header_row: int | None = Field(
        default=None,
        ge=0,
        description="The row with the names, from 0 and counting empty rows; `null` where there is none. "
        "Leave it out to have it detected.",
    )

    @property
    def detects_header(self) -> bool:
        return "header_row" not in self.model_fields_set


class SourceOptions(Strict):
    """The fields of every request that holds a table."""

    columns: tuple[str, ...] | None = Field(
        default=None,
        description='Names for rows that are arrays, or for a file. By default "0", "1" and so on.',
    )
    missing_values: Markers | None = Field(
        default=None, description="Further markers of a missing cell, such as `[-200]`."
    )
    read: ReadOptions = ReadOptions()


class TableOptions(SourceOptions):
    """The fields of a request whose table has no stored schema."""

    column_options: dict[str, ColumnOptions] = Field(default_factory=dict, description="By column name.")
    use_columns: tuple[str, ...] | None = Field(
        default=None, min_length=1, description="Only these take part; the others pass through."
    )
