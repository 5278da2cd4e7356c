"""Schemathesis over the whole schema: no 500, and no reply outside the schema."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.server import started_server

# A 503, 504 or 507 is a named answer that the schema lists. Any status that it does not list is a failure.
# `use_after_free` does not apply: by contract, a job stays readable after the DELETE that cancels it.
_CHECKS = "status_code_conformance,content_type_conformance,response_schema_conformance"
# The queue is long, so that generated jobs do not turn the later requests away.
_SETTINGS = {"PYRAFILL_JOB_TIMEOUT_SECONDS": 3, "PYRAFILL_MAX_QUEUE": 5000, "PYRAFILL_LOG_LEVEL": "debug"}


def check_schema(
    url: str, examples: int, seed: int, phases: Sequence[str] = ("examples", "fuzzing")
) -> subprocess.CompletedProcess[str]:
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", "--no-color"),
        *(
            "--checks",
            _CHECKS,
            "--phases",
            ",".join(phases),
            "--max-examples",
            str(examples),
            "--seed",
            str(seed),
        ),
        *("--generation-database", "none", "--suppress-health-check", "all", "--request-timeout", "60"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


def run(options: report.Options) -> None:
    with started_server(**_SETTINGS) as server:
        phases = ("examples", "fuzzing", "stateful", *([] if options.quick else ["coverage"]))
        result = check_schema(server.url, 5 if options.quick else 30, options.seed, phases)
        errors = [line for line in server.log().splitlines() if '"level":"error"' in line]
    print(result.stdout, *errors[:5], sep="\n")
    cases = re.search(r"(\d+) generated", result.stdout)
    measured = f"{int(cases[1]):,} generated requests" if cases else "did not run"
    rows = [
        (
            "schemathesis finds no 500 and no reply outside the schema",
            measured,
            not (result.returncode or errors),
        )
    ]
    report.publish("benchmarks", "load_schema", report.targets(rows))
