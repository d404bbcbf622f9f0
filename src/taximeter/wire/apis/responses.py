"""OpenAI Responses, and its compaction endpoint."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import groupby

from taximeter.records import Message, ToolCall
from taximeter.wire.apis import common
from taximeter.wire.apis.chat import CLIENT_FIELDS
from taximeter.wire.apis.protocol import ConversationEdits, Post, WireApi
from taximeter.wire.content import plain_message, provider_call, read_arguments, read_content, role_of, tool_result
from taximeter.wire.faults import fault_within
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, is_count, without_fields
from taximeter.wire.shapes import Endpoint, ParsedResponse, Part, ResultChange
from taximeter.wire.usage import add_openai_usage, openai_part

_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_TEXT_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_ARGUMENT_EVENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_STOP_REASONS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
_DEFAULT_IMAGE_MODEL = "gpt-image-1"

# OpenAI's own tools that the caller runs, and where each keeps its arguments.
_BUILT_IN_CALLS = {
    "computer_call": "action",
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
}
_RESULTS = (
    "function_call_output",
    "custom_tool_call_output",
    "computer_call_output",
    "local_shell_call_output",
    "shell_call_output",
    "apply_patch_call_output",
    "tool_search_output",
    "video_metadata_call_output",
    "video_read_call_output",
)
_CLIENT_TOOL_TYPES = ("function", "custom", "computer", "computer_use_preview", "local_shell", "apply_patch")
# What an item of a tool that the provider ran holds besides its arguments.
_OUTCOME_FIELDS = ("error", "output", "outputs", "results", "result", "tools")
_BOOKKEEPING = ("type", "id", "call_id", "status", "execution", "container_id", "caller", "created_by", "fingerprint")


def match(post: Post) -> Endpoint | None:
    if not post.path.endswith(("/responses", "/responses/compact")):
        return None
    asks = ("input", "previous_response_id", "prompt")
    if post.to_provider or (post.names_a_model and any(key in post.body for key in asks)):
        return Endpoint("responses", compacts=post.path.endswith("/compact"))
    return None


def runs_more(body: Json) -> bool:
    hosted = any(tool.get("type", "function") not in _CLIENT_TOOL_TYPES for tool in common.offered_tools(body))
    return hosted or bool(body.get("context_management"))


def without_client_fields(body: Json) -> Json:
    kept = without_fields(body, *CLIENT_FIELDS)
    if isinstance(body.get("input"), list):
        kept["input"] = [item if _is_reference(as_dict(item)) else without_fields(item, "id") for item in body["input"]]
    return kept


def _is_reference(item: Json) -> bool:
    """An item that says nothing but its id stands for one that the provider has stored."""
    return item.keys() <= {"type", "id"}


def read_conversation(body: Json) -> list[Message]:
    messages = [plain_message("system", body.get("instructions"))]
    if isinstance(body.get("input"), str):
        return [*messages, Message("user", body["input"])]
    for from_model, items in groupby(_without_server_calls(dicts_in(body.get("input"))), _is_from_model):
        if not from_model:
            messages += map(_from_caller, items)
        elif (turn := _assistant(list(items))).text or turn.tool_calls:
            messages.append(turn)
    return messages


def read_body(body: Json) -> ParsedResponse:
    # The compaction endpoint's output is the history that it kept, not a reply.
    only_compacts = body.get("object") == "response.compaction"
    items = [] if only_compacts else dicts_in(body.get("output"))
    message = _assistant(items)
    status = as_text(body.get("status")) or None
    error = body.get("error") or ("the response failed" if status == "failed" else None)
    parsed = ParsedResponse(
        model=as_text(body.get("model")),
        response_id=as_text(body.get("id")) or None,
        message=message,
        provider_tool_calls=_provider_calls(items),
        reasoning=_reasoning(items),
        native={"output": dicts_in(body.get("output"))},
        stop_reason="compaction" if only_compacts else _stop_reason(body, items, message),
        raw_stop_reason=status,
        compacted=only_compacts or any(item.get("type") == "compaction" for item in items),
        complete=isinstance(body.get("output"), list),
        fault=fault_within({"error": error}) if error else None,
    )
    usage, tier = as_dict(body.get("usage")), as_text(body.get("service_tier"))
    add_openai_usage(parsed, usage, tier, _fees(body, items), _image_parts(body))
    return parsed


class ResponsesStream:
    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._items: dict[int, Json] = {}
        self._pieces: dict[int, list[str]] = defaultdict(list)

    def add(self, event: Json) -> str:
        kind, index = event.get("type"), as_count(event.get("output_index"))
        if kind in _TEXT_EVENTS or kind in _ARGUMENT_EVENTS:
            piece = as_text(event.get("delta"))
            self._pieces[index].append(piece)
            return piece if kind in _TEXT_EVENTS else ""
        if kind in ("response.output_item.added", "response.output_item.done"):
            self._items[index] = as_dict(event.get("item"))
            self._pieces.pop(index, None)
        elif response := as_dict(event.get("response")):
            self._body = response
            self.ended = self.ended or kind in _FINAL_EVENTS
        return ""

    def parsed(self) -> ParsedResponse:
        output = self._body.get("output") if self.ended else None
        items = output or [self._so_far(index) for index in sorted({*self._items, *self._pieces})]
        return replace(read_body({**self._body, "output": items}), complete=self.ended)

    def _so_far(self, index: int) -> Json:
        item = self._items.get(index, {"type": "message", "role": "assistant"})
        if index not in self._pieces:
            return item
        name = {"function_call": "arguments", "custom_tool_call": "input"}.get(as_text(item.get("type")), "content")
        return {**item, name: "".join(self._pieces[index])}


def _without_server_calls(items: list[Json]) -> list[Json]:
    """A hosted shell's output is marked as the server's only through its call."""
    call_ids = [item["call_id"] for item in items if item.get("call_id") and _ran_on_server(item)]
    return [item for item in items if item.get("execution") != "server" and item.get("call_id") not in call_ids]


def _is_from_model(item: Json) -> bool:
    return item.get("type") not in _RESULTS and bool(item.get("role", "assistant") == "assistant")


def _ran_on_server(item: Json) -> bool:
    container = as_dict(item.get("environment")).get("type") == "container_reference"
    return container or item.get("execution") == "server"


def _from_caller(item: Json) -> Message:
    if item.get("type") in _RESULTS:
        output = item.get("output", item.get("tools"))
        return tool_result(item.get("call_id") or item.get("id"), output, item.get("status") == "failed" or None)
    return plain_message(role_of(item), item.get("content"))


def _assistant(items: list[Json]) -> Message:
    texts = (read_content(item.get("content"), "assistant")[0] for item in items if _is_message(item))
    return Message("assistant", "".join(texts), tuple(call for item in items if (call := _tool_call(item))))


def _is_message(item: Json) -> bool:
    return bool(item.get("type", "message") == "message")


def _tool_call(item: Json) -> ToolCall | None:
    kind, call_id = as_text(item.get("type")), as_text(item.get("call_id"))
    if kind == "function_call":
        return ToolCall(as_text(item.get("name")), read_arguments(item.get("arguments")), call_id)
    if kind == "custom_tool_call":
        return ToolCall(as_text(item.get("name")), as_text(item.get("input")), call_id)
    is_built_in = kind in _BUILT_IN_CALLS or (kind.endswith("_call") and item.get("execution") == "client")
    if is_built_in and not _ran_on_server(item):
        arguments = item.get(_BUILT_IN_CALLS.get(kind, "arguments")) or item.get("actions")
        return ToolCall(kind.removesuffix("_call"), read_arguments(arguments), call_id)
    return None


def _provider_calls(items: list[Json]) -> tuple[ToolCall, ...]:
    """Every call that is not the caller's to run, so that a tool newer than this module is seen too."""
    outputs = {as_text(item.get("call_id")): item for item in items if as_text(item.get("type")).endswith("_output")}
    return tuple(
        _provider_call(item, outputs.get(as_text(item.get("call_id")), item))
        for item in items
        if (as_text(item.get("type")).endswith("_call") or item.get("type") == "program") and not _tool_call(item)
    )


def _provider_call(item: Json, outcome: Json) -> ToolCall:
    kind = item["type"].removesuffix("_call")
    arguments = item.get("arguments", item.get("action")) if kind != "image_generation" else None
    if arguments is None:
        arguments = {k: v for k, v in item.items() if v is not None and k not in (*_BOOKKEEPING, *_OUTCOME_FIELDS)}
    # An image is not text, and may be megabytes.
    shown = ("error",) if kind == "image_generation" else _OUTCOME_FIELDS
    result = next((outcome[key] for key in shown if outcome.get(key) is not None), None)
    exits = [as_dict(each.get("outcome")) for each in dicts_in(outcome.get("output"))]
    failed = (
        bool(outcome.get("error"))
        or "failed" in (item.get("status"), outcome.get("status"))
        or any(each.get("exit_code") or each.get("type") == "timeout" for each in exits)
    )
    name, call_id = as_text(item.get("name")) or kind, item.get("call_id") or item.get("id")
    return provider_call(name, arguments, call_id, result, failed=failed)


def _results(body: Json) -> list[Json]:
    return [item for item in _without_server_calls(dicts_in(body.get("input"))) if item.get("type") in _RESULTS]


def _changed_result(item: Json, change: ResultChange) -> Json | None:
    kind, output = item["type"], item.get("output")
    if kind.startswith(("computer_", "tool_search_", "video_")):
        return None
    if kind == "shell_call_output":
        outcome = {"type": "exit", "exit_code": int(change.is_error)}
        added = {"stdout": change.text, "stderr": "", "outcome": outcome}
        return {**item, "output": [*(dicts_in(output) if change.append else ()), added]}
    changed = {**item, "output": common.changed_content(output, change, "input_text")}
    if kind == "apply_patch_call_output" and (change.is_error or not change.append):
        changed["status"] = "failed" if change.is_error else "completed"
    return changed


def _reasoning(items: list[Json]) -> str:
    thoughts = [item for item in items if item.get("type") == "reasoning"]
    parts = [part for item in thoughts for part in dicts_in(item.get("content")) or dicts_in(item.get("summary"))]
    return "\n\n".join(text for part in parts if (text := as_text(part.get("text"))))


def _stop_reason(body: Json, items: list[Json], message: Message) -> str | None:
    status = as_text(body.get("status"))
    if status == "incomplete":
        reason = as_text(as_dict(body.get("incomplete_details")).get("reason"))
        return _STOP_REASONS.get(reason, reason or status)
    if status == "in_progress" or not (status or items):
        return None
    if status not in ("completed", ""):
        return status
    if any(part.get("type") == "refusal" for item in items for part in dicts_in(item.get("content"))):
        return "refusal"
    return "tool_use" if message.tool_calls else "end_turn"


def _fees(body: Json, items: list[Json]) -> dict[str, int]:
    searches = as_dict(as_dict(body.get("tool_usage")).get("web_search")).get("num_requests")
    if not is_count(searches):
        actions = [as_dict(item.get("action")) for item in items if item.get("type") == "web_search_call"]
        searches = sum(action.get("type", "search") == "search" for action in actions)
    file_searches = sum(item.get("type") == "file_search_call" for item in items)
    return {"web_searches": as_count(searches), "storage_searches": file_searches}


def _image_parts(body: Json) -> list[Part]:
    """The image tool runs a model of its own, whose tokens are not in `usage`."""
    part = openai_part(as_dict(as_dict(body.get("tool_usage")).get("image_gen")))
    if part is None or not (part.usage.input_tokens or part.usage.output_tokens):
        return []
    tool = next((tool for tool in dicts_in(body.get("tools")) if tool.get("type") == "image_generation"), {})
    return [replace(part, model=as_text(tool.get("model")) or _DEFAULT_IMAGE_MODEL)]


API = WireApi(
    name="responses",
    match=match,
    history_key="input",
    prompt_keys=("instructions", "input", "tools"),
    read_conversation=read_conversation,
    links_turns=lambda body: any(map(_ran_on_server, dicts_in(body.get("input")))),
    read_tools=common.read_tools,
    output_limit_fields=("max_output_tokens",),
    stored_input_fields=("previous_response_id", "conversation", "prompt"),
    runs_more=runs_more,
    without_client_fields=without_client_fields,
    read_body=read_body,
    new_stream=ResponsesStream,
    error_body=common.openai_error,
    edits=ConversationEdits(
        without_tool=common.without_tool,
        without_system=partial(common.without_system, history_key="input"),
        results=_results,
        changed_result=_changed_result,
    ),
)
