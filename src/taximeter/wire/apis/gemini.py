"""Gemini's generateContent, on AI Studio and Vertex. Of several candidates, the first is the reply."""

import re
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from taximeter.records import Attachment, Message, ToolCall, ToolSpec
from taximeter.records.messages import Role
from taximeter.wire.apis import common
from taximeter.wire.apis.gemini_billing import add_gemini_usage, read_provider_calls
from taximeter.wire.apis.pairing import UnansweredCalls, numbered
from taximeter.wire.apis.protocol import ConversationEdits, Post, WireApi
from taximeter.wire.content import read_arguments, reads_as_error
from taximeter.wire.faults import fault_within
from taximeter.wire.lenient_json import Json, as_dict, as_text, dicts_in, is_count, json_text, without_fields
from taximeter.wire.shapes import Endpoint, ParsedResponse, ResultChange

_SYSTEM_KEYS = ("systemInstruction", "system_instruction")
_CLIENT_TOOLS = ("function_declarations", "computer_use")
# A result has to be an object, so clients wrap a plain value under one of these keys.
_WRAPPERS = ("output", "result", "return_value", "content", "error")
# With `enum-encoding=int` a reason is its number. AI Studio and Vertex number the others differently.
_STOP_REASONS = {
    **dict.fromkeys(("STOP", "1"), "end_turn"),
    **dict.fromkeys(("MAX_TOKENS", "2"), "max_tokens"),
    **dict.fromkeys(("SAFETY", "3", "RECITATION", "4", "BLOCKLIST", "7", "PROHIBITED_CONTENT", "8"), "refusal"),
    **dict.fromkeys(("SPII", "MODEL_ARMOR", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), "refusal"),
}
_PATH_STEP = re.compile(r"\.([^.\[]+)|\['(.*?)'\]|\[(\d{1,6})\]")


def match(post: Post) -> Endpoint | None:
    return Endpoint("gemini") if post.path.endswith((":generateContent", ":streamGenerateContent")) else None


def read_conversation(body: Json) -> list[Message]:
    instruction = _get(body, "systemInstruction")
    messages = [
        Message("system", instruction) if isinstance(instruction, str) else said("system", parts_of(instruction))
    ]
    unanswered = UnansweredCalls()
    # A client that streams keeps each chunk of the model's turn as a content of its own.
    for from_model, contents in groupby(_listed(body.get("contents")), _is_from_model):
        if from_model:
            turn = _assistant([part for content in contents for part in parts_of(content)])
            unanswered = UnansweredCalls(turn.tool_calls)
            messages.append(replace(turn, tool_calls=numbered(turn.tool_calls)))
            continue
        for content in contents:
            parts, results = parts_of(content), _results_in(content)
            messages += [_result(part, unanswered) for part in results]
            if len(results) < len(parts) or not parts:
                messages.append(said("user", parts))
    return messages


def read_tools(body: Json) -> list[ToolSpec]:
    """A tool that Google runs is named by its key, such as `google_search`."""
    specs = []
    for kind, value in _tool_kinds(body):
        if kind != "function_declarations":
            specs.append(ToolSpec(kind))
            continue
        for tool in _listed(value):
            parameters = as_dict(tool.get("parameters") or _get(tool, "parametersJsonSchema"))
            specs.append(ToolSpec(as_text(tool.get("name")), as_text(tool.get("description")), parameters))
    return specs


def read_body(body: Json) -> ParsedResponse:
    candidate = _first_candidate(body)
    parts = parts_of(candidate.get("content"))
    turn = _assistant(parts)
    blocked = _enum(as_dict(body.get("promptFeedback")).get("blockReason"))
    finish_reason = _enum(candidate.get("finishReason"))
    stop_reason = "refusal" if blocked else _STOP_REASONS.get(finish_reason, finish_reason.lower()) or None
    parsed = ParsedResponse(
        model=as_text(body.get("modelVersion")),
        response_id=as_text(body.get("responseId")) or None,
        message=replace(turn, tool_calls=numbered(turn.tool_calls)),
        provider_tool_calls=read_provider_calls(candidate),
        reasoning="".join(as_text(part.get("text")) for part in parts if part.get("thought")),
        native={"role": "model", "parts": parts},
        stop_reason="tool_use" if stop_reason == "end_turn" and turn.tool_calls else stop_reason,
        raw_stop_reason=blocked or finish_reason or None,
        complete=bool(candidate or blocked or body.get("usageMetadata")),
        fault=fault_within(body) if body.get("error") else None,
    )
    add_gemini_usage(parsed, as_dict(body.get("usageMetadata")), candidate)
    return parsed


class GeminiStream:
    """Each event is a whole response with the next parts and the usage so far. No event is marked as the last."""

    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._open_call: Json | None = None
        self._usage_is_stale = False

    def add(self, event: Json) -> str:
        candidate, usage = _first_candidate(event), as_dict(event.get("usageMetadata"))
        parts = parts_of(candidate.get("content"))
        counted = is_count(usage.get("totalTokenCount", usage.get("promptTokenCount")))
        self._body.update({key: value for key, value in event.items() if value and key != "usageMetadata"})
        if counted:
            self._body["usageMetadata"] = usage
        self._usage_is_stale = not counted and (self._usage_is_stale or any(any(p.values()) for p in parts))
        for key, value in candidate.items():
            self._candidate[key] = {**as_dict(self._candidate.get(key)), **value} if isinstance(value, dict) else value
        for part in parts:
            self._add_part(part)
        # An agent may run its tools, and so its subagents, before it reads on to the end of the body.
        if counted and candidate.get("finishReason") and any("functionCall" in part for part in self._parts):
            self.ended = True
        return _assistant(parts).text

    def parsed(self) -> ParsedResponse:
        candidate = {**self._candidate, "content": {"parts": _with_joined_text(self._parts)}}
        parsed = read_body({**self._body, "candidates": [candidate]})
        finished = parsed.raw_stop_reason is not None
        stale = finished and self._usage_is_stale and parsed.usage is not None
        return replace(parsed, complete=finished, unreported=("output",) if stale else parsed.unreported)

    def _add_part(self, part: Json) -> None:
        """Vertex can send a call in pieces: its name, then its arguments by their paths, then an empty call."""
        piece = part.get("functionCall")
        if not isinstance(piece, dict):
            self._parts.append(part)
            return
        call = self._open_call
        if call is None or piece.get("name"):
            call = without_fields(piece, "partialArgs", "willContinue")
            self._parts.append({**part, "functionCall": call})
        for argument in dicts_in(piece.get("partialArgs")):
            steps = [int(n) if n else a or b for a, b, n in _PATH_STEP.findall(as_text(argument.get("jsonPath")))]
            value = next(
                (argument[key] for key in ("stringValue", "numberValue", "boolValue") if key in argument), None
            )
            call["args"] = _with_piece(call.get("args"), steps[:100], value)
        self._open_call = call if piece.get("willContinue") else None


def _with_piece(whole: Any, steps: list[str | int], value: Any) -> Any:
    if not steps:
        return whole + as_text(value) if isinstance(whole, str) else value
    step, *rest = steps
    if isinstance(step, str):
        return {**as_dict(whole), step: _with_piece(as_dict(whole).get(step), rest, value)}
    items = whole if isinstance(whole, list) else []
    return [*items[:step], _with_piece(items[step] if step < len(items) else None, rest, value), *items[step + 1 :]]


def _with_joined_text(parts: list[Json]) -> list[Json]:
    """A part with a signature has to go back as it came, so only plain text is joined."""
    joined = []
    for (plain, _), run in groupby(parts, lambda part: (part.keys() <= {"text", "thought"}, part.get("thought"))):
        group = list(run)
        text = "".join(as_text(part.get("text")) for part in group)
        joined += group if not plain else [{**group[0], "text": text}] if text else []
    return joined


def parts_of(content: Any) -> list[Json]:
    return _listed(as_dict(content).get("parts"))


def said(role: Role, parts: list[Json]) -> Message:
    texts = [text for part in parts if not part.get("thought") and (text := as_text(part.get("text")))]
    attachments = tuple(attachment for part in parts if (attachment := _attachment(part)))
    return Message(role, ("" if role == "assistant" else "\n\n").join(texts), attachments=attachments)


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", name)


def _key(parent: Json, name: str) -> str:
    """A request may spell any key in camel case or in snake case."""
    return name if name in parent else _snake_case(name)


def _get(parent: Json, name: str) -> Any:
    return parent.get(_key(parent, name))


def _listed(value: Any) -> list[Json]:
    """A request may give one object in place of a list of them."""
    return [value] if isinstance(value, dict) else dicts_in(value)


def _enum(value: Any) -> str:
    return str(value) if is_count(value) and value else as_text(value)


def _is_from_model(content: Json) -> bool:
    return content.get("role") in ("model", "assistant") and not _results_in(content)


def _first_candidate(body: Json) -> Json:
    return next((candidate for candidate in dicts_in(body.get("candidates")) if not candidate.get("index")), {})


def _tool_kinds(body: Json) -> list[tuple[str, Any]]:
    tools = _listed(body.get("tools"))
    return [(_snake_case(key), value) for tool in tools for key, value in tool.items() if value is not None]


def _assistant(parts: list[Json]) -> Message:
    """The model's message. A tool call that was sent without an id has none yet."""
    calls = [call for part in parts if (call := as_dict(_get(part, "functionCall")))]
    tool_calls = [ToolCall(as_text(c.get("name")), read_arguments(c.get("args")), as_text(c.get("id"))) for c in calls]
    return replace(said("assistant", parts), tool_calls=tuple(tool_calls))


def _attachment(part: Json) -> Attachment | None:
    source = as_dict(_get(part, "inlineData") or _get(part, "fileData"))
    inline, uri = as_text(source.get("data")), as_text(_get(source, "fileUri"))
    media_type = as_text(_get(source, "mimeType")) or "application/octet-stream"
    return Attachment(media_type, inline or uri, inline=bool(inline)) if inline or uri else None


def _results_in(content: Json) -> list[Json]:
    return [part for part in parts_of(content) if isinstance(_get(part, "functionResponse"), dict)]


def _result(part: Json, unanswered: UnansweredCalls) -> Message:
    result = _get(part, "functionResponse")
    text, failed = _result_text(result.get("response"))
    call_id = unanswered.answer(as_text(result.get("id")), as_text(result.get("name")))
    return replace(said("tool", parts_of(result)), text=text, tool_call_id=call_id, is_error=failed)


def _result_text(response: Any) -> tuple[str, bool]:
    """A result's text, and whether it is an error."""
    whole = "" if response is None else json_text(response)
    key, value = next(iter(response.items())) if isinstance(response, dict) and len(response) == 1 else ("", None)
    if key not in _WRAPPERS:
        return whole, reads_as_error(whole)
    text = value if isinstance(value, str) else json_text(value)
    return text, reads_as_error(text) or reads_as_error(whole)


def _changed_result(part: Json, change: ResultChange) -> Json:
    key = _key(part, "functionResponse")
    if not change.append:
        result, text, failed = without_fields(part[key], "parts"), change.text, change.is_error
    else:
        result, (old, failed) = part[key], _result_text(part[key].get("response"))
        text, failed = "\n\n".join(filter(None, (old, change.text))), failed or change.is_error
    return {**part, key: {**result, "response": {"error" if failed else "output": text}}}


def _without_tool(body: Json, name: str) -> Json:
    tools = [kept for tool in _listed(body.get("tools")) if (kept := _tool_without(tool, name))]
    edited = {**body, "tools": tools} if tools else without_fields(body, "tools")
    config_key = _key(body, "toolConfig")
    config = as_dict(body.get(config_key))
    calling_key = _key(config, "functionCallingConfig")
    calling = as_dict(config.get(calling_key))
    names_key = _key(calling, "allowedFunctionNames")
    allowed = calling[names_key] if isinstance(calling.get(names_key), list) else []
    others = [each for each in allowed if each != name]
    if others:
        return {**edited, config_key: {**config, calling_key: {**calling, names_key: others}}}
    if allowed or not any(_get(tool, "functionDeclarations") for tool in tools):
        has_more = len(config) > 1
        return without_fields(edited, f"{config_key}.{calling_key}" if has_more else config_key)
    return edited


def _tool_without(tool: Json, name: str) -> Json:
    key = _key(tool, "functionDeclarations")
    kept = {kind: value for kind, value in tool.items() if kind != key and _snake_case(kind) != name}
    declarations = [each for each in _listed(tool.get(key)) if each.get("name") != name]
    return {**kept, key: declarations} if declarations else kept


def _in_both_cases(*paths: str) -> tuple[str, ...]:
    return (*paths, *map(_snake_case, paths))


def _in_generation_config(name: str) -> tuple[str, ...]:
    return tuple(f"{config}.{key}" for config in _in_both_cases("generationConfig") for key in _in_both_cases(name))


API = WireApi(
    name="gemini",
    match=match,
    history_key="contents",
    prompt_keys=(*_SYSTEM_KEYS, "contents", "tools"),
    read_conversation=read_conversation,
    read_tools=read_tools,
    output_limit_fields=_in_generation_config("maxOutputTokens"),
    choices_fields=_in_generation_config("candidateCount"),
    stored_input_fields=_in_both_cases("cachedContent"),
    runs_more=lambda body: any(kind not in _CLIENT_TOOLS for kind, _ in _tool_kinds(body)),
    # Clients invent new ids for the same calls on each run.
    without_client_fields=common.dropping(
        "labels", *_in_both_cases("contents[].parts[].functionCall.id", "contents[].parts[].functionResponse.id")
    ),
    read_body=read_body,
    new_stream=GeminiStream,
    has_final_event=False,
    error_body=lambda message: {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}},
    edits=ConversationEdits(
        without_tool=_without_tool,
        without_system=common.dropping(*_SYSTEM_KEYS),
        results=lambda body: [part for content in _listed(body.get("contents")) for part in _results_in(content)],
        changed_result=_changed_result,
    ),
)
