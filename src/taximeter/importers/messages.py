"""Reads messages and tool definitions as instrumentations export them.

A span rarely says in which dialect it holds them: the GenAI conventions', a provider's own, the AI SDK's or
LangChain's. So each message and each part is told by its shape.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from taximeter.records import Attachment, Message, ToolCall, ToolSpec
from taximeter.records.messages import Role
from taximeter.wire.lenient_json import Json, as_dict, as_text, dicts_in, json_text, parse_json

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
_ASKS = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call")
_ANSWERS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output")
_PROVIDER_RAN: tuple[str, ...] = ("server_tool_call", "server_tool_use", "mcp_tool_use", "mcp_call", "web_search_call")
_PROVIDER_RAN += ("file_search_call", "code_interpreter_call", "image_generation_call")
_THINKS = ("reasoning", "thinking", "redacted_thinking")
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "file", "input_file", "document", "blob", "uri")
_WRAPPERS = ("message", "message_content", "tool_call", "kwargs")
_LISTS = ("messages", "contents", "choices", "candidates", "generations", "output", "input")
_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


def decoded(value: Any) -> Any:
    """JSON in a string is decoded, also when an exporter encoded it twice. Other text stays as it is."""
    for _ in range(3):
        if not (isinstance(value, str) and value.lstrip()[:1] in ("[", "{", '"')):
            break
        value = parse_json(value, value)
    return value


def nested(attributes: Json, prefix: str) -> list[Any]:
    """The list that was flattened into attributes such as `prefix.0.tool_calls.1.name`."""
    tree: Json = {}
    for name, value in attributes.items():
        if name.startswith(prefix) and name[len(prefix) : len(prefix) + 1] == ".":
            *path, last = name[len(prefix) + 1 :].split(".")
            branch = tree
            for step in path:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch[last] = value
    found = _with_lists({key: value for key, value in tree.items() if key.isdecimal()})
    return found if isinstance(found, list) else []


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=lambda key: (len(key), key))]
    return {key: _with_lists(value) for key, value in tree.items()}


def pick(item: Json, *keys: str) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def arguments_of(value: Any) -> Any:
    return {} if value is None else parse_json(value, value) if isinstance(value, str) else value


def result_text(value: Any) -> str:
    """A tool's result as text, out of the wrappers that SDKs put around it."""
    if isinstance(value, dict) and "value" in value and "type" in value:
        return result_text(value["value"])
    if (parts := dicts_in(value)) and all(isinstance(part.get("text"), str) for part in parts):
        return "\n".join(part["text"] for part in parts)
    return value if isinstance(value, str) else json_text(value)


@dataclass
class SpanMessages:
    """Gathers what one request or one reply holds."""

    messages: list[Message] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    provider_tool_calls: list[ToolCall] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    finish_reason: str = ""

    def read(self, value: Any, role: Role) -> None:
        """`role` is that of whatever names none."""
        if isinstance(value, list):
            for item in value:
                self.read(decoded(item), role)
        elif isinstance(value, dict):
            self._read_object(value, role)
        elif isinstance(value, str):
            self.messages.append(Message(role, value))

    def _read_object(self, item: Json, role: Role) -> None:
        self.finish_reason = self.finish_reason or as_text(pick(item, "finish_reason", "finishReason", "stop_reason"))
        key = None if "role" in item or _kind(item) in (*_ASKS, *_ANSWERS) else next(filter(item.get, _LISTS), None)
        if key is None or not isinstance(item[key], list | str):
            self._read_message(item, role)
            return
        body = item | as_dict(item.get("config"))
        if role == "user":
            system = pick(body, "system", "instructions", "system_instruction", "systemInstruction")
            self.read(system or None, "system")
            self.tools += read_tools(body.get("tools"))
        self.read(item[key][:1] if key in ("choices", "candidates") else item[key], role)

    def _read_message(self, item: Json, role: Role) -> None:
        if isinstance(inner := as_dict(item.get("content")).get("parts"), list):  # Gemini
            item = item["content"] | {"parts": inner}
        class_name = item["id"][-1] if isinstance(item.get("id"), list) and item["id"] else ""  # LangChain
        item = _unwrapped(item)
        named = as_text(item.get("role") or item.get("type") or class_name).lower()
        role = _ROLES.get(named.removeprefix("messagerole.").removesuffix("chunk").removesuffix("message"), role)
        content = pick(item, "parts", "contents", "content", "message")
        if role == "tool" and "function" in as_dict(content):  # Langfuse lists LangChain's tools among the messages
            self.tools += read_tools([content])
            return
        extra = as_dict(item.get("additional_kwargs"))
        asked = dicts_in(decoded(pick(item, "tool_calls", "toolCalls") or extra.get("tool_calls")))
        asked += dicts_in([item.get("function_call")]) if "role" in item else []
        if "function_call_name" in item:
            asked.append({"name": item["function_call_name"], "arguments": item.get("function_call_arguments_json")})
        is_part = "role" not in item and not asked and (content is None or _kind(item) in (*_ANSWERS, *_THINKS))
        parts = [item] if is_part else _parts(content)
        self._add(item, "assistant" if _kind(item) in _ASKS else role, parts, [_tool_call(each) for each in asked])

    def _add(self, item: Json, role: Role, parts: list[Any], asked: list[ToolCall]) -> None:
        texts, attachments, before = [], [], len(self.messages) + len(self.reasoning) + len(self.provider_tool_calls)
        for part in (_unwrapped(part) if isinstance(part, dict) else {"text": result_text(part)} for part in parts):
            kind = _kind(part)
            if kind in _PROVIDER_RAN or part.get("providerExecuted"):
                used = _tool_call(part)
                self.provider_tool_calls.append(ToolCall(used.name or kind, used.arguments, used.id, by_provider=True))
            elif ask := part if kind in _ASKS else as_dict(pick(part, "function_call", "functionCall", "toolUse")):
                asked += [new] if (new := _tool_call(ask)) not in asked or not new.id else []
            elif answer := (
                part if kind in _ANSWERS else as_dict(pick(part, "function_response", "functionResponse", "toolResult"))
            ):
                self.messages.append(_result(answer, pick(answer, "response", "result", "output", "content")))
            elif kind in _THINKS or part.get("thought") is True or "reasoningContent" in part:
                self.reasoning.append(as_text(pick(part, "content", "text", "thinking")))
            elif kind in _MEDIA or "inline_data" in part or "inlineData" in part:
                attachments.append(Attachment(as_text(pick(part, "mime_type", "mediaType")) or kind, "", inline=False))
            elif isinstance(text := pick(part, "text", "content", "refusal"), str):
                texts.append(text)
            elif not kind.endswith(("_tool_result", "_tool_call_response")):
                texts.append(json_text(part))
        is_spent = len(self.messages) + len(self.reasoning) + len(self.provider_tool_calls) > before
        if role == "tool" and (texts or not is_spent):
            self.messages.append(_result(item, "\n".join(texts)))
        elif texts or asked or attachments or not is_spent:
            self.messages.append(Message(role, "\n".join(texts), tuple(asked), attachments=tuple(attachments)))


def _kind(item: Json) -> str:
    if "toolName" in item and "type" not in item:  # the AI SDK's lists of tool calls and of results
        return "tool-result" if "output" in item or "result" in item else "tool-call"
    return as_text(item.get("type"))


def _unwrapped(item: Json) -> Json:
    for key in _WRAPPERS:
        if isinstance(inner := item.get(key), dict):
            return {name: value for name, value in item.items() if name not in (key, "type")} | inner
    return item


def _parts(content: Any) -> list[Any]:
    """Some instrumentations put a list of parts into the text. Any other JSON there is what was said."""
    if isinstance(content, str) and content.startswith("[{"):
        parts = dicts_in(parse_json(content))
        kinds = ("text", "input_text", "output_text", *_ASKS, *_ANSWERS, *_THINKS, *_MEDIA)
        keys = ({"text"}, {"toolUse"}, {"toolResult"}, {"reasoningContent"})
        if parts and all(_kind(part) in kinds or set(part) in keys for part in parts):
            return parts
    return content if isinstance(content, list) else [] if content in (None, "") else [content]


def _tool_call(item: Json) -> ToolCall:
    item = _unwrapped(item)
    item = item | as_dict(item.get("function"))
    arguments = arguments_of(pick(item, "arguments", "args", "input", "action"))
    return ToolCall(as_text(pick(item, "name", "toolName")), arguments, as_text(pick(item, *_IDS)))


def _result(item: Json, value: Any) -> Message:
    failed = pick(item, "is_error", "isError") is True or item.get("status") == "error"
    failed = failed or _kind(as_dict(value)).startswith("error-")
    return Message(
        "tool", result_text("" if value is None else value), tool_call_id=as_text(pick(item, *_IDS)), is_error=failed
    )


def read_tools(value: Any) -> Iterator[ToolSpec]:
    value = decoded(value)
    for item in dicts_in([decoded(each) for each in value] if isinstance(value, list) else None):
        if declared := pick(item, "function_declarations", "functionDeclarations"):
            yield from read_tools(declared)
            continue
        tool = as_dict(decoded(as_dict(item.get("tool")).get("json_schema"))) or item
        tool = tool | as_dict(pick(tool, "function", "toolSpec"))
        if name := as_text(tool.get("name")):
            yield ToolSpec(name, as_text(tool.get("description")), as_dict(decoded(pick(tool, *_SCHEMAS))))
