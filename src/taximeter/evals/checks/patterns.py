"""Searches with a user's regular expression under a time limit.

`re` cannot be stopped and holds the interpreter's lock, so one pattern that backtracks would freeze a whole run.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from taximeter.errors import NoVerdictError

if TYPE_CHECKING:
    import regex

LONGEST_SECONDS = 2.0

_FLAGS = ("ASCII", "DOTALL", "IGNORECASE", "MULTILINE", "VERBOSE")
# To `re`, "{e}" and "[[:" are plain text. To `regex` they start a fuzzy match and a POSIX class.
_EXTENSION = re.compile(r"\\N\{[^}]*\}|\\.|\{\d*,?\d*\}|(\{|(?<=\[)\[(?=:))", re.DOTALL)


def search(pattern: re.Pattern[str], text: str) -> tuple[int, int] | None:
    """Where the pattern is first found. Other threads run meanwhile."""
    try:
        found = _compiled(pattern).search(text, concurrent=True, timeout=LONGEST_SECONDS)
    except (TimeoutError, MemoryError):
        raise NoVerdictError(
            f"the pattern /{pattern.pattern}/ hung on a text of {len(text):,} characters and was stopped after "
            f"{LONGEST_SECONDS:g} s; a repeat inside a repeat, as in (a+)+, can take for ever"
        ) from None
    return found.span() if found else None


@lru_cache(maxsize=512)
def _compiled(pattern: re.Pattern[str]) -> "regex.Pattern[str]":
    import regex

    source = _EXTENSION.sub(lambda found: f"\\{found[1]}" if found[1] else found[0], pattern.pattern)
    flags = sum(getattr(regex, name) for name in _FLAGS if pattern.flags & getattr(re, name))
    return regex.compile(source, flags | regex.VERSION0)
