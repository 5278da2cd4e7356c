"""Parquet files. Each column keeps its Arrow type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.core.arrays import Floats
from app.core.errors import InvalidInputError
from app.tables.document import LONG_FORM_NAMES, AddedColumn
from app.tables.grid import Cell, Grid, check_cells, check_unpacked, no_rows
from app.tables.npy import cast_fills
from app.tables.table import Table


@dataclass(frozen=True)
class ParquetFile:
    arrow: Any
    media_type = "application/vnd.apache.parquet"
    suffix = ".parquet"

    @property
    def reading(self) -> dict[str, object]:
        return {"format": "parquet"}

    def write(self, table: Table, completed: Floats, added: Sequence[AddedColumn]) -> bytes:
        arrow = self._filled(table, completed, table.gaps & ~np.isnan(completed))
        for column in added:
            arrow = arrow.append_column(column.name, pa.array(column.values, from_pandas=True))
        return _save(arrow)

    def write_long(self, table: Table, versions: Sequence[Floats]) -> bytes:
        ids = np.arange(1, len(table.values) + 1)
        parts = [
            self._filled(table, version, table.gaps)
            .add_column(0, LONG_FORM_NAMES[1], pa.array(ids))
            .add_column(0, LONG_FORM_NAMES[0], pa.array(np.full(len(ids), number)))
            for number, version in enumerate(versions)
        ]
        # The metadata describes an index of the old length.
        return _save(pa.concat_tables(parts, promote_options="permissive").replace_schema_metadata())

    def _filled(self, table: Table, completed: Floats, gaps: Any) -> Any:
        fields, columns = list(self.arrow.schema), self.arrow.columns
        for index in np.flatnonzero(gaps.any(axis=0)).tolist():
            wanted = gaps[:, index]
            columns[index] = _with_fills(columns[index], wanted, table, index, completed[wanted, index])
            fields[index] = fields[index].with_type(columns[index].type).with_nullable(True)
        return pa.table(columns, schema=pa.schema(fields, self.arrow.schema.metadata))


def read_parquet(content: bytes, max_cells: int, max_bytes: int) -> tuple[Grid, ParquetFile]:
    try:
        arrow = _load(content, max_cells, max_bytes)
        arrow.validate(full=True)
        names = arrow.column_names
        if arrow.num_rows == 0 or arrow.num_columns == 0:
            raise no_rows()
        numbers = np.full((arrow.num_rows, arrow.num_columns), np.nan)
        worded: dict[int, Sequence[Cell]] = {}
        for index, column in enumerate(map(_plain, arrow.columns)):
            if _is_numeric(column.type):
                numbers[:, index] = column.cast(pa.float64(), safe=False).to_numpy()
            elif column.null_count < len(column):
                worded[index] = _cells(column)
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        raise InvalidInputError(
            "invalid_file", "The Parquet file is damaged or cut short. Save it again."
        ) from None
    grid = Grid(
        names,
        numbers,
        lambda index: worded.get(index) or _cells(_plain(arrow.column(index))),
        worded=worded.keys(),
        is_file=True,
        declared={
            index: declared
            for index, field in enumerate(arrow.schema)
            if (declared := _declared_type(field.type))
        },
    )
    return grid, ParquetFile(arrow)


def _load(content: bytes, max_cells: int, max_bytes: int) -> Any:
    """Sizes are checked on the footer, and on the dictionaries before their text is repeated."""
    file = pq.ParquetFile(pa.BufferReader(content))
    metadata = file.metadata
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    # The groups where they suffice: on a damaged footer, pyarrow's metadata of a column ends the process.
    check_cells(
        max(metadata.num_rows, sum(group.num_rows for group in groups)) * metadata.num_columns, max_cells
    )
    check_unpacked(sum(group.total_byte_size for group in groups), max_bytes)
    if any(pa.types.is_nested(field.type) for field in file.schema_arrow):
        # A list may hold any number of values, in next to no bytes.
        chunks = (group.column(at) for group in groups for at in range(group.num_columns))
        check_cells(sum(chunk.num_values for chunk in chunks), max_cells)
    texts = [field.name for field in file.schema_arrow if _is_text(field.type)]
    packed = pq.ParquetFile(pa.BufferReader(content), read_dictionary=texts).read(use_threads=False)
    coded = (
        chunk for column in packed.columns for chunk in column.chunks if pa.types.is_dictionary(chunk.type)
    )
    lengths = (
        pc.binary_length(chunk.dictionary).take(chunk.indices)
        for chunk in coded
        if _is_text(chunk.dictionary.type)
    )
    check_unpacked(sum(pc.sum(length).as_py() or 0 for length in lengths), max_bytes)
    return file.read(use_threads=False) if texts else packed


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _is_label(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.bool_(), pa.null())


def _declared_type(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return _declared_type(kind.value_type) or "category"
    return None if _is_numeric(kind) or _is_label(kind) else "passthrough"


def _plain(column: Any) -> Any:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _cells(column: Any) -> list[Cell]:
    if pa.types.is_temporal(column.type) and not pa.types.is_interval(column.type):
        column = column.cast(pa.string())
    cells = column.to_pylist()
    if _is_label(column.type) or pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return [None if cell == "" else cell for cell in cells]
    convert = float if pa.types.is_decimal(column.type) else str
    return [None if cell is None else convert(cell) for cell in cells]


def _with_fills(column: Any, wanted: Any, table: Table, index: int, values: Floats) -> Any:
    plain = _plain(column).combine_chunks()
    try:
        if table.schema.columns[index].type == "category":
            fills = pa.array(table.cells(index, values, as_spelled=True))
        elif pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type):
            numbers = cast_fills(np.nan_to_num(values), np.dtype(plain.type.to_pandas_dtype()))
            fills = pa.array(numbers, mask=np.isnan(values))
        else:
            fills = pa.array(values, from_pandas=True)
        # A column of nulls alone has no type of its own.
        kind = fills.type if plain.null_count == len(plain) and not _is_numeric(plain.type) else plain.type
        filled = pc.replace_with_mask(plain.cast(kind), pa.array(wanted), fills.cast(kind))
        return _as_dictionary(filled, column) if pa.types.is_dictionary(column.type) else filled
    except pa.ArrowException:
        detail = (
            f"Column {index} has an Arrow type that cannot hold its fills. Cast it, or let it pass through."
        )
        raise InvalidInputError("invalid_file", detail) from None


def _as_dictionary(values: Any, like: Any) -> Any:
    """With the old labels first, since an ordered category depends on their order."""
    labels = pc.unique(
        pa.concat_arrays([like.combine_chunks().dictionary.cast(values.type), values.drop_null()])
    )
    indices = pc.index_in(values, labels).cast(like.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, labels, ordered=like.type.ordered)


def _save(arrow: Any) -> bytes:
    content = pa.BufferOutputStream()
    pq.write_table(arrow, content)
    return bytes(content.getvalue())
