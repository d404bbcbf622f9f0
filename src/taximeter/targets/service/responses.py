"""Finds the reply in a service's response: JSON, plain text, server-sent events or lines of JSON."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from aiohttp import ClientError, ClientResponse

from taximeter.errors import AgentError
from taximeter.evals.service import ServiceRequest
from taximeter.redaction import redact
from taximeter.targets.processes import LARGEST_REPLY
from taximeter.wire.sse import EventSplitter

_JSON_LINES = re.compile(r"ndjson|jsonl")
_LAST_EVENTS = ("done", "end")
_CLOSING_SECONDS = 1.0
_SHOWN = 300


async def value_in(response: ClientResponse, request: ServiceRequest) -> Any:
    """What the request picks from the response, or else all of it. Raises AgentError if that is not there."""
    if response.content_type == "text/event-stream":
        reply = await _joined(_events(response), request)
        # Hanging up would cancel what a service does after its last event, such as saving the conversation.
        with suppress(TimeoutError, ClientError):
            await asyncio.wait_for(response.content.wait_eof(), _CLOSING_SECONDS)
        return reply
    if _JSON_LINES.search(response.content_type):
        return await _joined(_lines(response), request)
    text = await text_of(response)
    if request.pick is None:
        return data if "json" in response.content_type and isinstance(data := _parsed(text), str) else text.strip()
    if (value := _picked(_parsed(text), request.pick)) is None:
        raise AgentError(f"the service's response has nothing at {_path(request.pick)}: {excerpt(text)}")
    return value


async def text_of(response: ClientResponse) -> str:
    body = b"".join([chunk async for chunk in _chunks(response)])
    try:
        return body.decode(response.charset or "utf-8", errors="replace").removeprefix("\ufeff")
    except LookupError:
        raise AgentError(f"the service's response has the unknown charset {response.charset!r}") from None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def excerpt(text: str) -> str:
    text = " ".join(redact(text).split(maxsplit=_SHOWN))
    return text[:_SHOWN] + "..." if len(text) > _SHOWN else text or "(empty)"


async def _chunks(response: ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.content.iter_any():
        if (size := size + len(chunk)) > LARGEST_REPLY:
            raise AgentError(f"the service's response is over the limit of {LARGEST_REPLY // 10**6} MB")
        yield chunk


async def _lines(response: ClientResponse) -> AsyncIterator[tuple[str, str]]:
    for line in (await text_of(response)).split("\n"):
        if line.strip():
            yield "", line


async def _events(response: ClientResponse) -> AsyncIterator[tuple[str, str]]:
    splitter = EventSplitter()
    async for chunk in _chunks(response):
        for event in filter(None, map(_event, splitter.feed(chunk))):
            yield event
    if last := _event(splitter.rest()):
        yield last


def _event(raw: bytes) -> tuple[str, str] | None:
    """Its name and data. Only one space is cut from the data, since a piece of text may start with another."""
    fields = [line.partition(b":")[::2] for line in raw.removeprefix(b"\xef\xbb\xbf").splitlines()]
    name = b"".join(value.strip() for key, value in fields if key == b"event")
    data = [value.removeprefix(b" ") for key, value in fields if key == b"data"]
    return (name.decode(errors="replace"), b"\n".join(data).decode(errors="replace")) if name or data else None


async def _joined(events: AsyncIterator[tuple[str, str]], request: ServiceRequest) -> str:
    pieces, last = [], ""
    async for name, text in events:
        if text.strip() == "[DONE]":
            break
        data, last = _parsed(text), f"{name} {text}"
        fields = data if isinstance(data, dict) else {}
        kinds = (name or "message", fields.get("type"), fields.get("event"))
        if "error" in kinds or (fields.get("error") and len(fields) == 1):
            raise AgentError(f"the service's stream reported an error: {excerpt(text)}")
        if request.event in kinds if request.event else request.pick is not None or kinds[0] == "message":
            piece = text if request.pick is None else _picked(data, request.pick)
            pieces += [] if piece is None else [as_text(piece)]
        if name in _LAST_EVENTS:
            break
    if not pieces:
        wanted = "text" if request.pick is None else _path(request.pick)
        kind = f"{request.event!r} event" if request.event else "event" if request.pick else "unnamed event"
        raise AgentError(f"the service's stream has no {kind} with {wanted}; its last was: {excerpt(last)}")
    return "".join(pieces)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _picked(data: Any, steps: tuple[Any, ...]) -> Any:
    try:
        for step in steps:
            data = data[step] if isinstance(data, dict | list) else None
    except (LookupError, TypeError):
        return None
    return data


def _path(steps: tuple[str | int, ...]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
