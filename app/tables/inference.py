"""From a grid and the caller's options to a schema."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from app.core.arrays import Floats
from app.core.errors import InvalidInputError, Place, invalid_field
from app.tables import kinds
from app.tables.grid import Grid, Label, default_names, shown
from app.tables.markers import without_markers
from app.tables.numerals import any_number
from app.tables.options import TableOptions
from app.tables.schema import Column, Schema, label_key, plain_number
from app.tables.words import gap_keys, stray_words

_MANY_WORDS = 10
_LABELS_READ = 20 * kinds.MOST_LABELS


def infer_schema(grid: Grid, options: TableOptions, keep_sign: bool = False) -> Schema:
    """With `keep_sign`, a column with no negative value gets 0 as its `min`."""
    names = grid.names or default_names(grid.numbers.shape[1])
    columns = tuple(map(Column, names))
    typed = _apply_options(columns, options)
    # The schema caches what it derives from its columns, so this draft serves only for its markers.
    draft = Schema(columns, grid.names is not None, options.missing_values)
    numbers = without_markers(grid.numbers, draft)
    text = [index for index in grid.worded if _is_text(grid, draft, numbers, index, index in typed)]
    in_numbers = (found for index, found in grid.markers.items() if index not in text)
    draft = replace(draft, text_markers=tuple(sorted(set().union(*in_numbers))))

    for index, kind in grid.declared.items():
        if index not in typed:
            columns[index].type = kind
            columns[index].reason = "its type in the file" if kind == "passthrough" else None
    for index in set(grid.derived) - typed:
        columns[index].type, columns[index].reason = "passthrough", "formulas on other columns"
    for index in text:
        if columns[index].type in ("number", "category"):
            _describe_text(grid, draft, numbers, index, columns[index].type == "category")
    if grid.is_file:
        _describe_file_numbers(grid, columns, numbers, typed)
    for index in set(grid.padded).difference(text):
        column = columns[index]
        is_open = column.type == "integer" and index not in typed and column.min is column.max is None
        if column.type == "category" or (is_open and kinds.are_codes(grid.cells(index), numbers[:, index])):
            _describe_text(grid, draft, numbers, index, is_category=True)
            text.append(index)
    for index, column in enumerate(columns):
        if column.type == "category" and index not in text:
            known = numbers[~np.isnan(numbers[:, index]), index].tolist()
            column.labels = tuple(map(plain_number, dict.fromkeys(known)))
    if keep_sign:
        for index in np.flatnonzero(np.fmin.reduce(numbers, axis=0) >= 0).tolist():
            column = columns[index]
            if column.min is None and column.is_numeric and (column.max is None or column.max >= 0):
                column.min = 0.0
    schema = replace(draft)
    _check_bounds(schema, options)
    return schema


def unknown_columns(unknown: Sequence[str], field: str, remedy: str) -> InvalidInputError:
    places = [Place(f"No column is named {shown(name)}.", field=field) for name in unknown[:20]]
    return InvalidInputError("unknown_column", f"No column is named {shown(unknown[0])}. {remedy}", places)


def _apply_options(columns: Sequence[Column], options: TableOptions) -> set[int]:
    """Returns the columns whose type the caller has settled."""
    if not options.column_options and options.use_columns is None:
        return set()
    names = {column.name for column in columns}
    for field, wanted in (("column_options", options.column_options), ("use_columns", options.use_columns)):
        if unknown := [name for name in wanted or () if name not in names]:
            raise unknown_columns(unknown, field, f"Correct `{field}`; /v1/inspect lists the names.")
    used = names if options.use_columns is None else set(options.use_columns)
    typed = set()
    for index, column in enumerate(columns):
        if given := options.column_options.get(column.name):
            column.min, column.max = given.min, given.max
            column.fill, column.missing_values = given.fill, given.missing_values
        if column.name not in used:
            column.type = "passthrough"
            typed.add(index)
        elif given and given.type:
            column.type = given.type
            typed.add(index)
    return typed


def _is_text(grid: Grid, draft: Schema, numbers: Floats, index: int, typed: bool) -> bool:
    """Whether a column with words holds text, and not numbers with markers or mistakes."""
    column = draft.columns[index]
    if typed and column.is_numeric:
        return False
    words = stray_words(grid, draft, index)
    if not words or typed:
        return bool(words)
    count = int(np.count_nonzero(~np.isnan(numbers[:, index])))
    if not grid.is_file:
        return count == 0
    if kinds.is_id_name(column.name):
        return True
    if count:
        for word in [word for word in words if kinds.NEARLY_A_NUMBER.fullmatch(str(word).strip())]:
            count += words.pop(word)
    if len(words) > _MANY_WORDS and 10 * words.total() > count:
        # Many different words among numbers are codes, such as the numbers of tickets.
        return True
    # One word may outnumber the numbers, as a dash does in a sparse column.
    varieties = len(np.unique(numbers[:, index])) - 1
    return words.total() > count and len(words) >= varieties


def _describe_text(grid: Grid, draft: Schema, numbers: Floats, index: int, is_category: bool) -> None:
    column = draft.columns[index]
    gaps = gap_keys(draft, index)
    counts: Counter[str] = Counter()
    labels: dict[str, Label] = {}
    found = Counter(grid.cells(index))
    if not is_category and len(found) > _LABELS_READ:
        # Far too many for a category; the first of them tell why.
        found = Counter(dict(islice(found.items(), _LABELS_READ)))
    for cell, count in found.items():
        if cell is not None and cell == cell and (key := label_key(cell)) not in gaps:
            counts[key] += count
            labels.setdefault(key, cell)
    if not is_category:
        column.reason = kinds.why_text_passes(column.name, counts, len(numbers))
    if column.reason and not grid.is_file and not np.isnan(list(map(any_number, islice(counts, 20)))).any():
        column.reason = "numbers sent as strings"
    if column.reason:
        column.type = "passthrough"
    else:
        column.type = "category"
        column.labels = tuple(_file_labels(labels) if grid.is_file else labels.values())


def _file_labels(keys: Iterable[str]) -> list[Label]:
    return [{"true": True, "false": False}.get(key, key) for key in keys]


def _describe_file_numbers(grid: Grid, columns: Sequence[Column], numbers: Floats, typed: set[int]) -> None:
    found = kinds.find_decimals(numbers) if grid.has_precision else kinds.find_decimals(numbers, most=0)
    for index, (column, decimals) in enumerate(zip(columns, found.tolist(), strict=True)):
        if column.type != "number" or decimals < 0:
            continue
        if decimals > 0:
            column.decimals = decimals
        elif index not in typed:
            if grid.names is not None:
                column.reason = kinds.why_number_passes(column.name, numbers[:, index], index in grid.padded)
            column.type = "passthrough" if column.reason else "integer"


def _check_bounds(schema: Schema, options: TableOptions) -> None:
    if not options.column_options:
        return
    low, high = schema.bounds
    for column, is_empty in zip(schema.columns, (low > high).tolist(), strict=True):
        if column.type == "category" and (column.min is not None or column.max is not None):
            problem = "is a category, which has no `min` or `max`"
        elif is_empty:
            problem = "can hold no value between its `min` and `max`"
        else:
            continue
        detail = f"Column {shown(column.name)} {problem}. Change its bounds or its `type`."
        raise invalid_field("column_options", detail, "invalid_bounds")
