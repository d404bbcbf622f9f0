"""The four ways in which a response is cut into events. Each takes bytes in any chunks, and never raises."""

import base64
import re
import struct
import zlib
from typing import NamedTuple

from taximeter.wire.lenient_json import as_dict, as_text, parse_body
from taximeter.wire.sse import EventSplitter, read_event

# Gemini ends a stream that fails with a plain JSON error, which is no event.
_BARE_ERROR = re.compile(rb'\s*\{\s*"error"\s*:\s*\{')


class Event(NamedTuple):
    name: str
    data: bytes


DAMAGED = Event("", b"damaged")
"""Stands for bytes that are no event. Its data is not JSON, so a reader counts it as malformed."""


class Framing:
    """Cuts one response into events. A subclass keeps whatever is not yet a whole event in `_pending`."""

    awaits_closing = False
    """The framing has an end of its own, which has not come yet."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        raise NotImplementedError

    def unfinished(self) -> bytes:
        """What follows the last whole event."""
        return bytes(self._pending)

    def last_events(self) -> list[Event]:
        """What can be made of the unfinished bytes once the response has ended."""
        return []


class ServerSentEvents(Framing):
    def __init__(self) -> None:
        self._splitter = EventSplitter()

    def feed(self, chunk: bytes) -> list[Event]:
        return [_server_sent(raw) for raw in self._splitter.feed(chunk)]

    def unfinished(self) -> bytes:
        return self._splitter.pending

    def last_events(self) -> list[Event]:
        return [_server_sent(self.unfinished())]


def _server_sent(raw: bytes) -> Event:
    name, data = (b"", raw) if _BARE_ERROR.match(raw) else read_event(raw)
    return Event(name.decode(errors="replace"), data)


class JsonLines(Framing):
    def feed(self, chunk: bytes) -> list[Event]:
        self._pending += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        return [Event("", bytes(line.strip())) for line in lines]

    def last_events(self) -> list[Event]:
        return [Event("", self.unfinished().strip())]


class JsonArray(Framing):
    """One JSON array of objects that arrives piecemeal. Each object is an event."""

    _OUTSIDE_STRING = re.compile(rb'[{}\]"]')
    _INSIDE_STRING = re.compile(rb'\\.?|"', re.DOTALL)

    def __init__(self) -> None:
        super().__init__()
        self.awaits_closing = True
        self._scanned = self._depth = 0
        self._in_string = False

    def feed(self, chunk: bytes) -> list[Event]:
        self._pending += chunk
        events = []
        while token := self._next_token():
            if token == b'"':
                self._in_string = not self._in_string
            elif token == b"{":
                self._depth += 1
            elif token == b"}":
                self._depth = max(self._depth - 1, 0)
                events += [] if self._depth else [Event("", self._take())]
            elif token == b"]" and not self._depth:
                self.awaits_closing = False
                events += [] if self._take() == b"]" else [DAMAGED]
        return events

    def _next_token(self) -> bytes:
        found = (self._INSIDE_STRING if self._in_string else self._OUTSIDE_STRING).search(self._pending, self._scanned)
        if found is None:
            self._scanned = len(self._pending)
            return b""
        if found[0] == b"\\":  # The character that it escapes is in the next chunk.
            self._scanned = found.start()
            return b""
        self._scanned = found.end()
        return bytes(found[0])

    def _take(self) -> bytes:
        taken = bytes(self._pending[: self._scanned])
        del self._pending[: self._scanned]
        self._scanned = 0
        return taken.lstrip(b"[, \t\r\n")


class AwsEventStream(Framing):
    """AWS's binary frames: two lengths and their checksum, headers, a payload, and a checksum of all that."""

    _PRELUDE = struct.Struct(">III")
    _CHECKSUM_BYTES = 4

    def __init__(self) -> None:
        super().__init__()
        self._lost = False

    def feed(self, chunk: bytes) -> list[Event]:
        if self._lost:
            return []
        self._pending += chunk
        events: list[Event] = []
        while len(self._pending) >= self._PRELUDE.size:
            length, headers_length, checksum = self._PRELUDE.unpack_from(self._pending)
            payload_start = self._PRELUDE.size + headers_length
            if zlib.crc32(self._pending[:8]) != checksum or length < payload_start + self._CHECKSUM_BYTES:
                self._lost = True  # Without a true length, the next frame cannot be found.
                self._pending.clear()
                return [*events, DAMAGED]
            if len(self._pending) < length:
                break
            end = length - self._CHECKSUM_BYTES
            frame, checksum = bytes(self._pending[:end]), int.from_bytes(self._pending[end:length])
            del self._pending[:length]
            headers = _aws_headers(frame[self._PRELUDE.size : payload_start])
            events.append(_aws_event(headers, frame[payload_start:]) if zlib.crc32(frame) == checksum else DAMAGED)
        return events


# The size of a header's value by its type. Bytes (6) and strings (7) state their own.
_AWS_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def _aws_headers(raw: bytes) -> dict[bytes, bytes]:
    headers = {}
    while raw:
        name, rest = raw[1 : 1 + raw[0]], raw[1 + raw[0] :]
        size = _AWS_VALUE_SIZES.get(int.from_bytes(rest[:1]))
        start, end = (3, 3 + int.from_bytes(rest[1:3])) if size is None else (1, 1 + size)
        headers[name], raw = rest[start:end], rest[end:]
    return headers


def _aws_event(headers: dict[bytes, bytes], payload: bytes) -> Event:
    """A payload is put under its event's name, as AWS's own clients present it. A `chunk` holds a model's own event."""
    name = headers.get(b":event-type", b"")
    if failure := headers.get(b":exception-type") or headers.get(b":error-code"):
        return Event(f"error:{failure.decode(errors='replace')}", headers.get(b":error-message") or payload or failure)
    if name != b"chunk":
        return Event("", b'{"%s":%s}' % (name, payload or b"{}"))
    try:
        return Event("", base64.b64decode(as_text(as_dict(parse_body(payload)).get("bytes"))))
    except ValueError:
        return DAMAGED


def framing_for(content_type: str, path: str) -> Framing | None:
    """None for a response that is one whole body."""
    content_type = content_type.lower()
    if "event-stream" in content_type:
        return ServerSentEvents()
    if "amazon.eventstream" in content_type:
        return AwsEventStream()
    if "ndjson" in content_type or "jsonl" in content_type:
        return JsonLines()
    return JsonArray() if path.endswith(":streamGenerateContent") and "json" in content_type else None


def framing_of(body: bytes) -> Framing:
    """The framing that a whole body has, whatever it was labelled."""
    by_first_byte: dict[bytes, type[Framing]] = {b"[": JsonArray, b"{": JsonLines, b"\0": AwsEventStream}
    return by_first_byte.get(body.lstrip()[:1], ServerSentEvents)()
