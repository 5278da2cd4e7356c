"""Typing the table of a request that has no stored schema."""

from dataclasses import replace

from app.core.errors import InvalidInputError, Place, invalid_field
from app.core.method import Parameters, Standardize
from app.core.notices import Notice
from app.tables.doubts import find_doubts
from app.tables.grid import Grid, check_cells, shown
from app.tables.inference import infer_schema
from app.tables.kinds import rows_have_own_units
from app.tables.markers import refuse_codes
from app.tables.options import TableOptions
from app.tables.table import Table, apply_schema


def type_table(grid: Grid, options: TableOptions, keep_sign: bool = False) -> Table:
    table = apply_schema(grid, infer_schema(grid, options, keep_sign))
    return replace(table, notices=(*table.notices, *find_doubts(grid, table, options)))


def prepare(
    grid: Grid, options: TableOptions, mode: Standardize | None, max_cells: int, keep_sign: bool = False
) -> tuple[Table, Standardize | None]:
    """The table for a fit, and how to standardize it. `mode` is None where the caller left that open."""
    table = type_table(grid, options, keep_sign)
    if mode is None and grid.is_file and rows_have_own_units(table.values[:, table.schema.numeric]):
        mode = "rows"
        message = (
            "Each row seems to have its own unit, so the table was standardized by rows. "
            "`standardize` overrules that."
        )
        table = replace(table, notices=(*table.notices, Notice("standardized_by_rows", message)))
    elif grid.is_file:
        refuse_codes(grid, table.values, table.schema)
    if mode == "rows" and table.schema.categories:
        table = _without_categories(grid, table, options)
    if len(table.schema.used) == 0:
        detail = "No column holds numbers or categories. Give one a `type` in `column_options`."
        raise invalid_field("column_options", detail, "nothing_to_fill")
    cells = len(table.values) * len(table.schema.groups)
    check_cells(cells, max_cells, "With a column for each label, the table has")
    return table, mode


def chosen_mode(parameters: Parameters, standardize: Standardize | None) -> Standardize | None:
    return standardize or parameters.standardize or ("none" if parameters.refers_to_raw_matrix() else None)


def _without_categories(grid: Grid, table: Table, options: TableOptions) -> Table:
    """An indicator has no meaning in its row's unit."""
    columns = list(table.schema.columns)
    for index in table.schema.categories:
        name = columns[index].name
        if name in options.column_options and options.column_options[name].type == "category":
            detail = f"Column {shown(name)} is a category, which cannot be standardized by rows."
            raise InvalidInputError(
                "invalid_request", f"{detail} Change `standardize`.", [Place(detail, field="standardize")]
            )
        columns[index] = replace(columns[index], type="passthrough", labels=(), reason="standardized by rows")
    message = "Categories take no part where a table is standardized by rows."
    notice = Notice("categories_passed_through", message, columns=tuple(table.schema.categories))
    retyped = apply_schema(grid, replace(table.schema, columns=tuple(columns)))
    return replace(retyped, notices=(*table.notices, notice))
