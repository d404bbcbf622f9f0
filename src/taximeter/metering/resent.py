"""Reads only what a request adds to one that was sent before. Whatever is not exactly that is read in full."""

import json
import re
from dataclasses import dataclass
from typing import Any

from taximeter.metering.matching import history_field
from taximeter.redaction import holds_secret, secrets_known

_MOST_CONVERSATIONS = 4
# A shorter body is parsed again in less time than it takes to find the end of its history.
_SHORTEST_KEPT = 4096
_FIELD = re.compile(r'[ \t\r\n]*([{,])[ \t\r\n]*"(\w+)"[ \t\r\n]*:[ \t\r\n]*')
_END = re.compile(r"[ \t\r\n]*}[ \t\r\n]*")
_decode_at = json.JSONDecoder().raw_decode


@dataclass(frozen=True, slots=True)
class Body:
    """A request's body, as bytes and parsed."""

    content: bytes
    value: Any
    """Parsed JSON, or None. Parts of it are shared with other bodies, so it is never changed in place."""
    history_end: int = 0
    """The offset of the bracket that closes its history, or 0 if it has none."""
    added: bytes = b""
    """What it adds to an earlier body, if that is the only difference."""
    searched_for: int | None = None
    """How many secrets were known when the earlier body was found to hold none."""


class RecentBodies:
    """The latest body of each of a trial's last few conversations, for as long as the trial lasts."""

    def __init__(self) -> None:
        self._recent: list[tuple[Body, int | None]] = []

    def parse(self, content: bytes) -> Body:
        for earlier, searched_for in self._recent:
            if body := _continued(earlier, content, searched_for):
                return body
        return _whole(content)

    def search(self, body: Body) -> bool:
        """Whether the body holds a secret. Its old part is searched again if any secret has been learned since."""
        known = secrets_known()
        unsearched = body.added if body.searched_for == known else body.content
        found = holds_secret(unsearched.decode(errors="replace"))
        if body.history_end:
            start = body.history_end - len(body.added)
            others = [each for each in self._recent if each[0].history_end != start]
            self._recent = [(body, None if found else known), *others[: _MOST_CONVERSATIONS - 1]]
        return found


def _continued(earlier: Body, content: bytes, searched_for: int | None) -> Body | None:
    """The body, if its bytes are the earlier one's with further items at the end of the history."""
    old, start = memoryview(earlier.content), earlier.history_end
    end = start + len(content) - len(old)
    is_longer = end > start and content.startswith(b",", start)
    if not (is_longer and content.startswith(old[:start]) and content.endswith(old[start:])):
        return None
    added, field = content[start:end], history_field(earlier.value)
    if not (items := _parsed(b"[" + added[1:] + b"]")):
        return None
    return Body(content, {**earlier.value, field: earlier.value[field] + items}, end, added, searched_for)


def _whole(content: bytes) -> Body:
    if len(content) < _SHORTEST_KEPT:
        return Body(content, _parsed(content))
    try:
        text = content.decode()
        value, ends = _fields(text)
    except (ValueError, RecursionError):
        return Body(content, _parsed(content))
    field = history_field(value)
    return Body(content, value, len(text[: ends[field] - 1].encode()) if field else 0)


def _fields(text: str) -> tuple[dict[str, Any], dict[str, int]]:
    """A JSON object whose fields have plain names, and the offset at which each field ends."""
    value: dict[str, Any] = {}
    ends, at = {}, 0
    while (found := _FIELD.match(text, at)) and found[1] == ("," if at else "{"):
        value[found[2]], at = _decode_at(text, found.end())
        ends[found[2]] = at
    if not (at and _END.fullmatch(text, at)):
        raise ValueError("not an object with plain names")
    return value, ends


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
