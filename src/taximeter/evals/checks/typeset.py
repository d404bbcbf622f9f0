"""Turns what a model wrote into what a reader sees."""

import re
import unicodedata
from decimal import Decimal

_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# Ligatures, full-width forms and mathematical letters. All of NFKC would also turn 2² into 22.
_STYLED = re.compile("[\ufb00-\ufb06\uff01-\uff5e\U0001d400-\U0001d7ff]+")
_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2010\u2011\u2012\u2013", "''\"\"-----")

_MARKUP = [
    (re.compile(r"</?(?:b|i|u|em|strong|code|mark)>"), ""),
    (re.compile(r"(?<![\w$\\])\$\$?((?:\\.|[^\s$\\])(?:\\.|[^$\n\\]){0,200}?)(?<!\s)\$\$?(?![\w$])"), r"\1"),
    (re.compile(r"\\[()\[\]]|\\!"), ""),
    (re.compile(r"\{,\}"), ","),
    (re.compile(r"\\,"), "\u2009"),
    (re.compile(r"\\times\b"), "\xd7"),
    (re.compile(r"\\[dt]?frac\{(\d{1,9})\}\{(\d{1,9})\}"), " \\1\u2044\\2"),
    (re.compile(r"\^\{(-?\d+)\}"), r"^\1"),
    *[(re.compile(r"\\(?:boxed|text(?:bf|it|rm)?|math(?:bf|it|rm))\{([^{}]{0,500})\}"), r"\1")] * 2,
    # Between digits, stars are arithmetic.
    (re.compile(r"(?<![\d*\\])\*\*(?!\s)(.{1,500}?)(?<!\s)\*\*"), r"\1"),
    (re.compile(r"(?<![\w*\\])(\*|__?)(?![\s*_])((?:(?!\s\1).){1,500}?)(?<!\s)\1(?![\w*])"), r"\2"),
    (re.compile(r"(?<!`)`([^`\n]{1,500})`(?!`)"), r"\1"),
    (re.compile(r"\\([$%&#_*.!-])"), r"\1"),
]
_HAS_MARKUP = re.compile(r"[<$\\*_`{]")

_VULGAR = re.compile("[\xbc-\xbe\u2150-\u215e]|[⁰¹²³⁴-⁹]{1,9}\u2044[₀-₉]{1,9}")
_FRACTION = re.compile(
    r"(?<![\d.,/\u2044])(?:(\d{1,15}) {0,2})??(?<!\d)(\d{1,9})\u2044([1-9]\d{0,8})(?!\d)"
    r"|(?<![\d.,/])(\d{1,15}) ([1-7])/([2348])(?![\d/])"
)
_POWER_OF_TEN = re.compile(r"(?<![\d.,])(?:(\d{1,15}(?:\.\d{1,15})?) ?[\xd7x*·] ?)?10(\^-?\d{1,3}|⁻?[⁰¹²³⁴-⁹]{1,3})")
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:['\xa0\u2009\u202f]\d{3})+(?!\d)")
_MAY_BE_TYPESET = re.compile(r"['^/\x80-\U0010ffff]")


def visible(text: str) -> str:
    """Without the characters that take no space, and with one spelling for letters and marks that look alike."""
    text = _INVISIBLE.sub("", text)
    if text.isascii():
        return text
    text = _STYLED.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", text).translate(_PUNCTUATION)


def without_markup(text: str) -> str:
    """Without Markdown's emphasis and code spans, and the LaTeX and HTML that are put around answers."""
    if _HAS_MARKUP.search(text):
        for markup, replacement in _MARKUP:
            text = markup.sub(replacement, text)
    return text


def with_slashes(text: str) -> str:
    """2½ as 2 1/2."""
    return _spelt_out(text).replace("\u2044", "/")


def with_plain_numbers(text: str) -> str:
    """2½ as 2.5, a power of ten in e-notation, and digits that thin spaces group as one run."""
    if not _MAY_BE_TYPESET.search(text):
        return text
    text = _GROUPED.sub(lambda found: re.sub(r"\D", "", found[0]), text)
    text = _POWER_OF_TEN.sub(_e_notation, text)
    return _FRACTION.sub(_decimal, _spelt_out(text))


def _spelt_out(text: str) -> str:
    def spelt(found: re.Match[str]) -> str:
        after_digit = text[found.start() - 1 : found.start()].isdigit()
        return " " * after_digit + unicodedata.normalize("NFKC", found[0])

    return _VULGAR.sub(spelt, text)


def _decimal(found: re.Match[str]) -> str:
    whole, above, below = found.group(1, 2, 3) if found[2] else found.group(4, 5, 6)
    if whole and int(above) >= int(below):
        return found[0]
    return f"{int(whole or 0) + Decimal(above) / Decimal(below):f}"


def _e_notation(found: re.Match[str]) -> str:
    exponent = unicodedata.normalize("NFKC", found[2]).translate(_PUNCTUATION).removeprefix("^")
    return f"{found[1] or 1}e{exponent}"
