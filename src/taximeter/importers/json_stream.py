"""Reads the objects of a JSON or JSON Lines export without holding the file in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn, TextIO

from taximeter.errors import UsageError
from taximeter.textfiles import MEGABYTE
from taximeter.wire.lenient_json import Json

LARGEST_VALUE = 128 * MEGABYTE

_CONTAINERS = frozenset(
    (
        *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
        *("resourceLogs", "resource_logs", "scopeLogs", "scope_logs", "logRecords", "log_records"),
        *("spans", "data", "result", "trace", "traces", "observations"),
    )
)
_SPACE = re.compile(r"[\s\ufeff\x1a\0]*")
_decode = json.JSONDecoder(strict=False).raw_decode


class JsonStream:
    """Gives each object of one file that stands at the top or under a key in which exports keep their spans.

    What fits in the buffer is decoded whole. Anything larger is taken apart at those keys.
    """

    def __init__(self, file: TextIO, name: str, window: int = MEGABYTE) -> None:
        self._file, self._name, self._window = file, name, window
        self._text, self._at, self._lines_before = "", 0, 0
        self._began = 0

    @property
    def place(self) -> str:
        """The file, and the line on which the value that holds the latest object begins."""
        return self._place(self._began)

    def __iter__(self) -> Iterator[Json]:
        try:
            while self._peek():
                yield from self._walk()
        except RecursionError:
            self._refuse("the JSON is nested too deep")

    def _walk(self) -> Iterator[Json]:
        opening = self._peek()
        self._began = self._at
        if opening == "[":
            for _ in self._members("]"):
                yield from self._walk()
        elif opening != "{":
            self._value()
        elif (whole := self._buffered_object()) is not None:
            yield from _objects(whole)
        else:
            yield from self._walk_object()

    def _walk_object(self) -> Iterator[Json]:
        rest: Json = {}
        for _ in self._members("}"):
            if self._peek() != '"':
                self._refuse("not valid JSON: a name in double quotes was expected")
            key = self._value()
            self._expect(":")
            if key in _CONTAINERS and self._peek() in ("[", "{"):
                yield from self._walk()
                rest[key] = []
            else:
                rest[key] = self._value()
        yield rest

    def _members(self, closing: str) -> Iterator[None]:
        self._at += 1
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _buffered_object(self) -> Any:
        try:
            value, self._at = _decode(self._text, self._at)
        except ValueError:
            return None
        return value

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # Only a fault at the end of the buffer, or an open string, can be mended by reading on.
                may_be_cut = error.pos > len(self._text) - 12 or error.msg.startswith("Unterminated")
                if not (may_be_cut and self._read()):
                    self._at = error.pos
                    self._refuse(f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting').lower()}")
            except ValueError:
                self._refuse("a number in the JSON has too many digits")
            else:
                if end < len(self._text) - 2 or not self._read():  # a number may go on
                    self._at = end
                    return value

    def _expect(self, character: str) -> None:
        if (found := self._peek()) != character:
            self._refuse(f"not valid JSON: {character} was expected" if found else "the file is cut short")
        self._at += 1

    def _peek(self) -> str:
        while True:
            self._at = match.end() if (match := _SPACE.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._read():
                return self._text[self._at : self._at + 1]

    def _read(self) -> bool:
        pending = len(self._text) - self._at
        if pending > LARGEST_VALUE:
            self._refuse(f"one value is larger than the limit of {LARGEST_VALUE // MEGABYTE} MB")
        if not (more := self._file.read(max(self._window, pending))):
            return False
        self._lines_before += self._text.count("\n", 0, self._at)
        self._text, self._at, self._began = self._text[self._at :] + more, 0, 0
        return True

    def _place(self, offset: int) -> str:
        line = self._lines_before + self._text.count("\n", 0, offset) + 1
        return f"{self._name}:{line}"

    def _refuse(self, cause: str) -> NoReturn:
        raise UsageError(f"{self._place(self._at)}: {cause}") from None


def _objects(value: Any) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _CONTAINERS:
                yield from _objects(inner)
        yield value
