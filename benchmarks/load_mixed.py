"""A mixed load on loopback while workers and the server are killed. Nothing acknowledged may be lost."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import psutil

from benchmarks import report
from benchmarks.client import encode
from benchmarks.datasets import curved_table, hide
from benchmarks.server import Server, started_server, wait_for

WORKER_KILLS = 20
SERVER_KILLS = 3
CALLERS = 3
MODELS_PER_CALLER = 15
MAX_ACTIONS = 100_000
FLAT = 1.1
AS_JOB = {"Prefer": "respond-async"}
NAMED_LOSSES = ("worker_lost", "interrupted")

TABLES = [encode({"data": hide(curved_table(rows, 8), 0.2).masked}) for rows in (50, 300, 300, 2000)]
NEW_ROW = encode({"data": [[0.1, None, 0.3, 0.2, None, 0.0, 0.5, 0.4]]})


class Caller:
    """Remembers all that the server has acknowledged to it."""

    def __init__(self, url: str, seed: int) -> None:
        self.client = httpx.Client(base_url=url, timeout=120, trust_env=False)
        self.random = random.Random(seed)
        self.fills: dict[str, bytes | None] = {}
        self.results: dict[str, int | None] = {}
        self.counts: Counter[str] = Counter()

    def work(self, stop: threading.Event) -> None:
        actions = [self.fill_table, self.keep_model, self.run_job, *[self.fill_row] * 5]
        for _ in range(MAX_ACTIONS):
            try:
                self.random.choice(actions)()
            except httpx.TransportError:
                stop.wait(0.2)  # The server is down.
            if stop.is_set():
                return

    def verify(self) -> None:
        for model in list(self.fills):
            self._check_model(model)
        for job in self.results:
            self._check_job(job)
        self.client.close()

    def fill_table(self) -> None:
        self._send("POST", "/v1/impute", self.random.choice(TABLES))

    def keep_model(self) -> None:
        if reply := self._send("POST", "/v1/models", self.random.choice(TABLES)):
            self.counts["models"] += 1
            self.fills[reply.headers["location"]] = None
        if len(self.fills) > MODELS_PER_CALLER:
            self._check_model(oldest := next(iter(self.fills)))
            del self.fills[oldest]
            self._send("DELETE", oldest)

    def fill_row(self) -> None:
        if self.fills:
            self._check_model(self.random.choice(list(self.fills)))

    def run_job(self) -> None:
        if reply := self._send("POST", "/v1/impute", self.random.choice(TABLES), AS_JOB):
            self.results[job := reply.headers["location"]] = None
            self._check_job(job)

    def _check_model(self, model: str) -> None:
        if reply := self._send("POST", f"{model}/impute", NEW_ROW):
            self.counts["lost"] += self.fills[model] not in (None, reply.content)
            self.fills[model] = reply.content

    def _check_job(self, job: str) -> None:
        wait_for(lambda: self.client.get(job).json().get("status") not in ("queued", "running"))
        reply = self._send("GET", f"{job}/result")
        result = hash(reply.content) if reply else None
        self.counts["lost"] += self.results[job] not in (None, result)
        self.results[job] = result

    def _send(
        self, verb: str, path: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> httpx.Response | None:
        reply = self.client.request(verb, path, content=body, headers=headers)
        self.counts["requests"] += 1
        if reply.is_success:
            return reply
        code = reply.json()["code"]
        self.counts["lost" if reply.status_code == 404 else "named" if code in NAMED_LOSSES else "other"] += 1
        return None


def run(options: report.Options) -> None:
    seconds = options.seconds or (20 if options.quick else 300)
    stop = threading.Event()
    with started_server() as server, ThreadPoolExecutor(CALLERS) as threads:
        callers = [Caller(server.url, options.seed + index) for index in range(CALLERS)]
        working = [threads.submit(caller.work, stop) for caller in callers]
        try:
            memory = _disturb(server, seconds, random.Random(options.seed))
        finally:
            stop.set()
        for future, caller in zip(working, callers, strict=True):
            future.result()
            caller.verify()
    counts = sum((caller.counts for caller in callers), Counter())
    jobs = sum(len(caller.results) for caller in callers)
    _, early, _, late = (float(np.median(part)) / 1e6 for part in np.array_split(memory, 4))
    rows = [
        (
            f"{seconds:g} s of mixed load, with {WORKER_KILLS} workers and {SERVER_KILLS} servers killed, "
            "loses nothing",
            f"{counts['lost']} lost, of {counts['models']:,} models and {jobs:,} jobs",
            not counts["lost"],
        ),
        (
            "Only a killed worker's own request fails, and by name",
            f"{counts['named']} such and {counts['other']} other errors in {counts['requests']:,} replies",
            not counts["other"],
        ),
        (
            "Memory stays flat, from the second to the last quarter of the last server's life",
            f"{early:,.0f} MB to {late:,.0f} MB, all processes",
            late <= FLAT * early,
        ),
    ]
    report.publish("benchmarks", "load_mixed", report.targets(rows))


def _disturb(server: Server, seconds: float, chance: random.Random) -> list[int]:
    """The server is killed early, since a restart hides a leak. Returns the memory of its last life."""
    memory: list[int] = []
    for step in range(WORKER_KILLS):
        for _ in range(5):
            time.sleep(seconds / WORKER_KILLS / 5)
            with suppress(psutil.NoSuchProcess):
                memory.append(sum(process.memory_full_info().pss for process in server.family()))
        chance.choice(wait_for(server.workers)).kill()
        if step < 2 * SERVER_KILLS and step % 2:
            server.kill()
            server.start()
            memory.clear()
    return memory
