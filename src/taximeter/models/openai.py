"""OpenAI, any compatible host, and Ollama, through the official SDK. It is Chat Completions wherever that works."""

import json
import os
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from taximeter.errors import UsageError
from taximeter.metering.base_urls import base_urls
from taximeter.models.clients import shared_client
from taximeter.models.fixes import VALID_NAME, lacks_items
from taximeter.models.hosted import key_from, recorded_requests
from taximeter.models.openai_responses import responses_body
from taximeter.models.protocol import Fix, HistoryEntry, Request
from taximeter.models.sdk import SdkModel
from taximeter.records import ToolCall
from taximeter.wire.shapes import Api, ParsedResponse

_OPENAI = "https://api.openai.com/v1"
# The SDK insists on a key even where the host wants none.
_NO_KEY = "none"
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_NOT_ON_CHAT = re.compile(r"-(pro|codex|deep-research|cyber|rosalind|daybreak|law|healthcare)\b")


class OpenAIModel(SdkModel):
    """What is sent goes by the model's name and never by the host, so that a cassette matches wherever it replays."""

    prefix = sdk = "openai"

    def check(self) -> None:
        if not (key_from("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")):
            raise UsageError(
                f"{self.label} needs OPENAI_API_KEY, in the environment or in .env, "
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

    def endpoint(self, request: Request) -> tuple[Api, str]:
        return ("responses", "/responses") if "responses" in request.fixes else ("chat", "/chat/completions")

    def body(self, request: Request) -> dict[str, Any]:
        return responses_body(self.name, request) if "responses" in request.fixes else self._chat_body(request)

    async def complete(self, request: Request) -> ParsedResponse:
        return _fit_to_send_back(await super().complete(request), len(request.history))

    def foreseen_fixes(self, request: Request) -> set[Fix]:
        if not (self._is_openais or self.name.startswith("deepseek-")):
            return set()
        if fixes := self._objections(self._chat_body(request)):
            # A gateway may have taken what the model's maker refuses, and its cassette must still replay.
            for recorded in recorded_requests():
                if recorded["path"].endswith("/chat/completions") and recorded["body"].get("model") == self.name:
                    fixes -= self._objections(recorded["body"])
        return fixes

    @property
    def _is_openais(self) -> bool:
        return self.name.startswith(("gpt-", "chatgpt", "ft:", "o1", "o3", "o4")) and "oss" not in self.name

    def _chat_body(self, request: Request) -> dict[str, Any]:
        # OpenAI's own models refuse the old name of the limit, and many other hosts know no other.
        new_name = self._is_openais or "max_completion_tokens" in request.fixes
        limit = "max_completion_tokens" if new_name else "max_tokens"
        body: dict[str, Any] = {"model": self.name, limit: request.max_tokens}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool.to_dict()} for tool in request.tools]
        system = [{"role": "system", "content": request.system}] if request.system else []
        body["messages"] = [*system, *map(_message, request.history)]
        if "reasoning_content" in request.fixes:
            body["messages"] = [*map(_with_reasoning, body["messages"])]
        if request.on_text:
            body["stream"] = True  # The meter asks for its usage, on the hosts that allow it.
        return body | request.settings

    def _objections(self, body: dict[str, Any]) -> set[Fix]:
        """The fixes that this model's maker would ask for, given this Chat request."""
        functions = [tool.get("function", {}) for tool in body.get("tools", ())]
        needed: dict[Fix, bool] = {}
        if self._is_openais:
            needed["responses"] = _needs_responses(self.name, bool(functions), body.get("reasoning_effort"))
            needed["array_items"] = any(lacks_items(function.get("parameters")) for function in functions)
            needed["tool_names"] = not all(VALID_NAME.fullmatch(function.get("name", "")) for function in functions)
        elif self.name.startswith(("deepseek-v4", "deepseek-reasoner")) and ":" not in self.name:
            unreasoned = any("tool_calls" in each and "reasoning_content" not in each for each in body["messages"])
            needed["reasoning_content"] = unreasoned and body.get("thinking") != {"type": "disabled"}
        return {fix for fix, is_needed in needed.items() if is_needed}


class OllamaModel(OpenAIModel):
    prefix = "ollama"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        host = os.environ.get("OLLAMA_HOST") or "127.0.0.1"
        if not (url := base_urls({"OLLAMA_HOST": host}).get("OLLAMA_HOST")):
            raise UsageError("OLLAMA_HOST must be a host or a URL, such as 127.0.0.1:11434")
        self._base_url = f"{url.rstrip('/').removesuffix('/v1')}/v1"
        in_the_cloud = urlsplit(url).hostname == "ollama.com" or name.endswith("cloud")
        self.provider = None if in_the_cloud else "ollama"

    def check(self) -> None:
        """Ollama needs no key."""

    async def address(self) -> tuple[str, str]:
        return self._base_url, key_from("OLLAMA_API_KEY") or _NO_KEY


def _needs_responses(model: str, has_tools: bool, effort: str | None) -> bool:
    """From GPT-5.4, Chat takes tools only without reasoning. From GPT-5.6, reasoning is on unless it is turned off."""
    base = model.removeprefix("ft:").partition(":")[0]
    found = _GPT_VERSION.match(base)
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    reasons = effort != "none" and version >= ((5, 4) if effort else (5, 6))
    return (has_tools and reasons) or bool(_NOT_ON_CHAT.search(base))


def _with_reasoning(message: dict[str, Any]) -> dict[str, Any]:
    """DeepSeek wants the reasoning of every answer back, even of an example that had none."""
    return {"reasoning_content": "", **message} if message["role"] == "assistant" else message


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
    if entry.native and "role" in entry.native:  # An answer from Responses has another form.
        return entry.native
    if message.tool_calls:
        return {"role": "assistant", "content": message.text or None, "tool_calls": [*map(_call, message.tool_calls)]}
    return {"role": message.role, "content": message.text}


def _call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
