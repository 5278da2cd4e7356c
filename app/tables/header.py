"""Finding the row of names among titles, export details and units."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from app.core.errors import InvalidInputError, Place, Remedy
from app.tables.kinds import NEARLY_A_NUMBER
from app.tables.markers import LIKE_A_MARKER, is_standard
from app.tables.numerals import any_number
from app.tables.rows import Rows

_LATEST_HEADER = 40
_SAMPLE_ROWS = 60
_SAMPLE_COLUMNS = 100
_YEARS = range(1800, 2101)


@dataclass(frozen=True)
class Top:
    header: int | None
    first_data_row: int
    has_units: bool = False


@dataclass(frozen=True)
class _Line:
    """A row with cells, as far as the sample reaches."""

    position: int
    cells: dict[int, Any]
    numbers: dict[int, float]
    words: dict[int, Any]
    after_gap: bool


def find_top(rows: Rows, occupied: Sequence[int]) -> Top:
    """`occupied` are the rows that have a cell."""
    sample = occupied[:_SAMPLE_ROWS]
    lines = [_line(rows, at, at - before > 1) for before, at in pairwise([sample[0], *sample])]
    fullest = max(len(line.cells) for line in lines)
    numeric = _numeric_columns(lines)
    if not numeric:
        first = next(
            (line for line in lines if 2 * len(line.cells) > fullest or 0 not in line.cells), lines[0]
        )
        return Top(first.position, first.position + 1)

    last_gap = max((line.position for line in lines[:_LATEST_HEADER] if line.after_gap), default=-1)
    candidates = []
    for line in lines[:_LATEST_HEADER]:
        if numeric & line.words.keys() or _counts_columns(line, lines, numeric) or _has_corner(line, lines):
            candidates.append(line)
            continue
        is_detail = 0 in line.words and len(line.cells) <= 2 and line.position < last_gap
        if line.numbers and 2 * len(line.cells) > fullest and not is_detail:
            break
    header = max(candidates, key=_likeness, default=None)
    if header is None or (2 * len(header.cells) <= fullest and 0 in header.cells and len(header.cells) < 2):
        return Top(None, _first_record(rows, lines))
    if not all(number.is_integer() for number in header.numbers.values()) and len(header.words) < 2:
        raise _ambiguous(header.position)
    below = [line for line in lines if line.position > header.position]
    if len(below) > 1 and _holds_units(below[0], below[1:], numeric):
        return Top(header.position, below[0].position + 1, has_units=True)
    return Top(header.position, header.position + 1)


def _line(rows: Rows, position: int, after_gap: bool) -> _Line:
    cells = {at: cell for at, cell in enumerate(rows[position][:_SAMPLE_COLUMNS]) if cell != ""}
    numbers, words = {}, {}
    for at, cell in cells.items():
        number = any_number(cell)
        if number == number:
            numbers[at] = number
        elif not is_standard(cell) and not NEARLY_A_NUMBER.fullmatch(str(cell).strip()):
            words[at] = cell
    return _Line(position, cells, numbers, words, after_gap)


def _numeric_columns(lines: Sequence[_Line]) -> set[int]:
    """Those where, from the first number down, numbers are at least as many as words."""
    balance: dict[int, int] = {}
    for line in lines:
        for at in line.numbers:
            balance[at] = balance.get(at, 0) + 1
        for at in line.words.keys() & balance.keys():
            balance[at] -= 1
    return {at for at, surplus in balance.items() if surplus >= 0}


def _likeness(line: _Line) -> tuple[bool, bool, int, bool]:
    is_comment = str(line.cells.get(0, "")).startswith("# ")
    names_something = len(line.words) >= len(line.numbers) or _rises(line)
    distinct = len(set(line.cells.values())) + (0 not in line.cells)
    return not is_comment, names_something, distinct, line.after_gap and not line.numbers


def _rises(line: _Line) -> bool:
    numbers = list(line.numbers.values())
    return len(numbers) > 1 and all(a.is_integer() and a < b for a, b in pairwise(numbers))


def _counts_columns(line: _Line, lines: Sequence[_Line], numeric: set[int]) -> bool:
    """Whether the names are numbers: years, wavelengths, or the 0, 1, 2 that pandas writes."""
    if not _is_series(line) or not (numeric - {0}) <= line.numbers.keys():
        return False
    below = [other for other in lines if other.position > line.position]
    if not below or any(map(_is_series, below[:3])):
        return False
    numbers = list(line.numbers.values())
    if numbers[0] in _YEARS and numbers[-1] in _YEARS:
        return True
    if 0 not in line.numbers:
        return len(numbers) >= 4 or (numbers[0] == 0 and 0 not in line.cells)
    if numbers[:2] != [0, 1]:
        return False
    if all(number.is_integer() for other in below for number in other.numbers.values()) and len(numbers) < 5:
        raise _ambiguous(line.position)
    return True


def _is_series(line: _Line) -> bool:
    numbers = list(line.numbers.values())
    evenly = len({b - a for a, b in pairwise(numbers)}) == 1
    return _rises(line) and (evenly or (numbers[0] in _YEARS and numbers[-1] in _YEARS))


def _has_corner(line: _Line, lines: Sequence[_Line]) -> bool:
    """Names over text alone, beside a column of row numbers that has none."""
    if line is not lines[0] or line.numbers or 0 in line.cells:
        return False
    return all(0 in other.numbers for other in lines[1:]) and _words_are_unique(line, lines[1:])


def _words_are_unique(line: _Line, others: Sequence[_Line]) -> bool:
    return not any(other.words.get(at) == word for other in others for at, word in line.words.items())


def _holds_units(line: _Line, below: Sequence[_Line], numeric: set[int]) -> bool:
    units = [str(line.words[at]).strip() for at in numeric & line.words.keys()]
    if not units or line.numbers or not _words_are_unique(line, below):
        return False
    if all(unit[:1] in "([" for unit in units):
        return True
    # A record would have something in the columns of text.
    if line.cells.keys() <= numeric and all(other.words for other in below):
        return True
    spell_a_gap = any(unit[:1].isalpha() and LIKE_A_MARKER.fullmatch(unit) for unit in units)
    return 2 * len(units) >= len(numeric) and len(set(units)) > 1 and not spell_a_gap


def _first_record(rows: Rows, lines: Sequence[_Line]) -> int:
    """Where there are no names: past the lines of prose at the top."""
    width = max(len(rows[line.position]) for line in lines)
    for line, following in pairwise(lines):
        is_prose = 0 in line.words and len(line.cells) == 1
        if not (is_prose and (len(rows[line.position]) < width or following.after_gap)):
            return line.position
    return lines[-1].position


def _ambiguous(position: int) -> InvalidInputError:
    return InvalidInputError(
        "ambiguous_header",
        f"Row {position + 1} of the file may hold the columns' names, or data. Send "
        f'`read: {{"header_row": {position}}}` for names, or `read: {{"header_row": null}}` for data.',
        [Place("This may be the header.", field="read.header_row")],
        [
            Remedy(f"Row {position + 1} holds the names", {"read": {"header_row": position}}),
            Remedy("The file has no names", {"read": {"header_row": None}}),
        ],
    )
