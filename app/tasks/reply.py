"""From a filled matrix to the reply, in JSON or in the upload's own format."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from app.core.arrays import Floats
from app.core.errors import InvalidInputError, Place
from app.core.imputer import Extras, Filled
from app.core.notices import Notice
from app.schemas.impute import ExtraOptions
from app.tables.as_json import json_rows
from app.tables.document import AddedColumn, Document
from app.tables.grid import Grid, check_cells
from app.tables.json_numbers import NumberRows
from app.tables.json_rows import CellRows, encode
from app.tables.schema import Schema
from app.tables.table import Table
from app.tasks.messages import TaskInput, TaskOutput
from app.tasks.request import Origin

LISTED = 20
Rows = NumberRows | CellRows


@dataclass(frozen=True)
class Completion:
    """What `Filled` holds, as values of the table."""

    values: Floats
    notices: Sequence[dict[str, Any]]
    levels: Floats | None = None
    intervals: Floats | None = None
    draws: Floats | None = None


def as_rows(origin: Origin, grid: Grid, table: Table) -> Rows:
    return origin if isinstance(origin, Rows) else json_rows(grid, table)


def choose_writer(task: TaskInput, origin: Origin, grid: Grid, table: Table, options: ExtraOptions) -> Origin:
    """Refuses, before any work, the extras that a file cannot hold."""
    if task.wants_json or isinstance(origin, Rows):
        return as_rows(origin, grid, table)
    fitting = () if options.draws or origin.suffix == ".npy" else ("intervals",)
    if unfit := [extra for extra in options.include if extra not in fitting]:
        detail = f"This file has no place for `{unfit[0]}`. Send `Accept: application/json` to get JSON."
        raise InvalidInputError("invalid_request", detail, [Place(detail, field="include")])
    return origin


def extras_of(options: ExtraOptions, cells: int, level_count: int, max_cells: int) -> Extras:
    levels, intervals = "levels" in options.include, "intervals" in options.include
    copies = 1 + options.draws + levels * level_count + 2 * intervals
    check_cells(cells * copies, max_cells, "With its levels, intervals and draws, the reply has")
    return Extras(levels, options.coverage if intervals else None, options.draws, options.seed)


def decode(filled: Filled, schema: Schema, table: Table, order: Any = slice(None)) -> Completion:
    """`order` picks the table's columns from those of the `schema` that the matrix was encoded by."""
    estimates = schema.decode(filled.values)
    levels = intervals = draws = None
    if filled.levels is not None:
        levels = schema.decode(filled.levels)[..., order]
    if filled.intervals is not None:
        bounds = schema.decode_intervals(filled.intervals, estimates)[..., order]
        intervals = np.where(table.gaps, bounds, np.nan)
    if filled.draws is not None:
        draws = table.complete(schema.decode(filled.draws)[..., order])
    notices = describe_notices(table.notices, table.schema.names) + matrix_notices(filled.notices, schema)
    return Completion(table.complete(estimates[:, order]), notices, levels, intervals, draws)


def matrix_notices(notices: Sequence[Notice], schema: Schema) -> list[dict[str, Any]]:
    """The core counts only the columns that take part."""
    renumbered = [replace(each, columns=tuple(schema.used[list(each.columns)].tolist())) for each in notices]
    return describe_notices(renumbered, schema.names)


def describe_notices(notices: Sequence[Notice], names: Sequence[str]) -> list[dict[str, Any]]:
    described = []
    for notice in notices:
        fields: dict[str, Any] = {"code": notice.code, "message": notice.message}
        if notice.rows:
            fields.update(rows=notice.rows[:LISTED], row_count=len(notice.rows))
        if notice.columns:
            fields.update(
                columns=[names[at] for at in notice.columns[:LISTED]], column_count=len(notice.columns)
            )
        described.append(fields)
    return described


def reply(
    task: TaskInput,
    options: ExtraOptions,
    writer: Origin,
    table: Table,
    completion: Completion,
    report: Mapping[str, Any],
) -> TaskOutput:
    filled = table.gaps & ~np.isnan(completion.values)
    codes = tuple(notice["code"] for notice in completion.notices)
    count = int(np.count_nonzero(filled))
    if not isinstance(writer, Rows):
        headers = _file_headers(task, writer, codes, report)
        body = _write_file(writer, table, completion)
        return TaskOutput(body, writer.media_type, headers, cells_filled=count, notice_codes=codes)

    fields = {"columns": table.schema.names, **report, "notices": completion.notices}
    if "filled" in options.include:
        fields["filled"] = np.ascontiguousarray(np.argwhere(filled))
    if completion.intervals is not None:
        lower, upper = np.ascontiguousarray(completion.intervals)
        fields["intervals"] = {"coverage": options.coverage, "lower": lower, "upper": upper}
    if completion.levels is not None:
        fields["levels"] = _levels(table, completion.levels)
    tables: dict[str, Iterable[bytes]] = {"data": writer.write(table, completion.values)}
    if completion.draws is not None:
        tables["draws"] = _draws(writer, table, completion.draws)
    return TaskOutput(json_object(tables, fields), cells_filled=count, notice_codes=codes)


def json_object(tables: Mapping[str, Iterable[bytes]], fields: Mapping[str, Any]) -> bytes:
    """The `tables` come in pieces, so that a large one is in memory only once."""
    body = io.BytesIO()
    body.write(b"{")
    for name, pieces in tables.items():
        body.write(b'"%b":' % name.encode())
        body.writelines(pieces)
        body.write(b",")
    body.write(memoryview(orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY))[1:])
    return body.getvalue()


def _draws(rows: Rows, table: Table, draws: Floats) -> Iterator[bytes]:
    for index, draw in enumerate(draws):
        yield b"," if index else b"["
        yield from rows.write(table, draw)
    yield b"]"


def _levels(table: Table, levels: Floats) -> object:
    if not table.schema.categories:
        return np.ascontiguousarray(levels)
    by_column = ([table.cells(index, values) for index, values in enumerate(level.T)] for level in levels)
    return orjson.Fragment(encode([list(zip(*columns, strict=True)) for columns in by_column]))


def _write_file(document: Document, table: Table, completion: Completion) -> bytes:
    if completion.draws is not None:
        return document.write_long(table, [table.values, *completion.draws])
    added = []
    if completion.intervals is not None:
        for index in np.flatnonzero(~np.isnan(completion.intervals[0]).all(axis=0)).tolist():
            for side, bounds in zip(("lower", "upper"), completion.intervals, strict=True):
                added.append(AddedColumn(f"{table.schema.names[index]}_{side}", index, bounds[:, index]))
    return document.write(table, completion.values, added)


def _file_headers(
    task: TaskInput, document: Document, codes: Sequence[str], report: Mapping[str, Any]
) -> dict[str, str]:
    sent = PurePosixPath((task.upload.filename if task.upload else "").replace("\\", "/")[-200:])
    name = f"{sent.stem or 'table'}-filled{document.suffix or sent.suffix or '.csv'}"
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    exact = quote(name, safe="", errors="replace")
    headers = {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}",
        "Pyrafill-Notices": ", ".join(dict.fromkeys(codes)),
    }
    if report.get("stopping_scale") is not None:
        headers["Pyrafill-Stopping-Scale"] = str(report["stopping_scale"])
    return headers
