"""How the fake provider reads a request, and which histories it refuses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

_SYSTEM_ROLES = ("system", "developer")


@dataclass(frozen=True)
class Step:
    """A piece of a history, the same for every API."""

    role: str
    text: str = ""
    asks: tuple = ()
    answers: str | None = None
    empty: bool = False


@dataclass(frozen=True)
class Seen:
    """A request that reached the server."""

    api: str
    """`messages`, `chat`, `responses`, `compact`, `embeddings`, `count_tokens`, or "" for an unknown path."""
    path: str
    headers: Mapping = field(repr=False)
    """Case-insensitive."""
    body: dict

    @property
    def model(self):
        return self.body.get("model") or ""

    @property
    def stream(self):
        return bool(self.body.get("stream"))

    @property
    def system(self):
        texts = [_text(self.body.get("system")), _text(self.body.get("instructions"))]
        return "\n".join(filter(None, texts + [step.text for step in self.steps if step.role in _SYSTEM_ROLES]))

    @cached_property
    def schemas(self):
        """The JSON schema of each offered tool, by name."""
        specs = [tool.get("function", tool) for tool in self.body.get("tools") or []]
        return {spec.get("name"): spec.get("input_schema") or spec.get("parameters") or {} for spec in specs}

    @property
    def tools(self):
        return list(self.schemas)

    @property
    def prompt(self):
        """The last user text."""
        return next((step.text for step in reversed(self.steps) if step.role == "user"), "")

    @property
    def results(self):
        """The texts of the tool results since the prompt."""
        results = []
        for step in self.steps:
            if step.role == "user":
                results.clear()
            elif step.role == "tool":
                results.append(step.text)
        return results

    @cached_property
    def steps(self):
        if self.api in ("messages", "count_tokens"):
            return [step for message in self.body.get("messages") or [] for step in _anthropic_steps(message)]
        if self.api == "chat":
            return [_chat_step(message) for message in self.body.get("messages") or []]
        if self.api in ("responses", "compact"):
            items = self.body.get("input") or []
            return [Step("user", items)] if isinstance(items, str) else [_responses_step(item) for item in items]
        return []


def complaint(seen):
    """Why a real API would answer 400, or None."""
    if not seen.model:
        return "model: field required"
    if seen.api == "embeddings":
        return None
    if seen.api == "messages" and "max_tokens" not in seen.body:
        return "max_tokens: field required"
    if not seen.steps:
        return "at least one message is required"
    if empty := next((step for step in seen.steps if step.empty), None):
        return f"a message of role {empty.role} has empty content"
    return _unpaired(seen.steps, continues=bool(seen.body.get("previous_response_id") or seen.body.get("conversation")))


def _unpaired(steps, continues):
    waiting, previous_role = [], None
    for step in steps:
        if step.role == "tool" and step.answers in waiting:
            waiting.remove(step.answers)
        elif step.role == "tool" and not continues:
            return f"the tool result {step.answers} has no call in the previous message"
        elif waiting and not step.role == previous_role == "assistant":
            break
        waiting.extend(step.asks)
        previous_role = step.role
    return f"the tool call {waiting[0]} has no result in the next message" if waiting else None


def _text(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def _anthropic_steps(message):
    role, content = message["role"], message.get("content") or ""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    results = [block for block in blocks if block["type"] == "tool_result"]
    rest = [block for block in blocks if block["type"] != "tool_result"]
    for block in results:
        yield Step("tool", _text(block.get("content")), answers=block["tool_use_id"])
    if rest:
        asks = tuple(block["id"] for block in rest if block["type"] == "tool_use")
        empty = any(block["type"] == "text" and not block["text"].strip() for block in rest)
        yield Step(role, _text(rest), asks, empty=empty)


def _chat_step(message):
    asks = tuple(call["id"] for call in message.get("tool_calls") or [])
    content = message.get("content")
    return Step(message["role"], _text(content), asks, message.get("tool_call_id"), content in (None, []) and not asks)


def _responses_step(item):
    if item.get("type") == "function_call":
        return Step("assistant", asks=(item["call_id"],))
    if item.get("type") == "function_call_output":
        return Step("tool", _text(item["output"]), answers=item["call_id"])
    return Step(
        item.get("role", "assistant"), _text(item.get("content")), empty="role" in item and "content" not in item
    )
