"""Claude, through the official SDK's Messages API, with prompt caching on."""

import os
import re
from collections.abc import Iterable
from typing import Any

from taximeter.errors import UsageError
from taximeter.models.clients import shared_client
from taximeter.models.hosted import key_from
from taximeter.models.protocol import Fix, HistoryEntry, Request
from taximeter.models.sdk import SdkModel
from taximeter.records import Message
from taximeter.wire.shapes import Api

_CACHED = {"cache_control": {"type": "ephemeral"}}
_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d))?(?!\d)")
# From this version on, a thinking block is refused once anything before it has changed.
_BINDS_THINKING = (5, 1)


class AnthropicModel(SdkModel):
    prefix = sdk = "anthropic"

    def check(self) -> None:
        self._credential()

    def _credential(self) -> dict[str, str]:
        """The SDK takes only one. As in the SDK, the key wins."""
        for argument, variable in ("api_key", "ANTHROPIC_API_KEY"), ("auth_token", "ANTHROPIC_AUTH_TOKEN"):
            if value := key_from(variable):
                return {argument: value}
        raise UsageError(
            f"{self.label} needs ANTHROPIC_API_KEY, in the environment or in .env; "
            "with no key, use the model `local` or `ollama:NAME`"
        )

    async def client(self) -> Any:
        credential = self._credential()
        import anthropic

        base_url = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        return shared_client(anthropic, "AsyncAnthropic", base_url=base_url, **credential)

    def endpoint(self, request: Request) -> tuple[Api, str]:
        return "messages", "/v1/messages"

    def foreseen_fixes(self, request: Request) -> set[Fix]:
        refused = "claude" in self.name and not all(_VALID_NAME.fullmatch(tool.name) for tool in request.tools)
        return {"tool_names"} if refused else set()

    def body(self, request: Request) -> dict[str, Any]:
        return messages_body(self.name, request) | request.settings


def messages_body(model: str, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model, "max_tokens": request.max_tokens}
    if request.system:
        # This mark caches the tools and the system prompt across conversations; the one below, the history.
        body["system"] = [{"type": "text", "text": request.system, **_CACHED}]
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    body["messages"] = turns = merged_turns(
        (entry, sendable_blocks(entry, model, request) if entry.native else content_blocks(entry.message))
        for entry in request.history
    )
    if turns and turns[-1]["role"] == "user" and (last := turns[-1]["content"]):
        last[-1] = {**last[-1], **_CACHED}
    if request.on_text:
        body["stream"] = True
    return body


def claude_version(model: str) -> tuple[int, int]:
    """(0, 0) for any other model."""
    found = _VERSION.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def merged_turns(entries: Iterable[tuple[HistoryEntry, list[dict[str, Any]]]]) -> list[dict[str, Any]]:
    """Messages of alternating roles, since the results of parallel calls must share one."""
    turns: list[dict[str, Any]] = []
    for entry, blocks in entries:
        role = "assistant" if entry.message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"].extend(blocks)
        else:
            turns.append({"role": role, "content": list(blocks)})
    return turns


def sendable_blocks(entry: HistoryEntry, model: str, request: Request) -> list[dict[str, Any]]:
    """An answer's own blocks, on Messages or on Converse, less those that would now be refused."""
    blocks: list[dict[str, Any]] = (entry.native or {})["content"]
    if "no_thinking" in request.fixes or (entry.prefix_changed and claude_version(model) >= _BINDS_THINKING):
        blocks = [b for b in blocks if not (b.get("type", "").endswith("thinking") or "reasoningContent" in b)]
    if "no_blank_text" in request.fixes:
        blocks = [block for block in blocks if "text" not in block or block["text"].strip()]
    return blocks


def content_blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text}
        return [{**result, "is_error": True} if message.is_error else result]
    text = [{"type": "text", "text": message.text}] if message.text else []
    return [
        *text,
        *({"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls),
    ]
