"""Moves the old prompts of a chat or a traced program to a temporary file, so that its memory stays flat."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, overload

from taximeter.metering.overflow_file import OverflowFile
from taximeter.records import Call

# The tree looks this far back for the call that a request continues.
_PROMPTS_IN_MEMORY = 64
_CONVERSATIONS = 4


class PromptOverflow:
    """Holds the prompts of one meter for as long as its trace is in use. A history that is resent is written once."""

    def __init__(self) -> None:
        self._newest: deque[Call] = deque()
        self._offsets: dict[str, int] = {}
        self._written: deque[dict[int, tuple[object, int]]] = deque(maxlen=_CONVERSATIONS)
        """The parts of the last prompts that were written, with their offsets, by `id()`."""
        self._last_read: dict[int, Any] = {}
        self._file = OverflowFile()
        self._lock = threading.Lock()

    def add(self, call: Call) -> str | None:
        """Take a finished call, and give the id of an older one whose prompt may now be forgotten."""
        with self._lock:
            self._newest.append(call)
            if len(self._newest) <= _PROMPTS_IN_MEMORY:
                return None
            oldest = self._newest.popleft()
            try:
                self._offsets[oldest.id] = self._write_prompt(oldest)
            except OSError:
                return None  # With no room on disk, it stays in memory.
            return oldest.id

    def restored(self, call: Call) -> Call:
        with self._lock:
            if (offset := self._offsets.get(call.id)) is None:
                return call
            offsets, known = self._file.read(offset), self._last_read
            self._last_read = {each: known[each] if each in known else self._file.read(each) for each in offsets}
            system, tools, *messages = (self._last_read[each] for each in offsets)
        return replace(call, system=system, offered_tools=tools, messages=tuple(messages))

    def _write_prompt(self, call: Call) -> int:
        parts, written = (call.system, call.offered_tools, *call.messages), {}
        for part in parts:
            known = next((earlier[id(part)] for earlier in self._written if id(part) in earlier), None)
            written[id(part)] = known or (part, self._write(part))
        offset = self._write([written[id(part)][1] for part in parts])
        self._written.appendleft(written)
        return offset

    def _write(self, value: object) -> int:
        return self._file.append(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


class CallsOnDemand(Sequence[Call]):
    """Calls that `complete` makes whole one at a time, as they are asked for."""

    def __init__(self, calls: list[Call], complete: Callable[[Call], Call]) -> None:
        self._calls, self._complete = calls, complete

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> list[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | list[Call]:
        found = self._calls[index]
        return [*map(self._complete, found)] if isinstance(found, list) else self._complete(found)

    def __len__(self) -> int:
        return len(self._calls)
