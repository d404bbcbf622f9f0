"""Claude, through the official SDK's Messages API, with prompt caching on."""

import os
from collections.abc import Sequence
from typing import Any

from taximeter.errors import UsageError
from taximeter.models.clients import shared_client
from taximeter.models.protocol import HistoryEntry, Request
from taximeter.models.sdk import SdkModel, key_from
from taximeter.records import Message

_CACHED = {"cache_control": {"type": "ephemeral"}}


class AnthropicModel(SdkModel):
    api = "messages"
    path = "/v1/messages"

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self) -> None:
        self._keys()

    def _keys(self) -> dict[str, str | None]:
        keys = {"api_key": key_from("ANTHROPIC_API_KEY"), "auth_token": key_from("ANTHROPIC_AUTH_TOKEN")}
        if not any(keys.values()):
            raise UsageError(
                f"anthropic:{self.name} needs ANTHROPIC_API_KEY, in the environment or in .env; "
                "with no key, use the model `local` or `ollama:NAME`"
            )
        return keys

    async def client(self) -> Any:
        keys = self._keys()
        import anthropic

        base_url = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        return shared_client(anthropic, "AsyncAnthropic", base_url=base_url, **keys)

    def raw_response_type(self) -> type:
        from anthropic import AsyncAPIResponse

        return AsyncAPIResponse[bytes]

    def body(self, request: Request) -> dict[str, Any]:
        return messages_body(self.name, request)


def messages_body(model: str, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model, "max_tokens": request.max_tokens}
    if request.system:
        # This mark caches the tools and the system prompt across conversations; the one in `_turns`, the history.
        body["system"] = [{"type": "text", "text": request.system, **_CACHED}]
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    body["messages"] = _turns(request.history)
    if request.on_text:
        body["stream"] = True
    return body


def _turns(history: Sequence[HistoryEntry]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for entry in history:
        role = "assistant" if entry.message.role == "assistant" else "user"
        blocks = entry.native["content"] if entry.native else content_blocks(entry.message)
        # The results of parallel calls must share one user message.
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"].extend(blocks)
        else:
            turns.append({"role": role, "content": list(blocks)})
    if turns and turns[-1]["role"] == "user" and (last := turns[-1]["content"]):
        last[-1] = {**last[-1], **_CACHED}
    return turns


def content_blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text}
        return [{**result, "is_error": True} if message.is_error else result]
    text = [{"type": "text", "text": message.text}] if message.text else []
    return [
        *text,
        *({"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls),
    ]
