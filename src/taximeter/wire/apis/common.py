"""The tool lists, system messages and tool results that most APIs spell as OpenAI's Chat does, or nearly."""

from collections.abc import Callable
from typing import Any

from taximeter.records import ToolSpec
from taximeter.wire.content import SYSTEM_ROLES, is_parts
from taximeter.wire.lenient_json import Json, as_dict, as_text, dicts_in, json_text, without_fields
from taximeter.wire.shapes import ResultChange

_NEED_TOOLS = ("tools", "functions", "tool_choice", "function_call", "parallel_tool_calls", "strict_tools")


def read_tools(body: Json) -> list[ToolSpec]:
    return [_tool_spec(tool) for tool in offered_tools(body)]


def offered_tools(body: Json) -> list[Json]:
    """Each tool's definition, with those in a namespace taken out of it."""
    tools = dicts_in(body.get("tools")) + dicts_in(body.get("functions"))
    return [each for tool in tools for each in (dicts_in(tool.get("tools")) or [tool])]


def without_tool(body: Json, name: str, any_tool: Any = "auto") -> Json:
    """`any_tool` is the `tool_choice` that leaves the choice to the model."""
    edited = {key: _without(value, name) if key in ("tools", "functions") else value for key, value in body.items()}
    if not (edited.get("tools") or edited.get("functions")):
        return without_fields(edited, *_NEED_TOOLS)
    for key in ("tool_choice", "function_call"):
        if isinstance(body.get(key), dict):
            edited[key] = _choice_without(body[key], name) or any_tool
    return edited


def without_system(body: Json, history_key: str = "messages") -> Json:
    edited = without_fields(body, "system", "instructions")
    if isinstance(body.get(history_key), list):
        kept = [item for item in body[history_key] if as_dict(item).get("role") not in SYSTEM_ROLES]
        # An empty conversation would be refused, and the refusal mistaken for a check that noticed.
        edited[history_key] = kept or [{"role": "user", "content": "."}]
    return edited


def tool_messages(body: Json) -> list[Json]:
    return [message for message in dicts_in(body.get("messages")) if message.get("role") in ("tool", "function")]


def changed_tool_message(message: Json, change: ResultChange) -> Json:
    """These APIs have no error flag, but some clients add one."""
    kept = message if change.append else without_fields(message, "is_error", "status", "images")
    return {**kept, "content": changed_content(message.get("content"), change)}


def changed_content(content: Any, change: ResultChange, text_type: str = "text") -> Any:
    """A result's text or list of parts after a change."""
    if not (change.append and content):
        return change.text
    if isinstance(content, list) and is_parts(content):
        return [*content, {"type": text_type, "text": change.text}]
    return f"{content if isinstance(content, str) else json_text(content)}\n\n{change.text}"


def dropping(*paths: str) -> Callable[[Json], Json]:
    return lambda body: without_fields(body, *paths)


def openai_error(message: str) -> Json:
    return {"error": {"type": "invalid_request_error", "message": message, "param": None, "code": None}}


def _name(tool: Json) -> str:
    """The name in a tool's definition or in a `tool_choice`. A provider's own tool may have only a type."""
    return as_text(_definition(tool).get("name")) or as_text(tool.get("type"))


def _definition(tool: Json) -> Json:
    return as_dict(tool.get("function") or tool.get("custom")) or tool


def _tool_spec(tool: Json) -> ToolSpec:
    definition = _definition(tool)
    parameters = as_dict(definition.get("input_schema") or definition.get("parameters"))
    return ToolSpec(_name(tool), as_text(definition.get("description")), parameters)


def _without(tools: Any, name: str) -> list[Json]:
    kept = []
    for tool in dicts_in(tools):
        if not dicts_in(tool.get("tools")):
            kept += [tool] if _name(tool) != name else []
        elif members := [member for member in dicts_in(tool["tools"]) if _name(member) != name]:
            kept.append({**tool, "tools": members})
    return kept


def _choice_without(choice: Json, name: str) -> Json | None:
    if allowed := as_dict(choice.get("allowed_tools")):
        return next(({**choice, "allowed_tools": rest} for rest in _without([allowed], name)), None)
    return next(iter(_without([choice], name)), None)
