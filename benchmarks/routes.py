"""Every method and every route, through each format and the page, on a small and a large table."""

import io
import shutil
import time
from collections.abc import Callable
from functools import partial

import httpx
import numpy as np
import orjson
import pandas as pd
from playwright.sync_api import expect, sync_playwright

from app.core.arrays import Floats
from app.core.imputer import Problem, impute
from app.core.registry import METHODS
from app.core.runtime import Runtime
from benchmarks import report
from benchmarks.client import encode
from benchmarks.datasets import curved_table, hide
from benchmarks.server import started_server

FORMATS = ("JSON", "CSV", "Excel", ".npy")
# A call shorter than this is made three times, and the best counts.
SHORT_SECONDS = 0.25


def run(options: report.Options) -> None:
    shapes = [(150, 9)] if options.quick else [(150, 9), (4000, 23)]
    parts = []
    with started_server() as server:
        for shape in shapes:
            matrix = hide(curved_table(*shape), 0.2, options.seed).masked.round(4)
            bodies = _bodies(matrix)
            rows = [*_methods(server.client, matrix, bodies), *_routes(server.client, matrix, bodies)]
            page = _page_seconds(server.url, bodies["CSV"])
            rows = [(*row, page.get(row[0])) for row in rows]
            header = ["{:,} x {}, in ms".format(*shape), "core", *FORMATS, "page"]
            in_ms = [[row[0], *(each and 1000 * each for each in row[1:])] for row in rows]
            parts.append(report.table(header, in_ms))
    report.publish("benchmarks", "routes", "\n\n".join([*parts, report.machine()]))


def _bodies(matrix: Floats) -> dict[str, bytes]:
    frame, excel, npy = pd.DataFrame(matrix).add_prefix("x"), io.BytesIO(), io.BytesIO()
    frame.to_excel(excel, index=False)
    np.save(npy, matrix)
    return {"CSV": frame.to_csv(index=False).encode(), "Excel": excel.getvalue(), ".npy": npy.getvalue()}


def _seconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < (3 if not times or min(times) < SHORT_SECONDS else 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _in_each_format(
    client: httpx.Client, path: str, fields: dict, bodies: dict[str, bytes], options: dict
) -> list[float]:
    """`fields` are what JSON sends in place of the file."""
    requests = [{"content": encode(fields | options)}]
    requests += [
        {"files": {"file": body}, "data": {"options": orjson.dumps(options).decode()}}
        for body in bodies.values()
    ]
    return [_seconds(lambda each=each: client.post(path, **each).raise_for_status()) for each in requests]


def _methods(client: httpx.Client, matrix: Floats, bodies: dict[str, bytes]) -> list[tuple]:
    rows = []
    for name, method in METHODS.items():
        fit = partial(impute, Problem(matrix, method, method.parameters()), Runtime())
        impute(Problem(matrix[:40], method, method.parameters()), Runtime())  # Loads the kernels.
        calls = _in_each_format(client, "/v1/impute", {"data": matrix}, bodies, {"method": name})
        rows.append((f"`{name}`", _seconds(fit), *calls))
    return rows


def _routes(client: httpx.Client, matrix: Floats, bodies: dict[str, bytes]) -> list[tuple]:
    table = {"data": matrix, "columns": [f"x{at}" for at in range(matrix.shape[1])]}
    model = client.post("/v1/models", content=encode(table)).raise_for_status().headers["Location"]
    routes = {
        "`/v1/models`": ("/v1/models", {}),
        "`/v1/models/{id}/impute`": (f"{model}/impute", {}),
        "`/v1/inspect`": ("/v1/inspect", {}),
        "`/v1/evaluate`, `pyramid` and `knn`": ("/v1/evaluate", {"methods": ["pyramid", "knn"]}),
    }
    rows = [
        (name, None, *_in_each_format(client, path, table, bodies, options))
        for name, (path, options) in routes.items()
    ]
    # A .npy file names its columns by their positions.
    named = {**table, "columns": list(map(str, range(matrix.shape[1])))}
    by_position = _in_each_format(
        client, "/v1/approximate", named, {".npy": bodies[".npy"]}, {"value_columns": ["0"]}
    )
    by_name = _in_each_format(
        client,
        "/v1/approximate",
        table,
        {kind: bodies[kind] for kind in ("CSV", "Excel")},
        {"value_columns": ["x0"]},
    )
    rows.append(("`/v1/approximate`", None, *by_name, by_position[1]))
    blob = client.get(f"{model}/export").content
    plain = {
        "export": lambda: client.get(f"{model}/export"),
        "import": lambda: client.post("/v1/models/import", content=blob),
        "list": lambda: client.get("/v1/models"),
        "describe": lambda: client.get(model),
        "`/v1/methods`": lambda: client.get("/v1/methods"),
    }
    for name, call in plain.items():
        rows.append((name, None, _seconds(lambda call=call: call().raise_for_status()), None, None, None))
    return rows


def _page_seconds(url: str, csv: bytes) -> dict[str, float]:
    """From the click to the drawn result; for `/v1/inspect`, from choosing the file."""
    if not (chromium := shutil.which("chromium")):
        return {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(url)

        def until_shown(selector: str, act: Callable[[], object]) -> float:
            start = time.perf_counter()
            act()
            page.wait_for_function(
                "([shown, work]) => shown.checkVisibility() && shown.textContent && !work.checkVisibility()",
                arg=[page.query_selector(selector), page.query_selector("#work")],
            )
            expect(page.locator("#problem")).to_be_hidden()
            return time.perf_counter() - start

        file = {"name": "table.csv", "mimeType": "text/csv", "buffer": csv}
        seconds = {
            "`/v1/inspect`": until_shown("#reading-summary", lambda: page.set_input_files("#file", file))
        }
        for name in METHODS:
            page.evaluate(
                "name => Object.assign(document.getElementById('method'), {value: name}).onchange()", name
            )
            seconds[f"`{name}`"] = until_shown("#result-summary", page.locator("#fill").click)
    return seconds
