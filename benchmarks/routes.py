"""Every method and every route, through each format and the page, on a small and a large table."""

import io
import os
import time
from collections.abc import Callable
from functools import partial

import httpx
import numpy as np
import orjson
import pandas as pd
from statsmodels import datasets

from app.core.imputation import Problem, impute
from app.core.registry import METHODS
from app.core.runtime import Runtime
from app.engine.threads import Threads
from benchmarks import report
from benchmarks.client import encode
from benchmarks.routes_page import COMPARISON, page_seconds
from benchmarks.server import started_server

FORMATS = ("JSON", "CSV", "Excel", ".npy", "Parquet")
# No other benchmark uses these tables.
TABLES = {"macrodata": datasets.macrodata, "randhie": datasets.randhie}
# This method, and `/v1/approximate` with it, get only the first rows.
QUADRATIC, QUADRATIC_ROWS = "pyramid_classic", 5000
# A call is repeated until it has taken so long in all, or so many times, and the best counts.
ENOUGH_SECONDS, REPEATS = 2, 5


def run(options: report.Options) -> None:
    parts = []
    with started_server() as server:
        for name in options.only or list(TABLES)[: 1 if options.quick else None]:
            frame = TABLES[name].load_pandas().data
            frame = frame.mask(np.random.default_rng(options.seed).random(frame.shape) < 0.2)
            frame.columns = list(map(str, range(frame.shape[1])))
            table, head = Table(server.client, frame), Table(server.client, frame[:QUADRATIC_ROWS])
            others = [method for method in METHODS if method != QUADRATIC]
            rows = [*map(table.method_row, others), head.method_row(QUADRATIC)]
            rows += [
                *table.route_rows(),
                head.approximation_row(),
                (COMPARISON, None, *[None] * len(FORMATS)),
            ]
            page = page_seconds(server.url, head.files[0], [QUADRATIC])
            page |= page_seconds(server.url, table.files[0], others, compare=True)
            header = ["{}, {:,} x {}, in ms".format(name, *frame.shape), "core", *FORMATS, "page"]
            in_ms = [
                [label, *(each and 1000 * each for each in (*seconds, page.get(label.strip("`"))))]
                for label, *seconds in rows
            ]
            parts.append(report.table(header, in_ms))
        parts.append(report.table(["without a table", "ms"], _plain_rows(server.client)))
    report.publish("benchmarks", "routes", "\n\n".join([*parts, report.machine()]))


class Table:
    """One table in every format."""

    def __init__(self, client: httpx.Client, frame: pd.DataFrame) -> None:
        self.client, self.matrix = client, np.ascontiguousarray(frame, dtype=float)
        excel, npy = io.BytesIO(), io.BytesIO()
        frame.to_excel(excel, index=False)
        np.save(npy, self.matrix)
        self.files = [
            frame.to_csv(index=False).encode(),
            excel.getvalue(),
            npy.getvalue(),
            frame.to_parquet(),
        ]
        self._in_each_format("/v1/impute", method="simple")  # A worker loads a format's library on first use.

    def method_row(self, name: str) -> tuple:
        threads = Threads(os.cpu_count() or 1, lambda: 1)
        runtime, method = Runtime(map=threads.map, map_nearby=threads.map), METHODS[name]

        def fit() -> None:
            threads.begin(self.matrix.nbytes)
            impute(Problem(self.matrix, method, method.parameters()), runtime)

        impute(Problem(self.matrix[::50], method, method.parameters()), Runtime())  # Loads the kernels.
        return f"`{name}`", _seconds(fit), *self._in_each_format("/v1/impute", method=name)

    def route_rows(self) -> list[tuple]:
        fitted = self.client.post("/v1/models", content=encode({"data": self.matrix}))
        model = fitted.raise_for_status().headers["Location"]
        blob = self.client.get(f"{model}/export").content
        each = self._in_each_format
        rows = {
            "`/v1/models`": each("/v1/models"),
            "`/v1/models/{id}/impute`": each(f"{model}/impute"),
            "`/v1/inspect`": each("/v1/inspect"),
            "`/v1/evaluate`, `pyramid` and `knn`": each("/v1/evaluate", methods=["pyramid", "knn"]),
            "`pyramid` as a job": each("/v1/impute", send=self._as_job),
            "export": [_seconds(lambda: self.client.get(f"{model}/export").raise_for_status())],
            "import": [_seconds(lambda: self._post("/v1/models/import", content=blob))],
        }
        return [
            (name, None, *seconds, *[None] * (len(FORMATS) - len(seconds))) for name, seconds in rows.items()
        ]

    def approximation_row(self) -> tuple:
        return "`/v1/approximate`", None, *self._in_each_format("/v1/approximate", value_columns=["0"])

    def _in_each_format(self, path: str, send: Callable | None = None, **options: object) -> list[float]:
        form = {"options": orjson.dumps(options).decode()}
        requests = [{"content": encode({"data": self.matrix, **options})}]
        requests += [{"files": {"file": file}, "data": form} for file in self.files]
        return [_seconds(partial(send or self._post, path, **request)) for request in requests]

    def _post(self, path: str, **request: object) -> httpx.Response:
        return self.client.post(path, **request).raise_for_status()

    def _as_job(self, path: str, **request: object) -> None:
        self.client.get(f"{_finished_job(self.client, path, **request)}/result").raise_for_status()


def _finished_job(client: httpx.Client, path: str, **request: object) -> str:
    accepted = client.post(path, headers={"Prefer": "respond-async"}, **request).raise_for_status()
    job = accepted.headers["Location"]
    while client.get(job, params={"wait": 10}).json()["expires_at"] is None:
        pass
    return job


def _plain_rows(client: httpx.Client) -> list[tuple[str, float]]:
    models = [f"/v1/models/{model['id']}" for model in client.get("/v1/models").json()["items"]]
    paths = ["/livez", "/readyz", "/metrics", "/", "/docs", "/openapi.json", "/v1/methods", "/v1/models"]
    calls = {f"`GET {path}`": partial(client.get, path) for path in paths}
    calls["`GET /v1/models/{id}`"] = partial(client.get, models[0])
    calls["`DELETE /v1/models/{id}`"] = lambda: client.delete(models.pop())
    jobs = [
        _finished_job(client, "/v1/impute", json={"data": [[1, 2], [2, None], [3, 6]]})
        for _ in range(REPEATS)
    ]
    calls["`GET /v1/jobs/{id}`"] = partial(client.get, jobs[0])
    calls["`GET /v1/jobs/{id}/result`"] = partial(client.get, f"{jobs[0]}/result")
    calls["`DELETE /v1/jobs/{id}?discard=true`"] = lambda: client.delete(jobs.pop(), params={"discard": True})
    return [
        (name, 1000 * _seconds(lambda call=call: call().raise_for_status())) for name, call in calls.items()
    ]


def _seconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < ENOUGH_SECONDS and len(times) < REPEATS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
