"""NumPy's .npy files."""

import io
import math
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from app.core.arrays import Floats
from app.core.errors import InvalidInputError
from app.tables.document import AddedColumn
from app.tables.grid import Grid, check_cells, no_rows
from app.tables.table import Table


@dataclass(frozen=True)
class NpyFile:
    array: NDArray[Any]
    media_type = "application/octet-stream"
    suffix = ".npy"

    @property
    def reading(self) -> dict[str, object]:
        return {"format": "npy"}

    def write(self, table: Table, completed: Floats, added: Sequence[AddedColumn]) -> bytes:
        numbers = _numbers(table, completed)
        filled = table.gaps & ~np.isnan(numbers)
        array = self.array.copy(order="K")
        array.reshape(filled.shape)[filled] = cast_fills(numbers[filled], array.dtype)
        return _save(array)

    def write_long(self, table: Table, versions: Sequence[Floats]) -> bytes:
        ids = np.arange(1, len(table.values) + 1)
        parts = [
            np.column_stack([np.full(len(ids), number), ids, _numbers(table, version)])
            for number, version in enumerate(versions)
        ]
        return _save(np.concatenate(parts))


def read_npy(content: bytes, max_cells: int) -> tuple[Grid, NpyFile]:
    stream = io.BytesIO(content)
    try:
        is_first_version = npy_format.read_magic(stream) == (1, 0)
        read_header = (
            npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
        )
        shape, _, dtype = read_header(stream)
        if dtype.kind not in "fiu" or len(shape) not in (1, 2):
            raise InvalidInputError(
                "invalid_file",
                "A .npy file must hold real numbers in one or two dimensions. Convert the array.",
            )
        check_cells(math.prod(shape), max_cells)
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, EOFError, OverflowError, tokenize.TokenError):
        raise InvalidInputError(
            "invalid_file", "The .npy file is damaged or cut short. Save it again."
        ) from None
    if array.size == 0:
        raise no_rows()
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = np.ascontiguousarray(array.reshape(len(array), -1), dtype=np.float64)
    return Grid(None, numbers, lambda index: numbers[:, index].tolist(), is_file=True), NpyFile(array)


def cast_fills(fills: Floats, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The nearest values that a narrower type holds."""
    if dtype.kind == "f":
        largest = min(np.finfo(dtype).max, np.finfo(np.float64).max)
        return fills.clip(-largest, largest).astype(dtype)
    limits = np.iinfo(dtype)
    # The greatest 64-bit integers round up as doubles, and would overflow.
    highest = np.nextafter(float(limits.max), 0) if dtype.itemsize == 8 else limits.max
    return np.asarray(np.rint(fills).clip(limits.min, highest).astype(dtype))


def _numbers(table: Table, values: Floats) -> Floats:
    """A category of a matrix has numbers for labels."""
    numbers = values.copy()
    for index in table.schema.categories:
        labels = table.cells(index, values[:, index])
        numbers[:, index] = [label if isinstance(label, int | float) else np.nan for label in labels]
    return numbers


def _save(array: NDArray[Any]) -> bytes:
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()
