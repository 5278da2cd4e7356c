"""What every benchmark shares: its options, and the way its figures reach the docs."""

import os
import platform
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

DOCS = Path(__file__).parent.parent / "docs"

writes_docs = False
"""Set by the command for a standard run. Any other run only prints."""


@dataclass(frozen=True)
class Options:
    name: str = ""
    tables: Path | None = None
    only: list[str] = field(default_factory=list)
    quick: bool = False
    seed: int = 0
    mechanism: str = "mcar"
    seconds: float | None = None

    @property
    def is_standard(self) -> bool:
        return not (self.quick or self.only or self.seed or self.seconds) and self.mechanism == "mcar"


def publish(page: str, section: str, markdown: str) -> None:
    """Print `markdown`, and put it between the marks of `section` in a page of docs/, such as "methods"."""
    print(f"\n{markdown.strip()}\n", flush=True)
    if not writes_docs:
        return
    path = DOCS / Path(page).with_suffix(".md").name
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    block = f"{start}\n{markdown.strip()}\n{end}"
    text = path.read_text() if path.exists() else ""
    text, found = re.subn(f"{re.escape(start)}.*?{re.escape(end)}", lambda _: block, text, flags=re.DOTALL)
    path.write_text(text if found else f"{text}\n{block}\n")


def publish_figure(name: str, figure: Any) -> None:
    """Save a matplotlib figure under docs/ or, when the run only prints, in the temporary folder."""
    path = DOCS / name if writes_docs else Path(tempfile.gettempdir()) / Path(name).name
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=130)
    print(f"Saved {path}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table. Floats get three significant digits, and None an empty cell."""
    lines = [header, ["---"] * len(header), *([_cell(value) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def targets(rows: Iterable[tuple[str, object, bool]]) -> str:
    """A table of (target, what was measured, whether that meets it)."""
    return table(["target", "measured", "met"], [(*row[:2], "yes" if row[2] else "**no**") for row in rows])


def geometric_mean(ratios: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(ratios)))))


def machine() -> str:
    """A sentence on the hardware, to stand under timings."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = model[1] if model else platform.machine()
    return f"Measured on {os.cpu_count()} cores ({processor}), with Python {platform.python_version()}."


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return "" if value is None else str(value)
