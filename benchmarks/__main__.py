"""Runs one benchmark: each is a module of this package with a function `run(options)`."""

import argparse
import importlib
import re
from pathlib import Path

from benchmarks import report


def names() -> list[str]:
    """Found by their text, since importing them all would need every peer's package."""
    modules = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in modules if re.search(r"^def run\(", path.read_text(), re.MULTILINE)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run one benchmark.")
    parser.add_argument("name", choices=names())
    parser.add_argument("--tables", type=Path, help="a folder of complete numeric CSV files with a header")
    parser.add_argument("--only", nargs="+", default=[], metavar="TABLE", help="these tables alone")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it works")
    parser.add_argument("--seed", type=int, default=0, help="of the masks")
    parser.add_argument(
        "--mechanism", choices=["mcar", "mar"], default="mcar", help="mar: gaps depend on other columns"
    )
    parser.add_argument("--seconds", type=float, help="how long the mixed load runs")
    options = report.Options(**vars(parser.parse_args()))
    if options.tables and not options.tables.is_dir():
        parser.error(f"{options.tables} is not a folder")
    report.writes_docs = options.is_standard
    importlib.import_module(f"benchmarks.{options.name}").run(options)


if __name__ == "__main__":
    main()
