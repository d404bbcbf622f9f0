"""Reading a response as it passes."""

from collections.abc import Mapping
from dataclasses import replace

from taximeter.wire.apis.registry import APIS
from taximeter.wire.faults import fault_within, read_fault
from taximeter.wire.framing import Event, Framing, framing_for, framing_of
from taximeter.wire.hosts import address_of
from taximeter.wire.lenient_json import Json, as_count, as_dict, is_count, parse_body
from taximeter.wire.shapes import Api, Fault, ParsedResponse, Usage
from taximeter.wire.thinking import ThinkingFilter, without_thinking
from taximeter.wire.usage import bedrock_header_usage, mark_impossible_usage


class ResponseReader:
    """Reads one response. It takes the decompressed bytes, in any chunks, and never raises.

    `url` is the request's, and `headers` are the response's with their names in lower case.
    """

    def __init__(
        self, api: Api, status: int, content_type: str, *, url: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        self._api = APIS[api]
        self._status = status
        self._headers = headers or {}
        self._succeeded = 200 <= status < 300
        self._stream = self._api.new_stream() if self._api.new_stream and self._succeeded else None
        self._framing = framing_for(content_type, address_of(url).path) if self._stream else None
        self.is_stream = self._framing is not None
        self._thinking = ThinkingFilter()
        self._unread: list[bytes] = []
        """The whole body, until an event shows that it is the stream that its label says."""
        self._has_events = False
        self._fault: Fault | None = None
        self._malformed = False

    @property
    def ended(self) -> bool:
        """Whether the stream's final event was seen, and the last byte of its framing."""
        return bool(self._stream and self._stream.ended and not (self._framing and self._framing.awaits_closing))

    def feed(self, chunk: bytes) -> str:
        """Gives the reply text that this chunk of a stream completes."""
        if not self._has_events:
            self._unread.append(chunk)
        if self._framing is None:
            return ""
        return self._thinking.feed("".join([self._add(event) for event in self._framing.feed(chunk)]))

    def finish(self, cut: bool = False) -> ParsedResponse:
        """`cut` says that the body was not read to its end."""
        if not self._succeeded:
            return ParsedResponse(fault=read_fault(self._status, b"".join(self._unread), self._headers))
        parsed = self._read(cut)
        if self._api.read_headers:
            self._api.read_headers(parsed, self._headers)
        parsed.message, thinking = without_thinking(parsed.message)
        parsed.reasoning = "\n\n".join(filter(None, (parsed.reasoning, thinking)))
        mark_impossible_usage(parsed)
        return parsed

    def _read(self, cut: bool) -> ParsedResponse:
        if self._framing and self._has_events:
            return self._end_stream(self._framing, cut)
        # Gateways mislabel in both directions, so the bytes decide what this is.
        raw = b"".join(self._unread)
        if isinstance(body := parse_body(raw), dict):
            return self._api.read_body(body)
        self._malformed, framing = False, framing_of(raw)
        for event in framing.feed(raw):
            self._add(event)
        return self._end_stream(framing, cut)

    def _end_stream(self, framing: Framing, cut: bool) -> ParsedResponse:
        if self._stream is None:
            return ParsedResponse(complete=False)
        for event in framing.last_events():
            self._add(event)
        parsed = self._stream.parsed()
        broke_off = cut or framing.awaits_closing or bool(framing.unfinished().strip())
        whole = self._stream.ended or (parsed.complete and not broke_off)
        if self._fault:
            stop_reason = parsed.stop_reason if parsed.raw_stop_reason else None
            parsed = replace(parsed, fault=self._fault, stop_reason=stop_reason)
        return replace(parsed, complete=whole and not self._malformed)

    def _add(self, event: Event) -> str:
        stream, (name, data) = self._stream, event
        if stream is None or not data or name == "ping" or (stream.ended and self._api.has_final_event):
            return ""
        if data == b"[DONE]":
            # Gateways add it to other APIs' streams, even broken ones.
            stream.ended = stream.ended or self._api.name == "chat"
            self._has_events = True
            return ""
        payload = parse_body(data)
        is_error, is_json = name.partition(":")[0] == "error", isinstance(payload, dict)
        self._has_events = self._has_events or is_json or is_error
        self._malformed = self._malformed or not is_json
        if is_error or (is_json and (payload.get("error") or payload.get("type") == "error")):
            error: Json = payload if is_json else {"error": data.decode(errors="replace")}
            self._fault = self._fault or fault_within(error, name.partition(":")[2])
        return stream.add(payload) if is_json else ""


def read_token_counts(body: bytes, headers: Mapping[str, str]) -> ParsedResponse:
    """All that is taken from an endpoint that is not read, such as speech: its usage, if that is in tokens."""
    raw = as_dict(as_dict(parse_body(body)).get("usage"))
    tokens = next((raw[key] for key in ("prompt_tokens", "input_tokens") if is_count(raw.get(key))), None)
    if tokens is None:
        return ParsedResponse(usage=bedrock_header_usage(headers), raw_usage=raw or None)
    output = as_count(raw.get("completion_tokens", raw.get("output_tokens")))
    return ParsedResponse(usage=Usage(input_tokens=as_count(tokens), output_tokens=output), raw_usage=raw)
