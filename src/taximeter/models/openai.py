"""Chat Completions through the official OpenAI SDK: OpenAI itself, any compatible host, and Ollama."""

import json
import os
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from taximeter.errors import UsageError
from taximeter.models.clients import shared_client
from taximeter.models.protocol import HistoryEntry, Request
from taximeter.models.sdk import SdkModel, key_from
from taximeter.records import ToolCall
from taximeter.wire.shapes import ParsedResponse

_OPENAI = "https://api.openai.com/v1"
# The SDK insists on a key even where the host wants none.
_NO_KEY = "none"


class OpenAIModel(SdkModel):
    api = "chat"
    path = "/chat/completions"

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self) -> None:
        if not (key_from("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")):
            raise UsageError(
                f"openai:{self.name} needs OPENAI_API_KEY, in the environment or in .env, "
                "or OPENAI_BASE_URL for a compatible host"
            )

    async def address(self) -> tuple[str, str]:
        """The base URL and the key."""
        self.check()
        return os.environ.get("OPENAI_BASE_URL") or _OPENAI, key_from("OPENAI_API_KEY") or _NO_KEY

    async def client(self) -> Any:
        base_url, api_key = await self.address()
        import openai

        return shared_client(openai, "AsyncOpenAI", base_url=base_url, api_key=api_key)

    def raw_response_type(self) -> type:
        from openai import AsyncAPIResponse

        return AsyncAPIResponse[bytes]

    def body(self, request: Request) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: dict[str, Any] = {"model": self.name, self._limit_key(): request.max_tokens}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool.to_dict()} for tool in request.tools]
        body["messages"] = [*system, *map(_message, request.history)]
        if request.on_text:
            body["stream"] = True  # the pipeline asks for its usage, on the hosts that allow it
        return body

    async def complete(self, request: Request) -> ParsedResponse:
        return _fit_to_send_back(await super().complete(request), len(request.history))

    def _limit_key(self) -> str:
        # OpenAI's own models refuse the old name, and many other hosts know no other. The choice goes by
        # the model, not the host, so that a cassette matches wherever it is replayed.
        is_openai = self.name.startswith(("gpt-", "chatgpt", "ft:", "o1", "o3", "o4")) and "oss" not in self.name
        return "max_completion_tokens" if is_openai else "max_tokens"


class OllamaModel(OpenAIModel):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        host = os.environ.get("OLLAMA_HOST") or "127.0.0.1"
        if "://" not in host:
            host = f"http://{host}" if urlsplit(f"//{host}").port else f"http://{host}:11434"
        self._base_url = f"{host.rstrip('/').removesuffix('/v1')}/v1"
        in_the_cloud = urlsplit(host).hostname == "ollama.com" or name.endswith("cloud")
        self.provider = None if in_the_cloud else "ollama"

    def check(self) -> None:
        """Ollama needs no key."""

    async def address(self) -> tuple[str, str]:
        return self._base_url, key_from("OLLAMA_API_KEY") or _NO_KEY


def _fit_to_send_back(parsed: ParsedResponse, position: int) -> ParsedResponse:
    """Some hosts give a tool call no id, or arguments that are not JSON, and then refuse to get that back."""
    asked, native = parsed.message.tool_calls, parsed.native
    sent = (native or {}).get("tool_calls") or ()
    if not native or len(sent) != len(asked):
        return parsed
    calls = tuple(replace(call, id=call.id or f"c{position:05}{n:03}") for n, call in enumerate(asked))
    echoes = []
    for call, echo in zip(calls, sent, strict=True):
        function = echo.get("function") or {}
        if not (isinstance(call.arguments, dict) and function.get("arguments")):
            function = {**function, "arguments": "{}"}
        echoes.append({**echo, "id": call.id, "function": function})
    message = replace(parsed.message, tool_calls=calls)
    return replace(parsed, message=message, native={**native, "tool_calls": echoes}) if calls else parsed


def _message(entry: HistoryEntry) -> dict[str, Any]:
    message = entry.message
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
    if entry.native:
        return entry.native
    if message.tool_calls:
        return {"role": "assistant", "content": message.text or None, "tool_calls": [*map(_call, message.tool_calls)]}
    return {"role": message.role, "content": message.text}


def _call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
