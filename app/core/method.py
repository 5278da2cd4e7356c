"""What a method is. Standardizing, restoring known cells, scoring and saving happen outside it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from app.core.arrays import Floats, Indices, Mask
from app.core.notices import Notice
from app.core.runtime import Runtime

Standardize = Literal["columns", "rows", "none"]


class Parameters(BaseModel):
    """A method's parameters. Each method narrows `name` to its own literal."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, serialize_by_alias=True
    )

    name: str
    standardize: Standardize | None = Field(
        default=None,
        description="As the request's `standardize`, which overrules it. A reply states it here too, "
        "so that its `method` alone gives the same fill when it is sent back.",
    )

    def refers_to_raw_matrix(self) -> bool:
        """Whether a given rank, penalty or width makes `"none"` the default of `standardize`."""
        return False

    def scaling_mode(self) -> Standardize:
        return self.standardize or ("none" if self.refers_to_raw_matrix() else "columns")


@dataclass(frozen=True)
class Context:
    """What a fit needs besides the matrix and the parameters."""

    groups: Indices
    """(columns,) The table column behind each matrix column, rising from 0 without holes.

    A category is a run of two or more indicator columns, which are known, hidden and scored together.
    """
    seed: int = 0
    level_rows: Indices | slice | None = None
    """The rows whose `levels` are asked for."""
    runtime: Runtime = field(default_factory=Runtime)


@dataclass(frozen=True)
class Estimate:
    """A method's answer for some rows. Only `levels` is read at known cells."""

    values: Floats
    """(rows, columns)"""
    spread: Floats | None = None
    """(rows, columns) The likely size of each cell's error, where the method can tell cells apart."""
    levels: Floats | None = None
    """(scales, rows, columns) Of the rows that they are asked for, where the method has scales or a path."""
    unsupported: Mask | None = None
    """(rows, columns) Gaps on which the method found no evidence. They get the column mean, and a notice."""


@dataclass(frozen=True)
class HeldOut:
    """Estimates of known cells, made without seeing them. Each array has one entry for each cell."""

    rows: Indices
    columns: Indices
    values: Floats
    spread: Floats | None = None


class Model(Protocol):
    """A frozen dataclass of plain values, other such dataclasses, and arrays that declare their `Axes`."""

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        """Estimate the gaps of new rows. A row's estimate does not depend on the other rows."""
        ...


@dataclass(frozen=True)
class Report:
    """What a fit says of itself."""

    parameters: Parameters
    """As really used: given again, they give the same fill."""
    error_curve: tuple[float, ...] = ()
    stopping_scale: int | None = None
    converged: bool | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Fit:
    model: Model
    estimate: Estimate
    report: Report
    held_out: HeldOut | None = None


P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Method(Generic[P]):
    """One row of the table of methods."""

    parameters: type[P]
    fit: Callable[[Floats, P, Context], Fit]
    """Takes a standardized float64 matrix with NaN for gaps and no empty column, and leaves it unchanged."""
    model: type[Model]
    summary: str
    when_to_pick: str
    model_bytes: Callable[[int, int, P], int]
    """A bound on the model's size from the rows and columns, so that it can be refused before the fit."""
    level_count: Callable[[P], int] = lambda _parameters: 0
    """A bound on the number of `levels`; 0 where the method has none."""
    reads_the_row: bool = True
    """False where a fill ignores the rest of its row, so that a row without evidence needs no fallback."""
    keeps_sign: bool = False
    """Whether a column with no negative value gets no negative fill."""
    can_draw: bool = False
    """Whether its `spread` is good enough for multiple imputation."""

    @property
    def name(self) -> str:
        return str(self.parameters.model_fields["name"].default)
