"""Finds words and numbers in what a model wrote."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal

from taximeter.evals.checks.typeset import visible, with_plain_numbers, with_slashes, without_markup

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
_ABOUT_THE_SPELLING = re.compile(r"\d[ /'^]\d|[*_`\\<{]")


def folded(text: str) -> str:
    """Without the differences that a reader ignores: case, spacing, invisible characters and typography."""
    return " ".join(visible(text.casefold()).lower().split())


def as_read(text: str) -> str:
    """Folded, without markup, and with each number in plain digits."""
    return folded(with_plain_numbers(without_markup(visible(text))))


def contains(text: str, part: str) -> bool:
    """Whether `part` is in the text as it is written, or as a reader sees it once it is typeset."""
    written = folded(with_slashes(part))
    if not written:
        return part in text  # it asks for an invisible character itself
    has_markup = without_markup(part) != part
    if not has_markup and (read := as_read(part)) and _occurs(as_read(text), read):
        return True
    # As it is written, the 2 of 2 1/2 or of \frac{1}{2} would pass for a number of its own.
    is_number = written[0].isdigit() or written[-1].isdigit()
    as_written = has_markup or not is_number or _ABOUT_THE_SPELLING.search(written) is not None
    return as_written and _occurs(folded(with_slashes(text)), written)


def _occurs(text: str, part: str) -> bool:
    """Part of a number does not count: "42" is in "42!" and "42.00", but not in "142", "42.5" or "-42"."""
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
    for found in _NUMBER.finditer(as_read(text)):
        if found["dotted"]:
            continue
        if found["comma"]:
            digits = found["comma"].replace(".", "").replace(",", ".")
        else:
            digits = found["plain"] or found["grouped"].replace(",", "")
        yield Decimal(f"-{digits}" if found[0].startswith("-") else digits)
