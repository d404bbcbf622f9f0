"""Makes text from models and users harmless to print."""

import re

from taximeter.wording import counted

# Everything that moves the cursor, reorders a line or cannot be encoded. Tabs and newlines stay.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# CI runners obey `##[...]` anywhere in a line, and `::...` after any indentation.
_INLINE_COMMAND = re.compile(r"##(?=(?:vso|teamcity)?\[)")
_POSING_LINE = re.compile(
    r"^([^\S\n]*)(?=::|\[(?:eval|trace|cost|audit|baseline|import|[^\]\n]{0,80}:trace)\])", re.MULTILINE
)

GUTTER = "| "


def escape_controls(text: str) -> str:
    """Control characters written out as `\\x1b`, which also makes the text valid in XML and UTF-8."""
    return _UNPRINTABLE.sub(_written_out, text.replace("\r\n", "\n"))


def printable(text: str) -> str:
    """Text that cannot drive a terminal, and no line of which reads as one of ours or as a command to a CI runner."""
    return _POSING_LINE.sub(r"\1\\", _inert(text))


def one_line(text: str, limit: int | None = 200) -> str:
    """Printable text on a single line of at most `limit` characters."""
    line = printable(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else f"{line[: max(limit - 3, 0)]}..."


def labelled(label: str, text: str, indent: str = "") -> list[str]:
    """`label` and the text, whose later lines stand behind a gutter."""
    first, *rest = _inert(text).rstrip("\n").split("\n")
    return [f"{indent}{label} {first}".rstrip(), *(f"{indent}  {GUTTER}{line}".rstrip() for line in rest)]


def clip(text: str, characters: int, lines: int) -> str:
    """The start of a long text, and how much was left out."""
    kept = "\n".join(text[:characters].split("\n")[:lines])
    left_out = len(text.rstrip()) - len(kept)
    return text if left_out <= 0 else f"{kept}... ({counted(left_out, 'more character')})"


def encodable(text: str, encoding: str | None) -> str:
    """What the encoding lacks is written as an escape."""
    if text.isascii():
        return text
    return text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")


def _inert(text: str) -> str:
    return _INLINE_COMMAND.sub(r"##\\", escape_controls(text))


def _written_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
