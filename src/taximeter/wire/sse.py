"""Server-sent events, from bytes that arrive in any chunks."""

import re

_BLANK_LINE = re.compile(rb"\n\n|\n\r\n?|\r\r\n?")


class EventSplitter:
    """Cuts a stream into whole events. The pieces and `rest()` add up to exactly the bytes that were fed."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._ended_on_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """When a chunk ends inside an event's last CRLF, the event comes out at once and the LF later, alone."""
        if not chunk:
            return []
        pieces = []
        if self._ended_on_cr and chunk.startswith(b"\n"):
            pieces.append(b"\n")
            chunk = chunk[1:]
        unsearched = max(len(self._pending) - 1, 0)
        self._pending += chunk
        start = 0
        for blank_line in _BLANK_LINE.finditer(self._pending, unsearched):
            pieces.append(bytes(self._pending[start : blank_line.end()]))
            start = blank_line.end()
        del self._pending[:start]
        self._ended_on_cr = not self._pending and chunk.endswith(b"\r")
        return pieces

    @property
    def pending(self) -> bytes:
        return bytes(self._pending)

    def rest(self) -> bytes:
        """Takes what follows the last whole event."""
        rest = self.pending
        self._pending.clear()
        return rest


def read_event(raw: bytes) -> tuple[bytes, bytes]:
    """An event's name and data. Both are empty for a comment."""
    name = b""
    data = []
    for line in raw.removeprefix(b"\xef\xbb\xbf").splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif line.startswith(b"event:"):
            name = line[6:].strip()
    return name, b"\n".join(data).strip()
