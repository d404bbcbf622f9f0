"""One trial's recorded exchanges, and how a request finds its own among them."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from taximeter.metering.matching import ABSENT, MISSING, Patterns, Request, RequestKeys, comparable, differences
from taximeter.records import MAIN, CallRole
from taximeter.redaction import redact
from taximeter.wire.shapes import Price

_MOST_SHOWN = 4
_MOST_NAMED = 60
_INDEX = re.compile(r"\[\d+\]")


@dataclass(slots=True)
class Answer:
    """A response that does not come from the provider."""

    status: int
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class Recorded:
    """One exchange of a cassette."""

    request: Request
    answer: Answer
    price: Price | None = None
    agent: str = MAIN
    role: CallRole = "agent"
    held_a_key: bool = False
    """The answer has no body, because a key in it could not be cut out."""
    lacks_a_part: bool = False
    """A file that holds part of the request is gone, and only that part's digest is known."""


@dataclass
class TrialRecording:
    """The exchanges that one attempt at a trial may replay, and those that it adds.

    Requests are found by content, not by order, so parallel subagents may arrive in any order.
    """

    recorded: Sequence[Recorded] = ()
    ignore: Patterns = ()
    offline: bool = False
    """A request that is not in the recording is refused rather than sent."""
    absence: str = "nothing is recorded for this trial"
    played: list[Recorded] = field(default_factory=list)
    """What this trial took from the recording or added to it."""
    _unplayed: dict[str, list[int]] = field(init=False)
    """Positions in `recorded`, by key."""

    def __post_init__(self) -> None:
        keys, self._unplayed = RequestKeys(self.ignore), {}
        for position, entry in enumerate(self.recorded):
            self._unplayed.setdefault(keys.keyed(entry.request)[0], []).append(position)

    @property
    def unplayed(self) -> list[Recorded]:
        return [self.recorded[n] for n in sorted(n for positions in self._unplayed.values() for n in positions)]

    def add(self, *entries: Recorded) -> None:
        self.played.extend(entries)

    def take(self, key: str, request: Request) -> Recorded | None:
        """The next exchange with this key. One that lacks a part is made whole from `request`."""
        with _lock:
            if not (positions := self._unplayed.get(key)):
                return None
            entry = self.recorded[positions.pop(0)]
            if entry.lacks_a_part:
                entry = replace(entry, request=request, lacks_a_part=False)
            if not entry.held_a_key:
                self.played.append(entry)
            return entry

    def explain_miss(self, request: Request) -> str:
        if not self.recorded:
            return f"replay miss: {self.absence}; record it with --record"
        now = comparable(request, self.ignore)
        candidates = self.unplayed or self.recorded
        nearest = min((list(differences(comparable(e.request, self.ignore), now)) for e in candidates), key=len)
        if not nearest:
            return "replay miss: this request was made more often than it was recorded"
        if any(path.endswith(MISSING) or (isinstance(old, dict) and MISSING in old) for path, old, _ in nearest):
            return "replay miss: a file of this cassette under `shared` is gone; restore it, or record again"
        lines = ["replay miss: the request differs from the nearest recorded one"]
        for path, old, new in nearest[:_MOST_SHOWN]:
            was, is_now = _around_the_change(old, new)
            lines += [f"at {path.removeprefix('body.')}", f"  recorded: {was}", f"  now:      {is_now}"]
        if rest := [path.removeprefix("body.") for path, _, _ in nearest[_MOST_SHOWN:]]:
            lines.append(f"and at {_named(rest)}")
        return "\n".join([*lines, "record again with --record, or name what may vary under replay_ignore"])


# All recordings share one lock, so that a recording can be pickled.
_lock = threading.Lock()


def _named(paths: list[str]) -> str:
    """A field that differs in several items of a list is named once, as in `input[].id (12 places)`."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(_INDEX.sub("[]", path), []).append(path)
    names = [found[0] if len(found) == 1 else f"{name} ({len(found)} places)" for name, found in groups.items()]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _around_the_change(old: Any, new: Any) -> list[str]:
    texts = ["(absent)" if value is ABSENT else json.dumps(value, ensure_ascii=False) for value in (old, new)]
    texts = [redact(text).replace("\\u0000", "<ignored>") for text in texts]
    same = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = max(0, same - 30)
    return [("..." if start else "") + t[start : start + 120] + ("..." if len(t) > start + 120 else "") for t in texts]
