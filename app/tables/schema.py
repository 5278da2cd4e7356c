"""The columns of a table, and how they map to a numeric matrix and back."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, with_config

from app.core.arrays import Floats, Indices, Mask, Objects
from app.core.groups import group_starts
from app.tables.grid import Label
from app.tables.options import ColumnType, Marker

UNSEEN = -1.0
"""The code of a label that the schema does not have: it is kept, and predicts nothing."""
MOST_DECIMALS = 12
LARGEST_WHOLE = 2.0**53
_INTERVAL_MARGIN = 0.1
_STORED = ConfigDict(extra="forbid", allow_inf_nan=False)


@with_config(_STORED)
@dataclass(slots=True)
class Column:
    name: str
    type: ColumnType = "number"
    labels: tuple[Label, ...] = ()
    """In order of first appearance, so that renaming them changes nothing."""
    min: float | None = None
    max: float | None = None
    fill: bool = True
    missing_values: tuple[Marker, ...] | None = None
    decimals: Annotated[int, Field(ge=0, le=MOST_DECIMALS)] | None = None
    reason: str | None = None
    """Why it passes through."""

    @property
    def is_numeric(self) -> bool:
        return self.type == "number" or self.type == "integer"


@with_config(_STORED)
@dataclass(frozen=True)
class Schema:
    """A table's values are a (rows, columns) array of numbers and of the positions of labels."""

    columns: tuple[Column, ...]
    named: bool
    missing_values: tuple[Marker, ...] | None = None
    text_markers: tuple[str, ...] = ()
    """The standard markers that count in text too, because the file's numeric columns use them."""

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def used(self) -> Indices:
        """The columns that take part. A group of the matrix is a position in this."""
        return np.flatnonzero([column.type != "passthrough" for column in self.columns])

    @cached_property
    def passing(self) -> list[int]:
        """The columns that pass through without the caller having said so."""
        return [index for index, column in enumerate(self.columns) if column.reason]

    @cached_property
    def categories(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.type == "category"]

    @cached_property
    def label_codes(self) -> dict[int, dict[str, int]]:
        """For each category, the position of each `label_key`."""
        return {
            index: {label_key(label): code for code, label in enumerate(self.columns[index].labels)}
            for index in self.categories
        }

    @cached_property
    def integers(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.type == "integer"]

    @cached_property
    def numeric(self) -> Mask:
        return np.array([column.is_numeric for column in self.columns])

    @cached_property
    def fillable(self) -> Mask:
        return np.array([column.fill and column.type != "passthrough" for column in self.columns])

    @cached_property
    def with_markers(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.missing_values]

    @cached_property
    def all_numeric(self) -> bool:
        return bool(self.numeric.all())

    @cached_property
    def groups(self) -> Indices:
        widths = [len(column.labels) or 1 for column in self.columns if column.type != "passthrough"]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def _starts(self) -> Indices:
        """Each column's first column in the matrix."""
        starts = np.zeros(len(self.columns), dtype=np.intp)
        starts[self.used] = group_starts(self.groups)
        return starts

    @cached_property
    def _encoding(self) -> tuple[Indices, Indices, Mask]:
        """For each column of the matrix: its column in the table, its label, and whether it has one."""
        sources = self.used[self.groups]
        return sources, np.arange(len(sources)) - self._starts[sources], ~self.numeric[sources]

    @cached_property
    def _steps(self) -> Floats:
        """How many values a fill can take between two whole numbers; NaN for any."""
        return 10.0 ** _floats((0 if c.type == "integer" else c.decimals for c in self.columns), math.nan)

    @cached_property
    def _rounds(self) -> bool:
        return not np.isnan(self._steps).all()

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest value that a fill can take."""
        low = _floats((column.min for column in self.columns), -math.inf)
        high = _floats((column.max for column in self.columns), math.inf)
        return self._round_inwards(low, high)

    @cached_property
    def _labels(self) -> tuple[Objects, Indices]:
        """Those of all columns, and where each column's start. Other columns start at -1."""
        labels = np.array([label for column in self.columns for label in column.labels], dtype=object)
        counts = np.array([len(column.labels) for column in self.columns])
        is_category = [column.type == "category" for column in self.columns]
        return labels, np.where(is_category, counts.cumsum() - counts, -1)

    @cached_property
    def _writes_whole(self) -> Mask:
        return np.array([column.type in ("integer", "passthrough") for column in self.columns])

    def cells(self, values: Floats, columns: Indices | int) -> Objects:
        """Values of these columns as numbers, labels and None. `columns` broadcasts over them."""
        cells = values.astype(object)
        cells[np.isnan(values)] = None
        if not self.all_numeric or self.integers:
            whole = self._writes_whole[columns] & (values == np.rint(values)) & (abs(values) < LARGEST_WHOLE)
            cells[whole] = values[whole].astype(np.int64)
        if self.categories:
            labels, starts = self._labels
            is_label = (starts[columns] >= 0) & (values >= 0)
            cells[is_label] = labels[(starts[columns] + values)[is_label].astype(np.intp)]
            cells[(starts[columns] >= 0) & ~is_label] = None
        return cells

    def markers_of(self, index: int) -> tuple[Marker, ...]:
        return (*(self.missing_values or ()), *(self.columns[index].missing_values or ()))

    def encode(self, values: Floats) -> Floats:
        """The matrix that a method sees, with an indicator column for each label."""
        if self.all_numeric:
            return values
        sources, indicated, is_indicator = self._encoding
        matrix = values.take(sources, axis=1)
        np.copyto(matrix, np.nan, where=is_indicator & (matrix == UNSEEN))
        np.copyto(matrix, matrix == indicated, where=is_indicator & (matrix >= 0))
        return matrix

    def decode(self, matrix: Floats) -> Floats:
        """Estimates (..., rows, matrix columns) as values that their columns can hold."""
        values = self._limit(self._round(self.numbers_of(matrix), np.rint))
        for index in self.categories:
            values[..., index] = matrix[..., self._span(index)].argmax(axis=-1)
        if self.categories:
            np.copyto(values, np.nan, where=np.isnan(matrix.take(self._starts, axis=-1)))
        return values

    def decode_intervals(self, intervals: Floats, fills: Floats) -> Floats:
        """Rounded inwards, but for a margin: errors in counts crowd at whole steps, and so do bounds."""
        lower, upper = self.numbers_of(intervals)
        lower, upper = self._round_inwards(lower, upper, _INTERVAL_MARGIN)
        return np.stack([np.minimum(self._limit(lower), fills), np.maximum(self._limit(upper), fills)])

    def numbers_of(self, matrix: Floats) -> Floats:
        """The numeric columns of a matrix in their places in the table, with NaN elsewhere."""
        return (
            matrix if self.all_numeric else np.where(self.numeric, matrix.take(self._starts, axis=-1), np.nan)
        )

    def _span(self, index: int) -> slice:
        start = int(self._starts[index])
        return slice(start, start + (len(self.columns[index].labels) or 1))

    def _limit(self, values: Floats) -> Floats:
        limited: Floats = np.maximum(values, self.bounds[0])
        np.minimum(limited, self.bounds[1], out=limited)
        return limited

    def _round(self, values: Floats, rounding: np.ufunc, slack: float = 0.0) -> Floats:
        if not self._rounds:
            return values
        with np.errstate(over="ignore"):
            scaled = values * self._steps
        # Adding zero turns -0 into 0.
        return np.where(np.abs(scaled) < LARGEST_WHOLE, rounding(scaled + slack) / self._steps + 0.0, values)

    def _round_inwards(self, low: Floats, high: Floats, slack: float = 1e-9) -> tuple[Floats, Floats]:
        """The default slack keeps 0.07 at 0.07, though 0.07 * 100 is just above 7."""
        return self._round(low, np.ceil, -slack), self._round(high, np.floor, slack)


def label_key(label: Label) -> str:
    """The same for one label however a format or a keyboard spells it."""
    if isinstance(label, float):
        label = plain_number(label)
    key = " ".join(unicodedata.normalize("NFC", str(label)).split())
    return key.lower() if key.lower() in ("true", "false") else key


def plain_number(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < LARGEST_WHOLE else number


def _floats(values: Iterable[float | None], default: float) -> Floats:
    return np.array([default if value is None else value for value in values], dtype=np.float64)
