"""Writes the requests of one case so that nothing in them is repeated, and reads them back.

What is referred to has a name or a position, and never a digest. So a changed prompt changes only the line that
names its file.
"""

import re
from collections.abc import Callable
from typing import Any

from taximeter.metering.matching import MISSING, Request, canonical, digest_of, history_field

Json = dict[str, Any]
Place = tuple[int, int]
"""The number of a trial, and of a call in it."""

_SHARED_FIELDS = {
    **dict.fromkeys(("system", "instructions", "systemInstruction", "system_instruction"), "system"),
    **dict.fromkeys(("tools", "toolConfig", "functions"), "tools"),
}
_SYSTEM_ROLES = ("system", "developer")
_REPEAT = re.compile(r"messages? (\d+)(?:-(\d+))? of trial (\d+), call (\d+)")


class RequestWriter:
    """Takes a case's requests in order, for one writing of its file."""

    def __init__(self) -> None:
        self.shared: dict[str, str] = {}
        """The name of a shared file, by what the case calls it."""
        self.files: dict[str, Any] = {}
        """What each of those files holds."""
        self.setups: dict[str, Json] = {}
        self._aliases: dict[str, str] = {}
        self._setup_names: dict[str, str] = {}
        self._digests: dict[int, str] = {}
        self._histories: dict[Place, list[str]] = {}
        self._last_seen: dict[str, tuple[Place, int]] = {}

    def encoded(self, request: Request, place: Place) -> Json:
        if not isinstance(body := request.get("body"), dict):
            return {"setup": self._setup_name(request)}
        field = history_field(body)
        shared = {name: self._alias(kind, body[name]) for name, kind in _SHARED_FIELDS.items() if body.get(name)}
        rest = {name: value for name, value in body.items() if name != field and name not in shared}
        setup = self._setup_name({**request, "body": rest, **({"shared": shared} if shared else {})})
        return {"setup": setup, field: self._history(body[field], place)} if field else {"setup": setup}

    def _setup_name(self, setup: Json) -> str:
        name = self._setup_names.setdefault(canonical(setup), str(len(self._setup_names) + 1))
        self.setups.setdefault(name, setup)
        return name

    def _alias(self, kind: str, value: Any) -> str:
        file = f"{kind}-{value[MISSING] if _is_missing(value) else self._digest(value)}.json"
        if file not in self._aliases:
            number = 1 + sum(other.startswith(kind) for other in self._aliases)
            self._aliases[file] = kind if number == 1 else f"{kind} {number}"
            self.shared[self._aliases[file]] = file
        if not _is_missing(value):
            self.files[file] = value
        return self._aliases[file]

    def _history(self, messages: list[Any], place: Place) -> list[Any]:
        """An object is a new message, a text refers to others, and a list wraps an item that is no object."""
        digests, index = [*map(self._digest, messages)], 0
        written: list[Any] = []
        while index < len(messages) and _is_system(messages[index]):
            written.append(self._alias("system", messages[index]))
            index += 1
        self._histories[place] = digests
        while index < len(messages):
            if repeat := self._repeat(digests, index, place):
                written.append(repeat[0])
                index += repeat[1]
            else:
                written.append(messages[index] if isinstance(messages[index], dict) else [messages[index]])
                self._last_seen[digests[index]] = place, index
                index += 1
        self._last_seen.update((digests[n], (place, n)) for n in reversed(range(len(digests))))
        return written

    def _repeat(self, digests: list[str], index: int, here: Place) -> tuple[str, int] | None:
        """A reference to the run of messages from `index` on that was written before, and its length."""
        if (seen := self._last_seen.get(digests[index])) is None:
            return None
        place, start = seen
        earlier = self._histories[place][start : index if place == here else None]
        pairs = enumerate(zip(earlier, digests[index:], strict=False))
        length = next((n for n, (old, new) in pairs if old != new), min(len(earlier), len(digests) - index))
        span = f"message {start + 1}" if length == 1 else f"messages {start + 1}-{start + length}"
        return f"{span} of trial {place[0]}, call {place[1]}", length

    def _digest(self, value: Any) -> str:
        # A resent message is the same object each time, and all of them outlive this writer.
        if (digest := self._digests.get(id(value))) is None:
            digest = self._digests[id(value)] = digest_of(canonical(value))
        return digest


class RequestReader:
    """Takes a case's encoded requests in order. `read_shared` gives a shared file's value, or its stand-in."""

    def __init__(self, document: Json, read_shared: Callable[[str], Any]) -> None:
        self._setups = document["setups"]
        self._shared = {alias: read_shared(file) for alias, file in document["shared"].items()}
        self._histories: dict[Place, list[Any]] = {}

    def decoded(self, data: Json, place: Place) -> Request:
        request = dict(self._setups[data["setup"]])
        if not isinstance(request["path"], str):
            raise TypeError("a path is no text")
        if not isinstance(request.get("body"), dict):
            return request
        shared = {name: self._shared[alias] for name, alias in request.pop("shared", {}).items()}
        history = {field: self._history(items, place) for field, items in data.items() if field != "setup"}
        return {**request, "body": {**request["body"], **shared, **history}}

    def lacks_a_part(self, request: Request) -> bool:
        if not any(map(_is_missing, self._shared.values())) or not isinstance(body := request.get("body"), dict):
            return False
        return any(map(_is_missing, [*body.values(), *body.get(history_field(body), ())]))

    def _history(self, items: list[Any], place: Place) -> list[Any]:
        messages = self._histories[place] = []
        for item in items:
            if not isinstance(item, str):
                messages += item if isinstance(item, list) else [item]
            elif repeat := _REPEAT.fullmatch(item):
                first, last, trial, call = (int(number or repeat[1]) for number in repeat.groups())
                if not 1 <= first <= last <= len(earlier := self._histories[trial, call]):
                    raise IndexError(item)
                messages += earlier[first - 1 : last]
            else:
                messages.append(self._shared[item])
        return messages


def _is_system(message: Any) -> bool:
    return isinstance(message, dict) and (message.get("role") in _SYSTEM_ROLES or _is_missing(message))


def _is_missing(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {MISSING}
