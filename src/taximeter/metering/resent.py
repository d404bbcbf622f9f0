"""Parses only the part of a request that was not sent before. Whatever is in doubt is parsed in full."""

import json
import re
from dataclasses import dataclass
from typing import Any

from taximeter.metering.matching import history_field
from taximeter.redaction import holds_secret, secrets_known

_MOST_CONVERSATIONS = 4
_MOST_FRAMES = 8
# A cache breakpoint that moves on changes the last few items of a history.
_MOST_CHANGED_ITEMS = 8
_FIELD = re.compile(r'[ \t\r\n]*([{,])[ \t\r\n]*"(\w+)"[ \t\r\n]*:[ \t\r\n]*')
_END = re.compile(r"[ \t\r\n]*}[ \t\r\n]*")
_ITEM = re.compile(r"[ \t\r\n]*([\[,])[ \t\r\n]*")
_LIST_END = re.compile(r"[ \t\r\n]*]")
_decode_at = json.JSONDecoder().raw_decode


@dataclass(slots=True, eq=False)
class _Frame:
    """All of a body but its history: the model, the tools and the settings, which an agent sends in every trial."""

    head: bytes
    tail: bytes
    value: dict[str, Any]
    field: str
    """The name of the history."""
    searched_for: int | None = None
    """How many secrets were known when it was found to hold none."""


@dataclass(slots=True, eq=False)
class Body:
    """A request's body, as bytes and parsed."""

    content: bytes
    value: Any
    """Parsed JSON, or None. Parts of it are shared with other bodies, so it is never changed in place."""
    frame: _Frame | None = None
    ends: tuple[int, ...] = ()
    """The offsets at which the last few items of its history end."""
    added: bytes = b""
    """The part of its history that no earlier body had."""
    searched_for: int | None = None
    """How many secrets were known when all but `added` was found to hold none."""


_frames: list[_Frame] = []


class RecentBodies:
    """The latest body of each of a trial's last few conversations, for as long as the trial lasts."""

    def __init__(self) -> None:
        self._recent: list[Body] = []

    def parse(self, content: bytes) -> Body:
        try:
            return self._continued(content) or _in_known_frame(content) or _whole(content)
        except (ValueError, RecursionError):
            return Body(content, _parsed(content))

    def search(self, body: Body) -> bool:
        """Whether the body holds a secret. Its old part is searched again if any secret has been learned since."""
        known = secrets_known()
        unsearched = body.added if body.searched_for == known else body.content
        found = holds_secret(unsearched.decode(errors="replace"))
        body.searched_for = None if found else known
        if frame := body.frame:
            frame.searched_for = frame.searched_for if found else known
            self._recent = [body, *self._recent[: _MOST_CONVERSATIONS - 1]]
        return found

    def _continued(self, content: bytes) -> Body | None:
        for earlier in self._recent:
            frame, ends, old = earlier.frame, earlier.ends, memoryview(earlier.content)
            if not (frame and content.startswith(old[: ends[0]]) and content.endswith(frame.tail)):
                continue
            items = earlier.value[frame.field].copy()
            while not content.startswith(old[: ends[-1]]):
                ends = ends[:-1]
                items.pop()
            self._recent = [each for each in self._recent if each is not earlier]
            return _framed(content, frame, items, ends, earlier.searched_for)
        return None


def _in_known_frame(content: bytes) -> Body | None:
    for frame in _frames:
        if content.startswith(frame.head) and content.endswith(frame.tail):
            return _framed(content, frame, [], (), frame.searched_for)
    return None


def _whole(content: bytes) -> Body:
    text, at = content.decode(), 0
    value: dict[str, Any] = {}
    spans = {}
    while (found := _FIELD.match(text, at)) and found[1] == ("," if at else "{"):
        value[found[2]], at = _decode_at(text, found.end())
        spans[found[2]] = found.end(), at
    if not (at and _END.fullmatch(text, at)):
        raise ValueError("not an object with plain names")
    if (field := history_field(value)) is None:
        return Body(content, value)
    start, end = spans[field]
    frame = _Frame(text[:start].encode(), text[end:].encode(), {**value, field: None}, field)
    _frames[:] = [frame, *_frames[: _MOST_FRAMES - 1]]
    return Body(content, value, frame, (len(content) - len(frame.tail) - 1,))


def _framed(content: bytes, frame: _Frame, items: list[Any], ends: tuple[int, ...], searched_for: int | None) -> Body:
    """The body whose history begins with these `items`. Raises ValueError unless the rest is the rest of a list."""
    offset = ends[-1] if ends else len(frame.head)
    added = content[offset : len(content) - len(frame.tail)]
    text, at = added.decode(), 0
    while (found := _ITEM.match(text, at)) and found[1] == ("," if items else "["):
        item, end = _decode_at(text, found.end())
        offset += len(text[at:end].encode())
        items.append(item)
        ends, at = (*ends[-_MOST_CHANGED_ITEMS:], offset), end
    if not (items and isinstance(items[0], dict) and _LIST_END.fullmatch(text, at)):
        raise ValueError("not a history")
    return Body(content, {**frame.value, frame.field: items}, frame, ends, added, searched_for)


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
