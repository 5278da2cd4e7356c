"""From a filled matrix to the reply, in JSON or in the upload's own format."""

import io
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from app.core.arrays import Floats
from app.core.errors import invalid_field
from app.schemas.impute import ExtraOptions
from app.tables.as_json import json_rows
from app.tables.document import AddedColumn, Document
from app.tables.grid import Grid
from app.tables.json_numbers import NumberRows
from app.tables.json_rows import CellRows, encode
from app.tables.table import Table
from app.tasks.completion import Completion
from app.tasks.messages import TaskInput, TaskOutput
from app.tasks.request import Origin

Rows = NumberRows | CellRows


@dataclass(frozen=True)
class Writers:
    """A reply has the table as JSON, as a file, or both."""

    rows: Rows | None
    document: Document | None


def as_rows(origin: Origin, grid: Grid, table: Table) -> Rows:
    return origin if isinstance(origin, Rows) else json_rows(grid, table)


def choose_writers(
    task: TaskInput, origin: Origin, grid: Grid, table: Table, options: ExtraOptions
) -> Writers:
    """Refuses, before any work, the extras that the reply cannot hold."""
    if isinstance(origin, Rows):
        if "file" in options.include:
            raise invalid_field("include", "`file` is for an upload. Leave it out of `include`.")
        return Writers(origin, None)
    if task.wants_json:
        return Writers(json_rows(grid, table), origin if "file" in options.include else None)
    fitting = () if options.draws or origin.suffix == ".npy" else ("intervals",)
    if unfit := [extra for extra in options.include if extra not in fitting]:
        raise invalid_field(
            "include",
            f"This file has no place for `{unfit[0]}`. Send `Accept: application/json` to get JSON.",
        )
    return Writers(None, origin)


def reply(
    task: TaskInput,
    options: ExtraOptions,
    writers: Writers,
    table: Table,
    completion: Completion,
    report: Mapping[str, Any],
) -> TaskOutput:
    filled = table.gaps & ~np.isnan(completion.values)
    codes = tuple(notice["code"] for notice in completion.notices)
    count = int(np.count_nonzero(filled))
    fields = {"columns": table.schema.names, **report, "notices": completion.notices}
    if document := writers.document:
        name, content = _file_name(task, document), _write_file(document, table, completion)
        if writers.rows is None:
            headers = _file_headers(name, codes, report)
            return TaskOutput(content, document.media_type, headers, cells_filled=count, notice_codes=codes)
        fields["file"] = {
            "name": name,
            "media_type": document.media_type,
            "base64": b64encode(content).decode(),
        }

    assert writers.rows is not None
    if "filled" in options.include:
        fields["filled"] = np.ascontiguousarray(np.argwhere(filled))
    if completion.intervals is not None:
        lower, upper = np.ascontiguousarray(completion.intervals)
        fields["intervals"] = {"coverage": options.coverage, "lower": lower, "upper": upper}
    if completion.levels is not None:
        fields["levels"] = _levels(table, completion.levels)
    tables: dict[str, Iterable[bytes]] = {"data": writers.rows.write(table, completion.values)}
    if completion.draws is not None:
        tables["draws"] = _draws(writers.rows, table, completion.draws)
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
    return orjson.Fragment(encode(table.schema.cells(levels, np.arange(levels.shape[2])).tolist()))


def _write_file(document: Document, table: Table, completion: Completion) -> bytes:
    if completion.draws is not None:
        return document.write_long(table, [table.values, *completion.draws])
    added = []
    if completion.intervals is not None:
        for index in np.flatnonzero(~np.isnan(completion.intervals[0]).all(axis=0)).tolist():
            for side, bounds in zip(("lower", "upper"), completion.intervals, strict=True):
                added.append(AddedColumn(f"{table.schema.names[index]}_{side}", index, bounds[:, index]))
    return document.write(table, completion.values, added)


def _file_name(task: TaskInput, document: Document) -> str:
    sent = PurePosixPath((task.upload.filename if task.upload else "").replace("\\", "/")[-200:])
    return f"{sent.stem or 'table'}-filled{document.suffix or sent.suffix or '.csv'}"


def _file_headers(name: str, codes: Sequence[str], report: Mapping[str, Any]) -> dict[str, str]:
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    exact = quote(name, safe="", errors="replace")
    headers = {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}",
        "Pyrafill-Notices": ", ".join(dict.fromkeys(codes)),
    }
    if report.get("stopping_scale") is not None:
        headers["Pyrafill-Stopping-Scale"] = str(report["stopping_scale"])
    return headers
