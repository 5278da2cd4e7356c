"""Numbers as people write them: decimal commas, grouped thousands, and a sign of a unit."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from app.core.arrays import Floats
from app.tables.markers import STANDARD, is_standard

_SPACES = " \u00a0\u202f\u2009"
_OTHER = {".": ",", ",": "."}
_AS_NAN = dict.fromkeys(["", *STANDARD, *map(str.upper, STANDARD)], "nan")
# The minus sign, and the full-width signs of East Asian keyboards.
_TO_ASCII = str.maketrans("\u2212\uff0d\uff0e\uff0c\uff05", "--.,%")


def _pattern(decimal: str) -> re.Pattern[str]:
    point, separators = re.escape(decimal), f"{_OTHER[decimal]}'\u2019{_SPACES}"
    return re.compile(
        rf"\s*(?P<sign>[-+]?)(?P<prefix>[$€£¥]\s?)?(?P<inner>-?)(?={point}?\d)"
        rf"(?P<whole>(?!0)\d{{1,3}}(?P<separator>[{separators}])\d{{3}}(?:(?P=separator)\d{{3}})*+|\d*+)"
        rf"(?:{point}(?P<fraction>\d*+))?(?P<exponent>[eE][-+]?\d++)?(?P<suffix>\s?[%€$£])?\s*+"
    )


# A quick way past most words, ids and dates: these are neither numbers nor markers.
_CLEARLY_TEXT = re.compile(r"[A-Za-z].{3} *\S|\d++[-/:]")
_LEADING_ZERO = re.compile(r"\n[ \t]*0\d")
_NUMERAL = {decimal: _pattern(decimal) for decimal in _OTHER}


@dataclass(frozen=True)
class ParsedColumn:
    numbers: Floats
    decimal: str
    markers: set[str]
    words: list[Any] | None = None
    """All the cells, with None for blanks, if some are neither numbers nor missing."""
    is_padded: bool = False


@dataclass(frozen=True)
class Style:
    """How a column writes its numbers."""

    decimal: str = "."
    least_decimals: int = 0
    separator: str = ""
    prefix: str = ""
    suffix: str = ""
    least_digits: int = 0
    """Of whole numbers that are padded with zeros."""

    def write(self, numbers: Sequence[float], decimals: int | None) -> list[str]:
        """NaN becomes an empty string."""
        places = None if decimals is None else max(decimals, self.least_decimals)
        grouping = "_" if self.separator else ""
        padding = f"0{self.least_digits}" if self.least_digits and places == 0 else ""
        form = grouping if places is None else f"{padding}{grouping}.{places}f"
        texts = [format(x, form) if abs(x) < 1e16 else repr(x) if x == x else "" for x in numbers]
        if self.decimal != "." or self.separator:
            texts = "\n".join(texts).replace(".", self.decimal).replace("_", self.separator).split("\n")
        if self.prefix or self.suffix:
            texts = [
                text and f"{'-' * (text[0] == '-')}{self.prefix}{text.lstrip('-')}{self.suffix}"
                for text in texts
            ]
        return texts


def find_style(cells: Iterable[str], decimal: str) -> Style:
    found = [match for match in map(_NUMERAL[decimal].fullmatch, cells) if match]
    if not found:
        return Style(decimal)
    least = min(0 if match["exponent"] else len(match["fraction"] or "") for match in found)
    separator = max(match["separator"] or "" for match in found)
    digits = (
        min(len(match["whole"]) for match in found)
        if any(match["whole"][:1] == "0" for match in found)
        else 0
    )
    return Style(
        decimal, min(least, 17), separator, found[0]["prefix"] or "", found[0]["suffix"] or "", digits
    )


def to_number(cell: object, decimal: str) -> float:
    """NaN where the cell is no number."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float) and not isinstance(cell, bool) else math.nan
    match = _NUMERAL[decimal].fullmatch(cell if cell.isascii() else cell.translate(_TO_ASCII))
    if match is None or (match["sign"] and match["inner"]):
        return math.nan
    whole = match["whole"].replace(match["separator"], "") if match["separator"] else match["whole"]
    number = float(f"{whole}.{match['fraction'] or ''}{match['exponent'] or ''}")
    return -number if match["inner"] or match["sign"] == "-" else number


def any_number(cell: object) -> float:
    """With either decimal sign."""
    number = to_number(cell, ".")
    return number if number == number else to_number(cell, ",")


def vote_on_decimal(cells: Iterable[object]) -> tuple[str | None, str | None]:
    """The decimal sign that the cells show, if any; and a cell such as 1,234 that either sign can read."""
    votes = dict.fromkeys(_OTHER, 0)
    doubtful = None
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            readings = [decimal for decimal, numeral in _NUMERAL.items() if numeral.fullmatch(cell)]
            if len(readings) == 1:
                votes[readings[0]] += 1
            elif readings:
                doubtful = cell
    return (max(votes, key=votes.__getitem__) if any(votes.values()) else None), doubtful


def parse_column(cells: Sequence[Any], decimal: str, is_settled: bool, all_text: bool) -> ParsedColumn:
    """Unless `decimal` is settled, a column that only the other sign can read is read with that."""
    joined = "\n".join(cells) if all_text else ""
    numbers = _plain_numbers(cells, joined, decimal) if all_text else _stored_numbers(cells)
    if numbers is not None:
        gaps = np.isnan(numbers)
        unread = set(compress(cells, gaps.tolist())) if gaps.any() else set()
        return ParsedColumn(
            numbers, decimal, unread - {""}, is_padded=decimal not in joined and _is_padded(joined)
        )
    column = _parse_each(cells, decimal)
    if column.words and not is_settled and vote_on_decimal(cells[:1000])[0] == _OTHER[decimal]:
        other = _parse_each(cells, _OTHER[decimal])
        return column if other.words else other
    return column


def _is_padded(lines: str) -> bool:
    return _LEADING_ZERO.search(f"\n{lines}") is not None


def _plain_numbers(cells: Sequence[str], joined: str, decimal: str) -> Floats | None:
    # `float` would read 1_000, which in a table is a label.
    if "_" in joined or _OTHER[decimal] in joined:
        return None
    texts = cells if decimal == "." else joined.replace(",", ".").split("\n")
    if len(texts) != len(cells):
        return None
    try:
        return np.fromiter(map(float, map(_AS_NAN.get, texts, texts)), np.float64, len(cells))
    except ValueError:
        return None


def _stored_numbers(cells: Sequence[Any]) -> Floats | None:
    values = list(map({"": math.nan}.get, cells, cells))
    return np.array(values, dtype=np.float64) if set(map(type, values)) <= {int, float} else None


def _parse_each(cells: Sequence[Any], decimal: str) -> ParsedColumn:
    shared: dict[Any, Any] = dict(zip(cells, cells, strict=True))
    unclear = [cell for cell in shared if not (isinstance(cell, str) and _CLEARLY_TEXT.match(cell))]
    read = {cell: number for cell in unclear if (number := to_number(cell, decimal)) == number}
    numbers = np.fromiter(map(read.get, cells), np.float64) if read else np.full(len(cells), np.nan)
    blanks = [cell for cell in unclear if isinstance(cell, str) and not cell.strip()]
    markers = set(filter(is_standard, unclear))
    if len(shared) == len(read) + len(blanks) + len(markers):
        texts = "\n".join(filter(str.__instancecheck__, read))
        return ParsedColumn(numbers, decimal, markers, is_padded=_is_padded(texts))
    # Equal cells become one object, which later steps find in the processor's cache.
    shared.update(dict.fromkeys(blanks))
    return ParsedColumn(numbers, decimal, markers, list(map(shared.__getitem__, cells)))
