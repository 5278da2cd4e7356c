"""Telling ids, dates and free text from the columns that can be filled."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from app.core.arrays import Floats, Indices
from app.tables.grid import Cell
from app.tables.markers import far_codes
from app.tables.schema import MOST_DECIMALS

MOST_LABELS = 100
_SAMPLE_ROWS = 200
_MANY_ROWS = 30
_ROWS_FOR_A_CODE = 4

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+|#")
_ID_WORDS = {"id", "ids", "uuid", "guid", "identifier", "rowid", "rownames"}
_ID_WORDS |= {"zip", "zipcode", "postcode", "phone", "telephone", "ssn", "isbn", "barcode", "plz"}
_POSTAL_CODES = (["zip", "code"], ["postal", "code"], ["post", "code"])
_COUNTER_WORDS = {"number", "num", "no", "nr", "index", "idx", "row", "key", "code", "serial", "#", "unnamed"}
_DATE_WORDS = {"date", "datetime", "timestamp", "datum"}
# These name durations too, so their numbers must be Unix times, from 2001 on.
_TIME_WORDS = {"at", "time", "ts", "epoch", "created", "updated"}
_LEAST_UNIX_TIME = 1e9
_TEXT_WORDS = {"comment", "comments", "note", "notes", "remark", "remarks", "description"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.:])\d\d?\1\d{{1,4}}([ T.,Z+].{{0,30}})?|\d\d?:\d\d( ?[ap]m)?|(19|20)\d\d[-/](0\d|1[0-2])"
    rf"|(\w{{3,9}},? )?(\d\d?\.?[ -]{_MONTH}|{_MONTH} \d\d?)(,?[ -]\d{{2,4}}.{{0,20}})?|{_MONTH}[ -]\d{{4}}",
    re.IGNORECASE,
)
NEARLY_A_NUMBER = re.compile(r"[<>≤≥~≈]=? ?[-+]?[\d.,]+(e[-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)


def why_number_passes(name: str, column: Floats, is_padded: bool) -> str | None:
    """For a file's column of whole numbers, which passes through only if its name says so."""
    words = _words(name)
    if _DATE_WORDS.intersection(words[:1] + words[-1:]):
        return "date"
    if _TIME_WORDS.intersection(words[-1:]) and np.nanmin(column) >= _LEAST_UNIX_TIME:
        return "date"
    if _names_an_id(words):
        return "id"
    name = "" if name.startswith("__index_level_") else name
    counts = not name or _COUNTER_WORDS.intersection(words[-1:])
    if not counts:
        return None
    mostly_counts_up = 2 * np.count_nonzero(column[1:] == column[:-1] + 1) >= len(column)
    # A few counts, as in "votes_no", may well differ by chance.
    could_tell = not name or len(column) >= _MANY_ROWS or bool((column[1:] > column[:-1]).all())
    never_repeats = could_tell and len(np.unique(column[~np.isnan(column)])) == len(column)
    return "id" if mostly_counts_up or never_repeats or is_padded else None


def are_codes(cells: Sequence[Cell], column: Floats) -> bool:
    """For whole numbers with leading zeros: between store 02 and store 10 there may be no store 04.

    Hours and padded measurements leave few such holes, or seldom repeat.
    """
    known = ~np.isnan(column)
    codes = np.unique(column[known])
    if len(codes) > min(MOST_LABELS, known.sum() / _ROWS_FOR_A_CODE) or 2 * len(codes) > np.ptp(codes):
        return False
    spellings = {str(cell).strip() for cell in compress(cells, known.tolist())}
    return len(set(map(len, spellings))) == 1 and "".join(spellings).isdigit() and not far_codes(codes)


def why_text_passes(name: str, counts: Counter[str], rows: int) -> str | None:
    """None for a category. `counts` holds the column's labels."""
    if counts.keys() <= {"true", "false"}:
        return None
    words = _words(name)
    if _names_an_id(words):
        return "id"
    sample = list(counts)[:MOST_LABELS]
    if 2 * sum(_DATE.fullmatch(label) is not None for label in sample) > len(sample):
        return "date"
    if _TEXT_WORDS.intersection(words[-1:]) or 2 * sum(map(_is_prose, sample)) > len(sample):
        return "free text"
    if 2 * list(counts.values()).count(1) > counts.total():
        return "labels seldom repeat"
    if len(counts) > MOST_LABELS:
        return f"over {MOST_LABELS} labels"
    if len(counts) == 1 and 2 * counts.total() < rows:
        return "a mark on a few rows"
    return None


def have_lookalikes(labels: Collection[str]) -> bool:
    """They stay apart, since `Aa` and `AA` are different genotypes, but the caller should know."""
    return len({unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels}) < len(
        labels
    )


def is_id_name(name: str) -> bool:
    return _names_an_id(_words(name))


def find_decimals(numbers: Floats, most: int = MOST_DECIMALS) -> Indices:
    """The fewest decimals that write each column exactly; -1 where `most` are too few, or it is empty."""
    decimals = np.full(numbers.shape[1], -1)
    pending = np.flatnonzero(~np.isnan(numbers).all(axis=0))
    sample = numbers[:: len(numbers) // _SAMPLE_ROWS + 1]
    for count in range(most + 1):
        likely = pending[_are_exact(sample[:, pending], count)]
        decimals[likely[_are_exact(numbers[:, likely], count)]] = count
        pending = pending[decimals[pending] < 0]
    return decimals


def rows_have_own_units(numbers: Floats) -> bool:
    """Whether sizes differ by orders of magnitude between rows, and hardly within a row."""
    if numbers.shape[1] < 4:
        return False
    sample = np.abs(numbers[:: len(numbers) // (10 * _SAMPLE_ROWS) + 1])
    sample = sample[(sample > 0).sum(axis=1) >= 3]
    if len(sample) < 3:
        return False
    sizes = np.log10(np.where(sample > 0, sample, np.nan))
    between = np.nanmean(sizes, axis=1).std()
    return bool(between > 1.5 and between > 4 * np.median(np.nanstd(sizes, axis=1)))


def _are_exact(numbers: Floats, decimals: int) -> Indices:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.flatnonzero(((np.round(numbers, decimals) == numbers) | np.isnan(numbers)).all(axis=0))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:200])]


def _names_an_id(words: list[str]) -> bool:
    # "Phone calls" is a count, and "ID of the sample" an id.
    return bool(words) and (words[-1] in _ID_WORDS or words[0] == "id" or words[-2:] in _POSTAL_CODES)


def _is_prose(label: str) -> bool:
    words = label.count(" ") + 1
    return words >= 8 or (words >= 3 and label[-1] in ".!?")
