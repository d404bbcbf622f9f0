"""Asking a Chat stream for its usage, and hiding the answer from an agent that did not ask."""

import re

from taximeter.wire.hosts import address_of
from taximeter.wire.lenient_json import Json, as_dict, parse_body
from taximeter.wire.sse import EventSplitter, read_event

_REFUSE_STREAM_OPTIONS = ("mistral.ai", "databricks.com", "azuredatabricks.net")
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')


def accepts_usage_option(url: str) -> bool:
    """False for the hosts that answer `stream_options` with an error."""
    return not address_of(url).is_under(*_REFUSE_STREAM_OPTIONS)


def ask_for_usage(body: Json) -> Json | None:
    """A Chat request that asks its stream for usage, or None when it is not a stream or asks already."""
    options = as_dict(body.get("stream_options"))
    if body.get("stream") is not True or options.get("include_usage"):
        return None
    return {**body, "stream_options": {**options, "include_usage": True}}


class UsageChunkFilter:
    """Takes the usage-only chunk out of a Chat stream. Every other event passes as soon as its last byte is in."""

    def __init__(self) -> None:
        self._splitter = EventSplitter()
        self._hiding = False

    def feed(self, chunk: bytes) -> bytes:
        return b"".join([piece for piece in self._splitter.feed(chunk) if not self._hides(piece)])

    def finish(self) -> bytes:
        rest = self._splitter.rest()
        return b"" if _is_usage_only(rest) else rest

    def _hides(self, piece: bytes) -> bool:
        if piece != b"\n":  # Alone, it is the end of the previous event's CRLF.
            self._hiding = _is_usage_only(piece)
        return self._hiding


def _is_usage_only(event: bytes) -> bool:
    if not _HAS_USAGE.search(event):
        return False
    chunk = as_dict(parse_body(read_event(event)[1]))
    return bool(chunk.get("usage")) and not chunk.get("choices") and not chunk.get("error")
