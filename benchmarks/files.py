"""Reading and writing a million cells, against pandas. The fit is left out: gaps get their column's mean."""

import io
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from app.tables.files import read_file
from app.tables.options import ReadOptions, TableOptions
from app.tasks.reading import prepare
from benchmarks import report

_LIMIT = 10**9
SHARE = 0.2


def read_and_write(content: bytes) -> bytes:
    """All that a request does to a file, outside the method."""
    grid, document = read_file(content, ReadOptions(), _LIMIT, _LIMIT)
    table, _ = prepare(grid, TableOptions(), None, _LIMIT, keep_sign=True)
    matrix = table.schema.encode(table.values)
    estimates = np.where(np.isnan(matrix), np.nanmean(matrix, axis=0), matrix)
    return document.write(table, table.complete(table.schema.decode(estimates)), [])


def _tables(cells: int) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)
    rows = cells // 20
    numbers = pd.DataFrame(random.normal(50, 10, (rows, 20))).add_prefix("x")
    mixed = numbers.iloc[:, :13].round(2)
    for at in range(5):
        mixed[f"kind{at}"] = random.choice(["north", "south", "far east", "west, inland"], rows)
    wide = pd.DataFrame(random.normal(50, 10, (100, cells // 100))).round(4).add_prefix("x")
    whole = numbers.round().astype("Int64")
    tables = {"doubles": numbers, "short": numbers.round(2), "whole": whole, "mixed": mixed, "wide": wide}
    tables = {name: table.mask(random.random(table.shape) < SHARE) for name, table in tables.items()}
    tables["mixed"].insert(0, "id", [f"case-{row}" for row in range(rows)])
    tables["mixed"].insert(1, "day", pd.date_range("2000-01-01", periods=rows, freq="h").astype(str))
    return tables


def _saved(write: Callable[[io.BytesIO], object]) -> bytes:
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def _text_case(table: pd.DataFrame, quoting: int = 0, **dialect: str) -> tuple[bytes, Callable[[], object]]:
    content = table.to_csv(index=False, quoting=quoting, **dialect).encode()
    return (
        content,
        lambda: pd.read_csv(io.BytesIO(content), **dialect).to_csv(index=False, **dialect).encode(),
    )


def _seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def run(options: report.Options) -> None:
    cells = 10**5 if options.quick else 10**6
    tables = _tables(cells)
    text = {
        "CSV, 17 digits": _text_case(tables["doubles"]),
        "CSV, 2 decimals": _text_case(tables["short"]),
        "CSV, whole numbers": _text_case(tables["whole"]),
        "CSV, semicolons and decimal commas": _text_case(tables["short"], sep=";", decimal=","),
        "CSV, ids, dates and categories": _text_case(tables["mixed"]),
        "CSV, the same with every field quoted": _text_case(tables["mixed"], quoting=1),
        "CSV, 100 rows": _text_case(tables["wide"]),
    }
    parquet = tables["mixed"].to_parquet()
    sheet = _saved(partial(tables["mixed"][: cells // 200].to_excel, index=False))
    others = {
        "Parquet": (parquet, lambda: pd.read_parquet(io.BytesIO(parquet)).to_parquet()),
        "Excel, a tenth of the cells": (
            sheet,
            lambda: _saved(
                partial(pd.read_excel(io.BytesIO(sheet), engine="calamine").to_excel, index=False)
            ),
        ),
    }
    rows = []
    for name, (content, peer) in (text | others).items():
        ours, theirs = (
            _seconds(work, 1 if options.quick else 3) for work in (partial(read_and_write, content), peer)
        )
        rows.append((name, len(content) / 1e6, ours, theirs, ours / theirs))
    worst = max(row[-1] for row in rows[: len(text)])
    method = (
        f"`python -m benchmarks files`: {cells:,} cells, {SHARE:.0%} of them empty, read, typed and written "
        "with fills, beside pandas reading and writing them unfilled. CPU seconds in one process, the best "
        f"of three. {report.machine()}"
    )
    results = report.table(["file", "MB", "Pyrafill", "pandas", "ratio"], rows)
    targets = report.targets([("CSV in at most 2x the time of pandas (worst ratio)", worst, worst <= 2)])
    report.publish("benchmarks", "files", f"{method}\n\n{results}\n\n{targets}")
