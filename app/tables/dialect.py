"""A text file's encoding, lines and delimiter."""

import codecs
import io
import math
import re
from collections.abc import Sequence

import charset_normalizer
import clevercsv

from app.core.errors import InvalidInputError, Place, Remedy, UnknownFormatError, invalid_field
from app.tables.numerals import any_number

BOM = "\ufeff"
# The first that decodes the file wins: on a table's few words, ranking by language misreads even UTF-8.
# Text in another code page still comes back as the same bytes.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1"]
_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 40
_SAMPLE_CHARACTERS = 6000
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a]")
_ANNOUNCEMENT = re.compile(r'"?sep=([^"\r\n])"?\s*')
_NUMBERS_APART = re.compile(r"\d +[-\d]")
_DECIMAL_COMMA = re.compile(r"\s*(-?\d+(,\d+)?)?\s*")


def read_lines(content: bytes, encoding: str | None) -> tuple[list[str], str]:
    """The lines with their ends, and the encoding that writes them back to the same bytes."""
    if encoding is None:
        matches = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        decoding = (name for match in matches for name in match.could_be_from_charset)
        encoding = min(decoding, key=_ENCODINGS.index, default="latin_1")
    try:
        encoding = _exact(encoding, content)
        lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline="").readlines()
    except (LookupError, ValueError):
        detail = "The file cannot be decoded in that encoding. Correct `read.encoding`, or leave it out."
        raise invalid_field("read.encoding", detail, "invalid_encoding") from None
    start = "".join(lines[:_SAMPLE_LINES])[:_SAMPLE_CHARACTERS]
    if len(_CONTROLS.findall(start)) > 2 + len(start) // 20:
        raise _not_text()
    return lines, encoding


def find_delimiter(lines: Sequence[str]) -> str:
    sample = [line for line in lines[:_SAMPLE_LINES] if line.strip()]
    if sample and (announced := _ANNOUNCEMENT.fullmatch(sample[0])):
        return announced[1]
    text = "".join(sample)
    candidates = [sign for sign in _DELIMITERS if sign in text]
    if not candidates:
        return " " if _has_numbers_apart(sample) else ","
    if candidates == [","] and "," not in sample[0] and all(map(_DECIMAL_COMMA.fullmatch, sample[1:])):
        raise InvalidInputError(
            "ambiguous_delimiter",
            "The file may be one column with decimal commas, or two columns. Send "
            '`read: {"delimiter": ";"}` for one, or `read: {"delimiter": ","}` for two.',
            [Place("The delimiter is unclear.", field="read.delimiter")],
            [
                Remedy("One column", {"read": {"delimiter": ";"}}),
                Remedy("Two columns", {"read": {"delimiter": ","}}),
            ],
        )
    if _NUMBERS_APART.search(text[-_SAMPLE_CHARACTERS:]) and _has_numbers_apart(sample):
        candidates.append(" ")
    if len(candidates) == 1:
        return candidates[0]
    # CleverCSV's time grows quickly with the text. Long lines are left out, and decided by count.
    size = 0
    short = [line for line in reversed(sample) if (size := size + len(line)) <= _SAMPLE_CHARACTERS]
    if len(short) >= min(len(sample), 4):
        dialect = clevercsv.Detector().detect(
            "".join(reversed(short)).replace("\0", ""), delimiters=candidates
        )
        if dialect is not None and dialect.delimiter in candidates:
            return str(dialect.delimiter)
    return max(reversed(candidates), key=lambda sign: _steadiness(sample, sign))


def _steadiness(lines: Sequence[str], sign: str) -> tuple[int, bool]:
    """How many lines hold the sign equally often; a comma loses a tie, since it may be decimal."""
    counts = [line.count(sign) for line in lines]
    return max((counts.count(count) for count in counts if count), default=0), sign not in ", "


def _has_numbers_apart(lines: Sequence[str]) -> bool:
    split = (line[:200].split() for line in lines)
    apart = sum(
        len(parts) > 1 and any(any_number(part) == any_number(part) for part in parts) for parts in split
    )
    return apart > 0 and 2 * apart >= len(lines) - 1


def _exact(encoding: str, content: bytes) -> str:
    """A codec that neither drops nor adds a byte order mark. ASCII becomes UTF-8, for any label."""
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32"):
        return (
            f"{name}-be" if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else f"{name}-le"
        )
    return "utf-8" if name in ("ascii", "utf-8-sig") else name


def _not_text() -> UnknownFormatError:
    return UnknownFormatError(
        "unknown_format",
        "The file is not delimited text, Excel (.xlsx or .xls), .npy or Parquet. Save it as one of those; "
        "for text in a rare encoding, set `read.encoding`.",
    )
