"""Finds words and numbers in what a model wrote."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2011", "''\"\"--")
_NUMBER = re.compile(
    r"""
    (?:(?<![\w)\]%-])-[$€£]?)?                          # a sign, but not the hyphen of 3-4 or A-4
    (?: (?P<grouped>[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?)
      | (?<!\d,)(?P<comma>\d+(?:\.\d{3})*,\d+)(?!,?\d)  # 42,5 is one number, and 41,42,43 is three
      | (?P<dotted>\d+(?:\.\d+){2,})                    # a version or a date
      | (?P<plain>(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:e[-+]?\d{1,3}\b)?)
    )""",
    re.VERBOSE,
)
_NO_FRACTION = re.compile(r"\.0+")


def folded(text: str) -> str:
    """Without the differences that a reader ignores: case, spacing, curly quotes and how accents are encoded."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.casefold()).translate(_TYPOGRAPHY)
    return " ".join(text.lower().split())


def contains(text: str, part: str) -> bool:
    """Part of a number does not count: "42" is in "42!" and "42.00", but not in "142", "42.5" or "-42"."""
    text, part = folded(text), folded(part)
    start = text.find(part)
    if start < 0 or not (part[0].isdigit() or part[-1].isdigit()):
        return start >= 0
    spans = [found.span() for found in _NUMBER.finditer(text)]
    while start >= 0:
        end = start + len(part)
        cut_at_start = part[0].isdigit() and _end_of_number(spans, start) > start
        rest = text[end : _end_of_number(spans, end)] if part[-1].isdigit() else ""
        if not cut_at_start and (not rest or _NO_FRACTION.fullmatch(rest)):
            return True
        start = text.find(part, start + 1)
    return False


def _end_of_number(spans: list[tuple[int, int]], position: int) -> int:
    """Where the last number that begins before `position` ends."""
    index = bisect_left(spans, (position, 0))
    return spans[index - 1][1] if index else 0


def numbers_in(text: str) -> Iterator[Decimal]:
    for found in _NUMBER.finditer(folded(text)):
        if found["dotted"]:
            continue
        if found["comma"]:
            digits = found["comma"].replace(".", "").replace(",", ".")
        else:
            digits = found["plain"] or found["grouped"].replace(",", "")
        yield Decimal(f"-{digits}" if found[0].startswith("-") else digits)
