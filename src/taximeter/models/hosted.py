"""What every model behind an HTTP API shares: mending a refused request, asking again for more, reading the answer."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any

from taximeter.errors import AgentError, UsageError
from taximeter.metering.scope import owner, replaying
from taximeter.models.fixes import fixes_for, with_fixes
from taximeter.models.protocol import Fix, Request
from taximeter.redaction import redact
from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import Fault, ParsedResponse

# The first is the most that many models allow. The second is only for an answer that was still all reasoning.
_LARGER_LIMITS = (16_384, 64_000)
_LONGEST_CAUSE = 500


class ModelError(AgentError):
    """The host answered with an error status. The message is one line, with the host's own words for the cause."""

    fault: Fault

    @classmethod
    def of(cls, model: str, status: int, fault: Fault, **details: Any) -> "ModelError":
        cause = redact(" ".join(fault.message.split()))[:_LONGEST_CAUSE]
        what = "refused the request" if fault.kind == "request" else "failed"
        error = cls(f"{model} {what} ({status}): {cause}", **details)
        error.fault = fault
        return error


class HostedModel(ABC):
    """A model that is reached over HTTP. It keeps nothing between calls, so all of a run's trials share one."""

    prefix: str
    """What comes before the colon in its name."""
    window: int | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def label(self) -> str:
        return f"{self.prefix}:{self.name}"

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    async def send(self, request: Request) -> ParsedResponse:
        """One request, retried while the host is busy. Raises `ModelError` for an error status."""

    def foreseen_fixes(self, request: Request) -> set[Fix]:
        """Those that this model is known to need for this request."""
        return set()

    async def complete(self, request: Request) -> ParsedResponse:
        parsed = await self._accepted(request)
        for limit in _LARGER_LIMITS if request.must_finish and not self.window else ():
            if parsed.stop_reason != "max_tokens" or (limit > _LARGER_LIMITS[0] and parsed.message.text.strip()):
                break
            if limit <= request.max_tokens or (replaying() and not _was_recorded_with(limit)):
                continue
            try:
                parsed = await self._accepted(replace(request, max_tokens=limit))
            except ModelError as error:
                if error.fault.kind != "request":
                    raise
                break  # The model allows no more, so the cut answer is all there is.
        return parsed

    async def _accepted(self, request: Request) -> ParsedResponse:
        """A refusal is free and is recorded, so a replay takes the same steps."""
        while True:
            fixes = request.fixes | self.foreseen_fixes(request)
            try:
                parsed = await self.send(with_fixes(request, fixes))
            except ModelError as error:
                # The meter's own refusals, such as a replay miss, are no host's advice.
                wanted = fixes_for(error.fault.message) - fixes
                if error.fault.kind != "request" or error.fault.message.startswith("taximeter:") or not wanted:
                    raise
                request.fixes.update(wanted)
                continue
            if parsed.fault or not parsed.complete:
                cause = parsed.fault.message if parsed.fault else "no end"
                raise AgentError(f"the model's answer broke off: {cause}")
            return parsed


async def read_answer(
    reader: ResponseReader, chunks: AsyncIterator[bytes], on_text: Callable[[str], None] | None
) -> ParsedResponse:
    async for chunk in chunks:
        if (text := reader.feed(chunk)) and on_text:
            on_text(text)
    return reader.finish()


def recorded_requests() -> list[dict[str, Any]]:
    """The requests that were answered on this trial's cassette, each with its `path` and `body`."""
    scope = owner()
    recording = scope.meter.recording if scope else None
    return [entry.request for entry in recording.recorded if entry.answer.status == 200] if recording else []


def _was_recorded_with(limit: int) -> bool:
    """A cassette from before answers were asked for again has only the cut one, and must still replay."""
    bodies = [request["body"] for request in recorded_requests() if isinstance(request["body"], dict)]
    groups = [*bodies, *(value for body in bodies for value in body.values() if isinstance(value, dict))]
    return any(limit in group.values() for group in groups)


def with_settings(body: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A group of settings, such as Gemini's `generationConfig`, adds to ours and so keeps the token limit."""
    groups = {
        key: body[key] | value
        for key, value in settings.items()
        if isinstance(value, dict) and isinstance(body.get(key), dict)
    }
    return body | settings | groups


def key_from(variable: str) -> str | None:
    """Without the newline that a pasted secret often brings along."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has, perhaps an invisible one; paste it again")
    return key or None


def encoded(body: dict[str, Any]) -> bytes:
    from pydantic_core import PydanticSerializationError, to_json

    try:
        return to_json(body)
    except PydanticSerializationError:  # A tool can return text that is not valid Unicode, such as a file name.
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
