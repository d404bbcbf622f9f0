"""A fake model for unit tests."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from taximeter.errors import AgentError, UsageError, did_you_mean
from taximeter.metering.recording import Answer
from taximeter.metering.scope import owner, served_by
from taximeter.metering.transports.driver import Driver, HttpRequest
from taximeter.metering.trial_meter import TrialMeter
from taximeter.models.anthropic import content_blocks, messages_body
from taximeter.models.protocol import Request
from taximeter.records import Message, ToolCall
from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import ParsedResponse

Line = str | ToolCall | Sequence[ToolCall] | dict[str, Any] | Exception

_KEYS = ("text", "tools", "stop_reason", "input_tokens", "output_tokens")
_JSON = {"content-type": "application/json"}


class ScriptedModel:
    """Gives the answers in `script`, in order. Every trial of an eval starts from the top.

    An answer is a text, a `ToolCall` or a list of them, an exception to raise, or a dict with any of `text`, `tools`,
    `stop_reason`, `input_tokens` and `output_tokens`. Tokens default to a quarter of the characters.
    It is free, unless `name` is a real model's.
    """

    window: int | None = None

    def __init__(self, script: Iterable[Line], *, name: str = "scripted") -> None:
        self._name = name
        self._script = [line if isinstance(line, Exception) else _as_dict(line) for line in script]
        self._position = 0
        self._trial_positions: WeakKeyDictionary[TrialMeter, int] = WeakKeyDictionary()

    def check(self) -> None:
        """It needs no key."""

    async def prepare(self) -> None:
        """It needs no time."""

    async def complete(self, request: Request) -> ParsedResponse:
        position = self._advance()
        if position >= len(self._script):
            raise AgentError(f"the scripted model was asked for answer {position + 1}, but has {len(self._script)}")
        if isinstance(line := self._script[position], Exception):
            raise line
        body = json.dumps(messages_body(self._name, replace(request, on_text=None))).encode()
        answer = await _metered(body, Answer(200, _JSON, self._response(line, position, len(body))))
        reader = ResponseReader("messages", answer.status, answer.headers["content-type"])
        reader.feed(answer.body)
        if (parsed := reader.finish()).fault:
            raise AgentError(parsed.fault.message)
        if request.on_text and parsed.message.text:
            request.on_text(parsed.message.text)
        return parsed

    def _advance(self) -> int:
        scope = owner()
        if scope and scope.meter.trial_id:
            self._trial_positions[scope.meter] = position = self._trial_positions.get(scope.meter, 0) + 1
        else:
            self._position = position = self._position + 1
        return position - 1

    def _response(self, line: dict[str, Any], position: int, request_size: int) -> bytes:
        calls = [replace(call, id=call.id or f"call_{position}_{n}") for n, call in enumerate(line.get("tools", ()))]
        content = content_blocks(Message("assistant", line.get("text", ""), tuple(calls)))
        usage = {
            "input_tokens": line.get("input_tokens", request_size // 4),
            "output_tokens": line.get("output_tokens", len(json.dumps(content)) // 4),
        }
        stop_reason = line.get("stop_reason", "tool_use" if calls else "end_turn")
        message = {"type": "message", "role": "assistant", "model": self._name, "content": content}
        return json.dumps({**message, "stop_reason": stop_reason, "usage": usage}).encode()


def _as_dict(line: str | ToolCall | Sequence[ToolCall] | dict[str, Any]) -> dict[str, Any]:
    if isinstance(line, str):
        return {"text": line}
    answer = line if isinstance(line, dict) else {"tools": line if isinstance(line, list | tuple) else [line]}
    if unknown := [key for key in answer if key not in _KEYS]:
        raise UsageError(f"ScriptedModel: unknown key {unknown[0]!r}{did_you_mean(unknown[0], _KEYS)}")
    if not all(isinstance(call, ToolCall) for call in answer.get("tools", ())):
        raise UsageError(f"ScriptedModel: an answer is a text, a ToolCall, a list of them or a dict, not {line!r}")
    return answer


async def _metered(body: bytes, answer: Answer) -> Answer:
    """Pass the exchange through the pipeline as a real one would, budget and cassettes included."""

    async def live(edited: HttpRequest | None) -> Answer:
        return answer

    with served_by("scripted"):
        driver = Driver(HttpRequest("POST", "scripted://model/v1/messages", _JSON, body))
    given = await driver.send_async(live, lambda canned: canned)
    if not driver.exchange:
        return given
    return replace(given, body=b"".join(driver.watch(given.status, given.headers, [given.body])))
