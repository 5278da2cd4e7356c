"""How time, memory and error grow with the rows, how wide tables fare, and where the time goes."""

import itertools
import re
import sys
import time
from pathlib import Path
from types import FrameType

import numpy as np
import psutil

from app.core import imputation
from app.core.arrays import Floats
from app.core.runtime import Runtime
from app.tasks.impute import impute
from app.tasks.messages import Limits, TaskInput
from benchmarks import peers, report
from benchmarks.client import Client, encode, served
from benchmarks.datasets import Case, curved_table, folder_tables, hide

COLUMNS = 20
# KNNImputer needs minutes for all the gaps of a large table, so both sides are scored on a sample of rows.
SCORED_CELLS = 200_000


def run(options: report.Options) -> None:
    sizes = (300, 3000, 30_000) if options.quick else (10_000, 100_000, 1_000_000)
    shapes = [(20, 200), (200, 100)] if options.quick else [(100, 20_000), (5000, 2000)]
    wide = {
        name: table for name, table in folder_tables(options).items() if table.shape[1] > peers.MOST_COLUMNS
    }
    with served() as client:
        report.publish("benchmarks", "growth", _tall(client, sizes, options.seed))
        cases = [*wide.items(), *(("generated", curved_table(*shape)) for shape in shapes)]
        report.publish("benchmarks", "growth-wide", _wide(client, cases, options.seed))
    report.publish("benchmarks", "growth-steps", _steps(sizes[:2], options.seed))


def _tall(client: Client, sizes: tuple[int, ...], seed: int) -> str:
    results = []
    for rows in sizes:
        case = hide(curved_table(rows, COLUMNS), 0.2, seed)
        replies = [client.impute(case.masked) for _ in range(1 if rows == sizes[-1] else 3)]
        seconds = float(np.median([reply.seconds for reply in replies]))
        results.append((f"{rows:,}", seconds, case.mse(replies[0].data), _peak_gigabytes()))
        print(results[-1], flush=True)
    _, times, errors, memory = zip(*results, strict=True)
    steps = [later / earlier for earlier, later in itertools.pairwise(times)]
    targets = [
        (
            "Ten times the rows in at most 13x the time",
            ", ".join(f"{s:.1f}x" for s in steps),
            max(steps) <= 13,
        ),
        ("The error does not rise", "as below", list(errors) == sorted(errors, reverse=True)),
        ("The worker's peak memory under 3 GB", f"{memory[-1]:.2f} GB", memory[-1] < 3),
    ]
    table = report.table(["rows", "seconds", "MSE", "peak memory, GB"], results)
    return f"{report.targets(targets)}\n\n{table}\n\n{report.machine()}"


def _peak_gigabytes() -> float:
    """The most that any of the server's workers has held, as Linux reports it."""
    workers = [worker for server in psutil.Process().children() for worker in server.children(recursive=True)]
    statuses = "".join(Path(f"/proc/{worker.pid}/status").read_text() for worker in workers)
    return max(map(int, re.findall(r"VmHWM:\s+(\d+)", statuses))) * 1024 / 1e9


def _wide(client: Client, tables: list[tuple[str, Floats]], seed: int) -> str:
    rows = []
    for name, table in tables:
        case = hide(table, 0.2, seed)
        reply = client.impute(case.masked)
        filled = reply.data
        pairs = _against_knn(case, filled), _against_knn(Case(table.T, case.hidden.T), filled.T)
        shape = "{:,} x {:,}".format(*table.shape)
        met = "yes" if max(pairs) < 1 else "**no**"
        rows.append((name, shape, reply.seconds, case.mse(filled), *pairs, met))
    header = ["table", "shape", "seconds", "MSE", "over KNNImputer's", "over KNNImputer's, transposed"]
    return report.table([*header, "more accurate"], rows)


def _against_knn(case: Case, filled: Floats) -> float:
    masked = case.masked
    rows = slice(max(SCORED_CELLS // masked.shape[1], 1))
    sample = Case(case.truth[rows], case.hidden[rows])
    return sample.mse(filled[rows]) / sample.mse(peers.knn().fit(masked).transform(masked[rows]))


def _steps(sizes: tuple[int, ...], seed: int) -> str:
    bodies = [encode({"data": hide(curved_table(rows, COLUMNS), 0.2, seed).masked}) for rows in sizes]
    _step_seconds(bodies[0])  # Loads the compiled kernels.
    rows = [(f"{size:,}", *_step_seconds(body)) for size, body in zip(sizes, bodies, strict=True)]
    return report.table(["rows", "parsing, s", "core, s", "encoding, s"], rows)


def _step_seconds(body: bytes) -> list[float]:
    """The worker's task, in this process: the time before, inside and after its call of the core."""
    marks = [time.perf_counter()]

    def mark(frame: FrameType, event: str, _argument: object) -> None:
        if frame.f_code is imputation.impute.__code__ and event in ("call", "return"):
            marks.append(time.perf_counter())

    sys.setprofile(mark)
    try:
        impute(TaskInput(body, Limits(sys.maxsize, sys.maxsize, sys.maxsize)), Runtime())
    finally:
        sys.setprofile(None)
    return np.diff([*marks, time.perf_counter()]).tolist()
