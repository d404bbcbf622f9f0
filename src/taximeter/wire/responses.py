"""Reading a response as it passes."""

from collections.abc import Callable
from dataclasses import replace

from taximeter.wire.apis import chat, messages, responses
from taximeter.wire.apis.protocol import Stream
from taximeter.wire.faults import fault_within, read_fault
from taximeter.wire.lenient_json import Json, as_count, as_dict, is_count, parse_body
from taximeter.wire.shapes import Api, Fault, ParsedResponse, Usage
from taximeter.wire.sse import EventSplitter, read_event

_READERS: dict[Api, tuple[Callable[[Json], ParsedResponse], Callable[[], Stream]]] = {
    "messages": (messages.read_body, messages.MessagesStream),
    "chat": (chat.read_body, chat.ChatStream),
    "responses": (responses.read_body, responses.ResponsesStream),
}


class ResponseReader:
    """Takes a response's decompressed bytes, in any chunks, and never raises."""

    def __init__(self, api: Api, status: int, content_type: str) -> None:
        self._api = api
        self._status = status
        self._succeeded = 200 <= status < 300
        self._streamed = self._succeeded and "event-stream" in content_type.lower()
        self._read_body, new_stream = _READERS[api]
        self._stream = new_stream()
        self._splitter = EventSplitter()
        self._unread: list[bytes] = []
        self._fault: Fault | None = None
        self._malformed = False

    @property
    def ended(self) -> bool:
        """Whether the stream's final event was seen."""
        return self._stream.ended

    def feed(self, chunk: bytes) -> str:
        """Gives the reply text that this chunk of a stream completes."""
        if not self._streamed:
            self._unread.append(chunk)
            return ""
        return "".join([self._add(event) for event in self._splitter.feed(chunk)])

    def finish(self, cut: bool = False) -> ParsedResponse:
        """`cut` says that the body was not read to its end."""
        rest = b"".join(self._unread) + self._splitter.rest()
        if not self._succeeded:
            return ParsedResponse(fault=read_fault(self._status, rest))
        # Gateways mislabel in both directions, so the bytes decide what this is.
        if isinstance(body := parse_body(rest), dict) and not self.ended:
            return self._read_body(body)
        for event in self._splitter.feed(rest):
            self._add(event)
        self._add(tail := self._splitter.rest())
        parsed = self._stream.parsed()
        whole = self.ended or (parsed.complete and not cut and not tail.strip())
        if self._fault:
            stop_reason = parsed.stop_reason if parsed.raw_stop_reason else None
            parsed = replace(parsed, fault=self._fault, stop_reason=stop_reason)
        return replace(parsed, complete=whole and not self._malformed)

    def _add(self, raw: bytes) -> str:
        name, data = read_event(raw)
        if not data or self.ended or name == b"ping":
            return ""
        if data == b"[DONE]":
            self._stream.ended = self._api == "chat"  # Gateways add it to other streams, even broken ones.
            return ""
        event = parse_body(data)
        if not isinstance(event, dict):
            if name == b"error":
                self._fault = fault_within({"error": data.decode(errors="replace")})
            self._malformed = True
            return ""
        if name == b"error" or event.get("error") or event.get("type") == "error":
            self._fault = self._fault or fault_within(event)
        return self._stream.add(event)


def read_token_counts(body: bytes) -> ParsedResponse:
    """All that is taken from an endpoint that is not read, such as embeddings: its usage, if that is in tokens."""
    raw = as_dict(as_dict(parse_body(body)).get("usage"))
    tokens = next((raw[key] for key in ("prompt_tokens", "input_tokens") if is_count(raw.get(key))), None)
    if tokens is None:
        return ParsedResponse(raw_usage=raw or None)
    output = as_count(raw.get("completion_tokens", raw.get("output_tokens")))
    return ParsedResponse(usage=Usage(input_tokens=as_count(tokens), output_tokens=output), raw_usage=raw)
