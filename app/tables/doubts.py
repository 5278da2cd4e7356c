"""Decisions about a table's columns that its sender may want to overrule."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from app.core.errors import Remedy
from app.core.notices import LISTED, Notice
from app.tables import kinds
from app.tables.grid import Grid
from app.tables.options import TableOptions
from app.tables.schema import Schema
from app.tables.table import Table

_SAMPLE_CELLS = 200_000
_NEARLY_ALL = 0.98
_CHANCE = 1e-4


def find_doubts(grid: Grid, table: Table, options: TableOptions) -> Iterator[Notice]:
    schema = table.schema
    if passing := tuple(schema.passing):
        reasons = ", ".join(dict.fromkeys(str(schema.columns[index].reason) for index in passing))
        message = f"These columns took no part ({reasons}). A `type` in `column_options` overrules that."
        yield Notice("passed_through", message, columns=passing)
    in_text = set(schema.text_markers)
    if kept := tuple(
        index
        for index, keys in schema.label_codes.items()
        if "" in keys or not in_text.issuperset(grid.markers.get(index, ()))
    ):
        message = (
            "A word such as NA, or an empty string, was taken for a label. `missing_values` overrules that."
        )
        yield Notice("marker_kept_as_label", message, columns=kept)
    if alike := tuple(index for index, keys in schema.label_codes.items() if kinds.have_lookalikes(keys)):
        message = (
            "Some labels differ only in letter case or punctuation. They were taken as different labels."
        )
        yield Notice("similar_labels", message, columns=alike)
    if ids := _numbers_like_ids(grid, table, options):
        message = (
            "These columns look like ids or times, but in JSON a number always takes part and is filled."
        )
        remedy = _for_columns("Let them pass through", schema, ids, {"type": "passthrough"})
        yield Notice("looks_like_id", message, columns=ids, remedies=(remedy,))
    if skipped := _gaps_that_follow_a_label(table):
        message = (
            "These columns are empty in all the rows with some label, as when a question does not apply. "
            "Nothing known shows what belongs there."
        )
        remedy = _for_columns("Leave their gaps empty", schema, skipped, {"fill": False})
        yield Notice("gaps_follow_label", message, columns=skipped, remedies=(remedy,))


def _for_columns(label: str, schema: Schema, columns: Sequence[int], options: Mapping[str, object]) -> Remedy:
    return Remedy(label, {"column_options": {schema.names[index]: options for index in columns[:LISTED]}})


def _numbers_like_ids(grid: Grid, table: Table, options: TableOptions) -> tuple[int, ...]:
    """Those that would pass through in a file."""
    if grid.is_file or grid.names is None:
        return ()
    return tuple(
        index
        for index in np.flatnonzero(kinds.find_decimals(table.values, most=0) == 0).tolist()
        if table.schema.columns[index].type == "number"
        and (name := grid.names[index]) not in options.column_options
        and kinds.why_number_passes(name, table.values[:, index], is_padded=False)
    )


def _gaps_that_follow_a_label(table: Table) -> tuple[int, ...]:
    schema = table.schema
    if not schema.categories:
        return ()
    sample = slice(None, None, len(table.values) // max(_SAMPLE_CELLS // len(schema.groups), 100) + 1)
    gaps = table.gaps[sample].astype(np.float32)
    found = np.zeros(len(schema.columns), dtype=bool)
    # Among many pairs of a column and a label, some would match by chance.
    chance = _CHANCE / (len(found) * len(schema.groups))
    for index in schema.categories[: max(100 * _SAMPLE_CELLS // gaps.size, 1)]:
        codes = table.values[sample, index]
        has_label = codes == np.arange(min(len(schema.columns[index].labels), kinds.MOST_LABELS))[:, None]
        rows, inside = has_label.sum(axis=1, keepdims=True), has_label @ gaps
        elsewhere = (inside.sum(axis=0) - inside + 1) / (rows.sum() - rows + 2)
        follows = (inside >= _NEARLY_ALL * rows) & (elsewhere < 0.5) & (elsewhere**rows < chance)
        found |= follows.any(axis=0)
    return tuple(np.flatnonzero(found).tolist())
