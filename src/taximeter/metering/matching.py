"""How a request is known again: its key, and how two requests differ."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from taximeter.shortcuts import IdentityCache, compact_json
from taximeter.wire.edits import for_matching
from taximeter.wire.requests import is_from_model

Request = dict[str, Any]
"""Method, path, body and the headers that change the answer, with keys redacted."""
Patterns = Sequence[re.Pattern[str]]

IGNORED = "\0"
ABSENT = object()
MISSING = "$missing"
"""The only key of what stands in for a part of a recording whose file is gone. Its value is that part's digest."""

_KEY_VERSION = "2:"
_HISTORY_FIELDS = ("messages", "contents", "input")
_MOST_CONVERSATIONS = 16
# Frameworks put a subagent's new session id in its result. The patterns are for JSON text, quoted once or more.
_SESSION_IDS = {
    "subAgent": re.compile(r'(subAgent(?:Thread|Resource)Id\\*": ?\\*")[\w.:-]+'),
    "agentId: ": re.compile(r"(agentId: )[0-9a-f]{7,}(?= \()"),
    "duration_ms: ": re.compile(r"(\\nduration_ms: )\d+(?=</usage>)"),
}

canonical = compact_json(sort_keys=True)
# Every trial sends the same method and path, and the same model, limits, system prompt and tools.
_head_digests, _field_digests = IdentityCache[str](), IdentityCache[str]()


@dataclass(slots=True, eq=False)
class _Keyed:
    """The latest request of one conversation, with the digests of its history."""

    path: str
    body: dict[str, Any]
    history: list[Any]
    history_digests: list[str]


class RequestKeys:
    """Gives the keys of one trial's requests, for as long as the trial lasts.

    Two requests have one key if they differ only in text that `ignore` matches, in what identifies a client or a
    session, or in the order of parallel tool results. A history that was sent before is compared, not hashed again.
    """

    def __init__(self, ignore: Patterns = ()) -> None:
        self._ignore = ignore
        self._recent: list[_Keyed] = []
        self._lock = threading.Lock()

    def keyed(self, request: Request) -> tuple[str, Request]:
        """The key, and an equal request that shares its repeated parts with earlier ones, and so takes less memory."""
        head = request.copy()
        if not isinstance(body := head.pop("body", None), dict):
            return _key([self._digest(head), self._digest(body)]), request
        with self._lock:
            keyed, fields = self._keyed(request["path"], body)
        of_head = _head_digests.get((*head.values(), *self._ignore), lambda: self._digest(head))
        return _key([of_head, *fields, *keyed.history_digests]), {**request, "body": keyed.body}

    def _keyed(self, path: str, body: dict[str, Any]) -> tuple[_Keyed, list[str]]:
        field = history_field(body)
        history = body[field] if field else []
        earlier, same = self._nearest(path, history)
        digests: list[str] = []
        if earlier:
            history = earlier.history[:same] + history[same:]
            body = {name: old if (old := earlier.body.get(name, ABSENT)) == new else new for name, new in body.items()}
            # Results are put in order turn by turn, so what is read again must begin with a turn of the model's.
            while same and not (same < len(history) and is_from_model(history[same])):
                same -= 1
            digests = earlier.history_digests[:same]
            if same >= len(earlier.history) - 1:
                self._recent.remove(earlier)
        comparable = for_matching(path, {**body, field: history[same:]} if field else body)
        digests += map(self._digest, comparable[field] if field else ())
        keyed = _Keyed(path, {**body, field: history} if field else body, history, digests)
        self._recent = [keyed, *self._recent[: _MOST_CONVERSATIONS - 1]]
        return keyed, [self._field(name, comparable[name]) for name in sorted(comparable) if name != field]

    def _nearest(self, path: str, history: list[Any]) -> tuple[_Keyed | None, int]:
        nearest, most = None, 0
        for each in self._recent:
            if each.path == path and ((same := common_start(each.history, history)) > most or nearest is None):
                nearest, most = each, same
        return nearest, most

    def _field(self, name: str, value: Any) -> str:
        return f"{name}={_field_digests.get((value, *self._ignore), lambda: self._digest(value))}"

    def _digest(self, value: Any) -> str:
        if isinstance(value, dict) and len(value) == 1 and MISSING in value:
            return str(value[MISSING])
        return digest_of(_without_session_ids(canonical(_masked(value, self._ignore) if self._ignore else value)))


def digest_of(canonical_text: str) -> str:
    return hashlib.sha256(canonical_text.encode()).hexdigest()[:16]


def is_format_1_key(key: str) -> bool:
    return not key.startswith(_KEY_VERSION)


def format_1_key(request: Request, ignore: Patterns) -> str:
    """The key under which a store of format 1 saved a response."""
    return hashlib.sha256(canonical(_masked(request, ignore)).encode()).hexdigest()[:32]


def history_field(body: Any) -> str | None:
    """The field of a request's body that lists its messages."""
    for name in _HISTORY_FIELDS if isinstance(body, dict) else ():
        if isinstance(items := body.get(name), list) and items and isinstance(items[0], dict):
            return name
    return None


def common_start(old: list[Any], new: list[Any]) -> int:
    """How many items the two lists begin with in common."""
    if new[: len(old)] == old:
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one is not other and one != other), len(new))


def comparable(request: Request, ignore: Patterns) -> Any:
    """The request as its key sees it."""
    request = {**request, "body": for_matching(request["path"], request.get("body"))}
    return json.loads(_without_session_ids(json.dumps(_masked(request, ignore))))


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each place where two JSON values differ, with what each has there, which may be `ABSENT`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            pair = [items[index] if index < len(items) else ABSENT for items in (old, new)]
            yield from differences(pair[0], pair[1], f"{path}[{index}]")
    elif old != new or type(old) is not type(new):
        yield path, old, new


def _key(digests: list[str]) -> str:
    return _KEY_VERSION + hashlib.sha256(" ".join(digests).encode(errors="replace")).hexdigest()[:32]


def _without_session_ids(text: str) -> str:
    for word in filter(text.__contains__, _SESSION_IDS):
        text = _SESSION_IDS[word].sub(r"\1", text)
    return text


def _masked(value: Any, ignore: Patterns) -> Any:
    if not ignore:
        return value
    if isinstance(value, dict):
        return {key: _masked(item, ignore) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, ignore) for item in value]
    if isinstance(value, str):
        for pattern in ignore:
            value = pattern.sub(IGNORED, value)
    return value
