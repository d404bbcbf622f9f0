"""Reading a request, or a saved transcript in the form of one."""

from itertools import takewhile
from typing import Any

from taximeter.records import ToolSpec
from taximeter.wire.apis import chat, messages, responses
from taximeter.wire.lenient_json import Json, as_dict, as_text, dicts_in
from taximeter.wire.shapes import Api, Prompt

_CONVERSATION = {
    "messages": (messages.read_conversation, ("system", "messages", "tools")),
    "chat": (chat.read_conversation, ("messages", "tools", "functions")),
    "responses": (responses.read_conversation, ("instructions", "input", "tools")),
}


def read_request(api: Api, body: Any) -> Prompt:
    """Never raises: what has the wrong shape is left out."""
    body = as_dict(body)
    read_conversation, keys_read = _CONVERSATION[api]
    conversation = read_conversation(body)
    leading = list(takewhile(lambda message: message.role == "system", conversation))
    return Prompt(
        model=as_text(body.get("model")),
        system="\n\n".join(message.text for message in leading if message.text),
        messages=tuple(conversation[len(leading) :]),
        tools=tuple(_tool_spec(tool) for tool in _offered(body)),
        settings={key: value for key, value in body.items() if key not in keys_read},
    )


def tool_name(tool: Json) -> str:
    """The name in a tool's definition or in a `tool_choice`. A provider's own tool may have only a type."""
    return as_text(_definition(tool).get("name")) or as_text(tool.get("type"))


def _offered(body: Json) -> list[Json]:
    tools = dicts_in(body.get("tools")) + dicts_in(body.get("functions"))
    return [each for tool in tools for each in (dicts_in(tool.get("tools")) or [tool])]


def _definition(tool: Json) -> Json:
    return as_dict(tool.get("function") or tool.get("custom")) or tool


def _tool_spec(tool: Json) -> ToolSpec:
    definition = _definition(tool)
    parameters = as_dict(definition.get("input_schema") or definition.get("parameters"))
    return ToolSpec(tool_name(tool), as_text(definition.get("description")), parameters)
