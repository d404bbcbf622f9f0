"""Checks on the words of the reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from taximeter.evals.checks import arguments, patterns
from taximeter.evals.checks.base import Finding, SyncCheck, clipped, quoted, unless
from taximeter.evals.checks.evidence import REDACTION_MARK, Need
from taximeter.evals.checks.searching import contains, numbers_in
from taximeter.evals.checks.typeset import visible, without_markup
from taximeter.records import Trace
from taximeter.wording import listed

# A pattern with an anchor, a negated class or a look-around may be about what the reply does not hold.
_ABOUT_ABSENCE = re.compile(r"\(\?<?[!=]|\^|(?<!\\)\$|\\[AZz]")


def expect_reply_contains(text: str | Sequence[str]) -> SyncCheck:
    """The reply holds this text, or all of these. Case and spacing are ignored, and "42" is not found in "142"."""
    return ReplyContains(arguments.texts(text, "the expected text"))


def expect_reply_lacks(text: str | Sequence[str]) -> SyncCheck:
    """The reply holds none of these texts, looked for as `expect_reply_contains` does."""
    return ReplyLacks(arguments.texts(text, "the forbidden text"))


def expect_reply_matches(pattern: str | re.Pattern[str]) -> SyncCheck:
    """The regular expression is found somewhere in the reply. Case counts unless it starts with `(?i)`."""
    return ReplyMatches(arguments.pattern(pattern, "the pattern"))


def expect_reply_number(value: arguments.Number, tolerance: arguments.Number = 0) -> SyncCheck:
    """Some number in the reply is within `tolerance` of `value`, however it is written: 1234.5, $1,234.50."""
    return ReplyNumber(arguments.number(value, "the expected value"), arguments.amount(tolerance, "the tolerance"))


@dataclass(frozen=True)
class ReplyContains(SyncCheck):
    texts: tuple[str, ...]

    def examine(self, trace: Trace, reply: str) -> Finding:
        missing = [text for text in self.texts if not contains(reply, text)]
        expected = f"the reply to contain {' and '.join(map(quoted, missing or self.texts))}"
        proven = not missing and all(_surely_contains(reply, text) for text in self.texts)
        return Finding(not missing, expected, shown_reply(reply), needs=unless(proven, Need.REPLY))


@dataclass(frozen=True)
class ReplyLacks(SyncCheck):
    texts: tuple[str, ...]

    def examine(self, trace: Trace, reply: str) -> Finding:
        found = [text for text in self.texts if contains(reply, text)]
        expected = f"the reply not to contain {' or '.join(map(quoted, found or self.texts))}"
        proven = any(_surely_contains(reply, text) for text in found)
        return Finding(not found, expected, shown_reply(reply), needs=unless(proven, Need.REPLY))


@dataclass(frozen=True)
class ReplyMatches(SyncCheck):
    pattern: re.Pattern[str]

    @property
    def uses_patterns(self) -> bool:
        return True

    def examine(self, trace: Trace, reply: str) -> Finding:
        text, only_finds = reply, not _ABOUT_ABSENCE.search(self.pattern.pattern)
        span = patterns.search(self.pattern, text)
        if not span and only_finds and (text := without_markup(visible(reply))) != reply:
            span = patterns.search(self.pattern, text)
        marks = (mark.span() for mark in REDACTION_MARK.finditer(text))
        untouched = span and all(end <= span[0] or span[1] <= start for start, end in marks)
        proven = untouched and not re.search(r"\(\?<?[!=]", self.pattern.pattern)
        expected = f"the reply to match /{self.pattern.pattern}/"
        return Finding(span is not None, expected, shown_reply(reply), needs=unless(proven, Need.REPLY))


@dataclass(frozen=True)
class ReplyNumber(SyncCheck):
    value: Decimal
    tolerance: Decimal

    def examine(self, trace: Trace, reply: str) -> Finding:
        numbers = list(dict.fromkeys(numbers_in(reply)))
        holds = any(n == self.value or abs(n - self.value) <= self.tolerance for n in numbers if n.adjusted() < 1000)
        number = f"a number within {self.tolerance:f} of" if self.tolerance else "the number"
        saw = listed([clipped(str(n)) for n in numbers]) or "no number"
        return Finding(
            holds,
            f"{number} {self.value:f} in the reply",
            f"{saw} in {shown_reply(reply)}",
            needs=unless(holds, Need.REPLY),
        )


def _surely_contains(reply: str, text: str) -> bool:
    """The mark that stands for a key is not what was said."""
    return not REDACTION_MARK.search(reply) or contains(REDACTION_MARK.sub("\ufffd", reply), text)


def shown_reply(reply: str) -> str:
    return quoted(reply) if reply.strip() else "an empty reply"
