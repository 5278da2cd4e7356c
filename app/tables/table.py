"""A typed table: a grid read by a schema."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from app.core.arrays import Floats, Indices, Mask
from app.core.errors import InvalidInputError, Place, invalid_field
from app.core.notices import Notice, positions
from app.tables.grid import Cell, Grid, shown
from app.tables.inference import unknown_columns
from app.tables.markers import without_markers
from app.tables.schema import UNSEEN, Schema
from app.tables.words import label_codes, refuse_stray_words


@dataclass(frozen=True)
class Table:
    schema: Schema
    values: Floats
    """(rows, columns) Numbers and the positions of labels, with NaN for gaps."""
    gaps: Mask
    """The cells to fill."""
    spellings: dict[int, dict[int, Cell]] = field(default_factory=dict)
    """For each category, how this table writes the labels that it has."""
    notices: tuple[Notice, ...] = ()

    def cells(self, index: int, values: Floats, as_spelled: bool = False) -> list[Cell]:
        """Values of one column as numbers, labels and None."""
        cells: list[Cell] = self.schema.cells(values, index).tolist()
        return list(map(self.spellings[index].get, values.tolist(), cells)) if as_spelled else cells

    def fills(self, completed: Floats, rows: slice = slice(None)) -> tuple[list[int], list[int], list[Cell]]:
        """The row (from the first of `rows`), the column and the new cell of each gap."""
        row_of, column_of = np.nonzero(self.gaps[rows])
        cells = self.schema.cells(completed[rows][row_of, column_of], column_of)
        return row_of.tolist(), column_of.tolist(), cells.tolist()

    def complete(self, estimates: Floats) -> Floats:
        """The table's values with decoded `estimates` in the gaps. `estimates` is overwritten."""
        np.copyto(estimates, self.values, where=~self.gaps)
        return estimates


def apply_schema(grid: Grid, schema: Schema) -> Table:
    for index, row in grid.nested.items():
        if schema.columns[index].type != "passthrough":
            raise InvalidInputError(
                "nested_cell",
                f"Column {shown(schema.names[index])} holds an array or an object. A cell is a number, a "
                "string, a boolean or null, unless its column passes through.",
                [Place("This is an array or an object.", row, index)],
            )
    for index in grid.worded:
        if schema.columns[index].is_numeric:
            refuse_stray_words(grid, schema, index)
    values = without_markers(grid.numbers, schema)
    if (
        np.isinf(values).any()
        and (infinite := np.isinf(values) & (schema.numeric | (not grid.is_file))).any()
    ):
        raise InvalidInputError(
            "not_finite",
            "The table holds an infinite number, or one too large for a double. Correct it, or leave it out.",
            grid.places(infinite, "This number is not finite"),
        )
    spellings = {}
    notices = grid.notices
    if schema.categories:
        values = values.copy()
        for index in schema.categories:
            values[:, index], spellings[index] = label_codes(grid, schema, index)
        if (unseen := values.take(schema.categories, axis=1) == UNSEEN).any():
            message = "Labels that the model has not seen were kept, and did not inform any fill."
            rows, columns = positions(unseen.any(axis=1)), np.array(schema.categories)[unseen.any(axis=0)]
            notices += (Notice("unseen_label", message, rows, tuple(columns.tolist())),)
    gaps = np.isnan(values)
    gaps &= schema.fillable
    if grid.locked is not None and (locked := gaps & grid.locked).any():
        message = "Formulas that show no value, and cells that a merge hides, were not filled."
        notices += (
            Notice("formula_kept", message, positions(locked.any(axis=1)), positions(locked.any(axis=0))),
        )
        gaps &= ~locked
    return Table(schema, values, gaps, spellings, notices)


def match_columns(names: Sequence[str] | None, width: int, stored: Schema) -> Indices | None:
    """The position in a stored schema of each column of new rows; None where they are the same."""
    if names is None or (not stored.named and not set(names) <= set(stored.names)):
        if width != len(stored.columns):
            detail = f"The rows have {width} columns, and the model has {len(stored.columns)}."
            raise InvalidInputError(
                "wrong_width", f"{detail} Send them all, or name those sent.", [Place(detail, row=0)]
            )
        return None
    if list(names) == stored.names:
        return None
    places = {name: index for index, name in enumerate(stored.names)}
    if unknown := [name for name in names if name not in places]:
        raise unknown_columns(unknown, "columns", "The model's description lists its columns.")
    if len(places) < len(stored.names) or len(set(names)) < len(names):
        detail = "Some columns share a name, so they must be sent in the model's own order."
        raise invalid_field("columns", detail, "duplicate_column")
    return np.array([places[name] for name in names])


def select_columns(schema: Schema, chosen: Indices) -> Schema:
    return replace(schema, columns=tuple(schema.columns[index] for index in chosen.tolist()))
