"""One trial's recorded exchanges, and how a request finds its own among them."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from taximeter.redaction import redact
from taximeter.wire.shapes import Price

_MASK = "\0"
_MOST_DIFFERENCES = 4
_ABSENT = object()
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


@dataclass(slots=True)
class Answer:
    """A response that does not come from the provider."""

    status: int
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class Recorded:
    request: dict[str, Any]
    """Method, path, body, and the headers that change the answer."""
    answer: Answer
    price: Price | None = None


@dataclass
class TrialRecording:
    """Requests are found by content, not by order, so parallel subagents may arrive in any order."""

    recorded: Sequence[Recorded] = ()
    ignore: Sequence[re.Pattern[str]] = ()
    offline: bool = False
    """A request that is not in the recording is refused rather than sent."""
    absence: str = "nothing is recorded for this trial"
    played: list[Recorded] = field(default_factory=list)
    """What this trial took from the recording or added to it."""
    _unplayed: list[tuple[str, Recorded]] = field(init=False)

    def __post_init__(self) -> None:
        self._unplayed = [(request_key(entry.request, self.ignore), entry) for entry in self.recorded]

    @property
    def unplayed(self) -> list[Recorded]:
        return [entry for _, entry in self._unplayed]

    def add(self, *entries: Recorded) -> None:
        self.played.extend(entries)

    def take(self, key: str) -> Recorded | None:
        with _lock:
            for index, (candidate, entry) in enumerate(self._unplayed):
                if candidate == key:
                    del self._unplayed[index]
                    self.played.append(entry)
                    return entry
        return None

    def explain_miss(self, request: dict[str, Any]) -> str:
        if not self.recorded:
            return f"replay miss: {self.absence}; record it with --record"
        now = _masked(request, self.ignore)
        compared = [
            list(_differences(_masked(entry.request, self.ignore), now, "")) for entry in self.unplayed or self.recorded
        ]
        nearest = min(compared, key=len)
        if not nearest:
            return "replay miss: this request was made more often than it was recorded"
        lines = ["replay miss: the request differs from the nearest recorded one"]
        for path, old, new in nearest[:_MOST_DIFFERENCES]:
            was, is_now = _around_the_change(old, new)
            lines += [
                f"at {path.removeprefix('.').removeprefix('body.')}",
                f"  recorded: {was}",
                f"  now:      {is_now}",
            ]
        if len(nearest) > _MOST_DIFFERENCES:
            lines.append(f"and in {len(nearest) - _MOST_DIFFERENCES} more places")
        return "\n".join([*lines, "record again with --record, or name what may vary under replay_ignore"])


# One for all recordings, so that a recording can be pickled.
_lock = threading.Lock()


def request_key(request: dict[str, Any], ignore: Sequence[re.Pattern[str]] = ()) -> str:
    """`request` must already be redacted, so that the key is the same whichever API key was in use."""
    return hashlib.sha256(_canonical(_masked(request, ignore)).encode()).hexdigest()[:32]


def _masked(value: Any, ignore: Sequence[re.Pattern[str]]) -> Any:
    if not ignore:
        return value
    if isinstance(value, dict):
        return {key: _masked(item, ignore) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, ignore) for item in value]
    if isinstance(value, str):
        for pattern in ignore:
            value = pattern.sub(_MASK, value)
    return value


def _differences(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            pair = [items[index] if index < len(items) else _ABSENT for items in (old, new)]
            yield from _differences(pair[0], pair[1], f"{path}[{index}]")
    elif old != new or type(old) is not type(new):
        yield path, old, new


def _around_the_change(old: Any, new: Any) -> list[str]:
    texts = ["(absent)" if value is _ABSENT else json.dumps(value, ensure_ascii=False) for value in (old, new)]
    texts = [redact(text).replace("\\u0000", "<ignored>") for text in texts]
    same = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = max(0, same - 30)
    return [("..." if start else "") + t[start : start + 120] + ("..." if len(t) > start + 120 else "") for t in texts]
