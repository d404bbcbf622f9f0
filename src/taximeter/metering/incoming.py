"""A response on its way to the agent: read on the side, and passed on as it came."""

import time
from collections.abc import Mapping
from typing import Self

from taximeter.wire.decoding import Decoder
from taximeter.wire.faults import read_fault
from taximeter.wire.responses import ResponseReader, read_token_counts
from taximeter.wire.shapes import Api, ParsedResponse
from taximeter.wire.stream_usage import UsageChunkFilter


class Incoming:
    """One response, from its headers until its exchange is settled. `url` is the request's."""

    def __init__(
        self, api: Api | None, status: int, headers: Mapping[str, str], *, hide_usage: bool, url: str = ""
    ) -> None:
        self.api, self.url, self.status = api, url, status
        self.headers = headers
        self.content_type = headers.get("content-type", "")
        self._reader = ResponseReader(api, status, self.content_type, url=url, headers=headers) if api else None
        is_sse = "text/event-stream" in self.content_type
        self.is_stream = is_sse or bool(self._reader and self._reader.is_stream)
        self.first_chunk_at: float | None = None
        self.last_chunk_at = time.monotonic()
        self.unreadable: str | None = None
        """Why the meter could not read it, which is no fault of the provider's."""
        self._decoder = Decoder(headers.get("content-encoding", ""))
        self._filter = UsageChunkFilter() if hide_usage and is_sse and not self._decoder.failed else None
        self._decoded: list[bytes] = []

    @classmethod
    def of_whole(cls, api: Api | None, url: str, status: int, headers: Mapping[str, str], body: bytes) -> Self:
        incoming = cls(api, status, headers, hide_usage=False, url=url)
        incoming.feed(body)
        return incoming

    @property
    def rewrites(self) -> bool:
        """The agent gets the body decompressed and a chunk shorter."""
        return self._filter is not None

    @property
    def ended(self) -> bool:
        return bool(self.is_stream and self._reader and self._reader.ended)

    @property
    def awaits_usage(self) -> bool:
        """The stream has had its stop reason, so the model is done and what is left will come at once."""
        if not self.is_stream or self.ended or self._reader is None:
            return False
        # Finishing a reader is final, so a second one is asked.
        so_far = self.of_whole(self.api, self.url, self.status, {"content-type": self.content_type}, self.body)
        return bool(so_far.parsed(cut=True).raw_stop_reason)

    @property
    def body(self) -> bytes:
        return b"".join(self._decoded)

    def feed(self, chunk: bytes) -> bytes:
        """Read a chunk, and return what the agent should get of it."""
        self.last_chunk_at = time.monotonic()
        self.first_chunk_at = self.first_chunk_at or self.last_chunk_at
        decoded = self._decoder.feed(chunk)
        self._decoded.append(decoded)
        try:
            if self._reader and not self.unreadable:
                self._reader.feed(decoded)
        except Exception as error:
            self.unreadable = repr(error)
        return self._filter.feed(decoded) if self._filter else chunk

    def rest(self) -> bytes:
        return self._filter.finish() if self._filter else b""

    def parsed(self, *, cut: bool) -> ParsedResponse:
        if self._decoder.failed:
            self.unreadable = f"content-encoding {self.headers.get('content-encoding')}"
        if self.status >= 300:
            return ParsedResponse(fault=read_fault(self.status, self.body, self.headers))
        if self._reader is None:
            return ParsedResponse(complete=False) if cut else read_token_counts(self.body, self.headers)
        try:
            if not self.unreadable:
                return self._reader.finish(cut)
        except Exception as error:
            self.unreadable = repr(error)
        return ParsedResponse(complete=False)
