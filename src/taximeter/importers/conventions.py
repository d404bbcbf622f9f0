"""What a span means in the GenAI, OpenLLMetry, OpenInference, Vercel and Langfuse conventions.

They mix within one file, and even within one span, so each fact is looked up under all of its names.
"""

import re
from dataclasses import replace
from typing import Any, Literal

from taximeter.importers.messages import SpanMessages, arguments_of, decoded, nested, pick, read_tools, result_text
from taximeter.importers.spans import ExportedSpan
from taximeter.importers.usage import token_counts
from taximeter.records import ToolCall, ToolSpec
from taximeter.wire.lenient_json import Json, as_dict, as_text, dicts_in

SpanKind = Literal["chat", "embeddings", "rerank", "tool", "agent", "other"]
MODEL_CALLS = ("chat", "embeddings", "rerank")

ANSWERED_MODEL = ("gen_ai.response.model", "ai.response.model", "llm.model_name", "langfuse.observation.model.name")
ASKED_MODEL = ("gen_ai.request.model", "ai.model.id", "embedding.model_name", "reranker.model_name")

_KIND_NAMES = ("gen_ai.operation.name", "openinference.span.kind", "llm.request.type", "traceloop.span.kind")
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "llm", "generation"), "chat"),
    **dict.fromkeys(("embeddings", "embedding"), "embeddings"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("chain", "workflow", "task", "invoke_workflow", "create_agent", "retriever"), "other"),
    "rerank": "rerank",
}
_VERCEL = re.compile(r"ai\.(?:toolCall|(?:generate|stream)(?:Text|Object)|embed(?:Many)?|rerank)(?:\.do\w+)?\b")
_INPUTS = ("langfuse.observation.input", "input.value", "traceloop.entity.input")
_OUTPUTS = ("langfuse.observation.output", "output.value", "traceloop.entity.output")
_EVENTS_WITH_ATTRIBUTES = ("gen_ai.client.inference.operation.details", "gen_ai.content.")
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_NOT_SETTINGS = ("tools", "available_tools", "messages", "instructions", "system_instruction")
_WITHHELD = ("__REDACTED__", "{}", "<not serializable>")


def with_event_attributes(span: ExportedSpan) -> ExportedSpan:
    """Some events only carry attributes that were too large for their span."""
    moved = [fields for name, fields in span.events if name.startswith(_EVENTS_WITH_ATTRIBUTES)]
    if not moved:
        return span
    return replace(span, attributes={key: value for each in (*moved, span.attributes) for key, value in each.items()})


def kind_of(span: ExportedSpan) -> SpanKind:
    if operation := vercel_operation(span):
        if operation == "ai.toolCall":
            return "tool"
        if ".do" not in operation:
            return "other"
        return "embeddings" if "Embed" in operation else "rerank" if "Rerank" in operation else "chat"
    model = span.text(*ANSWERED_MODEL, *ASKED_MODEL)
    named = next((_KINDS[word] for name in _KIND_NAMES if (word := span.text(name).lower()) in _KINDS), None)
    if named is None and span.first("gen_ai.tool.name") and not model:
        named = "tool"
    named = named or _KINDS.get(span.text("langfuse.observation.type").lower())
    if named is None and span.first("agent_name", "gen_ai.agent.name") and span.name.endswith(" run"):  # Pydantic AI
        return "agent"
    if named is None and (model or span.first("llm.request.type")) and token_counts(span):
        named = "chat"
    if named == "tool" and "(merged" in span.name:  # ADK repeats parallel tools in one more span
        return "other"
    if "._prepare_" in span.name and not token_counts(span):  # LlamaIndex marks this step as a model call
        return "other"
    return "embeddings" if named == "chat" and "embed" in model.lower() else named or "other"


def vercel_operation(span: ExportedSpan) -> str:
    match = _VERCEL.match(span.text("ai.operationId", "operation.name") or span.name)
    return match[0] if match else ""


def agent_name(span: ExportedSpan) -> str:
    named = span.text("gen_ai.agent.name", "agent.name", "agent_name", "traceloop.entity.name")
    return named or span.name.removeprefix("invoke_agent ")


def request_of(span: ExportedSpan) -> SpanMessages | None:
    """None if the messages were not exported."""
    events = [message for name, message in _message_events(span) if name != "choice"]
    said = (
        span.first("gen_ai.input.messages", "ai.prompt.messages")
        or nested(span.attributes, "gen_ai.prompt")
        or nested(span.attributes, "llm.input_messages")
        or events
        or span.first("gen_ai.prompt", "gcp.vertex.agent.llm_request", "llm.prompts", "ai.prompt", *_INPUTS)
    )
    if not said or said in _WITHHELD:
        return None
    request, body = SpanMessages(), decoded(said)
    if isinstance(body, dict) and "prompt" in body:
        body = body | {"messages": body["prompt"]}
    request.read(body, "user")
    if not any(message.text not in ("", *_WITHHELD) or message.attachments for message in request.messages):
        return None  # only the roles were exported
    system = span.first("gen_ai.system_instructions") or pick(_parameters(span), "instructions", "system_instruction")
    if system and request.messages[0].role != "system":
        instructions = SpanMessages()
        instructions.read(decoded(system), "system")
        request.messages[:0] = instructions.messages
    return request


def reply_of(span: ExportedSpan) -> SpanMessages | None:
    """None if the reply was not exported."""
    vercel = {"content": span.first("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")}
    vercel["tool_calls"] = span.first("ai.response.toolCalls", "ai.result.toolCalls")
    said = (
        span.first("gen_ai.output.messages")
        or nested(span.attributes, "gen_ai.completion")
        or nested(span.attributes, "llm.output_messages")
        or (any(vercel.values()) and {"role": "assistant", **vercel})
        or [message for name, message in _message_events(span) if name == "choice"][:1]
        or span.first("gen_ai.completion", "gcp.vertex.agent.llm_response", *_OUTPUTS)
    )
    if not said or said in _WITHHELD:
        return None
    reply = SpanMessages()
    reply.read(decoded(said), "assistant")
    is_said = any(message.text not in ("", *_WITHHELD) or message.tool_calls for message in reply.messages)
    return reply if is_said or reply.provider_tool_calls else None


def _message_events(span: ExportedSpan) -> list[tuple[str, Json]]:
    """The older GenAI conventions have an event for each message. Pydantic AI lists them in an attribute."""
    listed = [(as_text(each.get("event.name")), each) for each in dicts_in(decoded(span.first("events")))]
    found = []
    for name, fields in (*span.events, *listed):
        if match := re.fullmatch(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)", name):
            body = as_dict(decoded(pick(fields, "gen_ai.event.content", "event.body"))) or fields
            if isinstance(inner := decoded(body.get("message")), dict):
                body = body | {"message": inner}
            found.append((match[1] or "choice", {"role": match[1] or "assistant", **body}))
    return found


def offered_tools(span: ExportedSpan) -> tuple[ToolSpec, ...]:
    return tuple(
        read_tools(
            span.first("gen_ai.tool.definitions", "ai.prompt.tools", "gen_ai.request.available_tools", "tools")
            or nested(span.attributes, "llm.request.functions")
            or nested(span.attributes, "llm.tools")
            or as_dict(decoded(span.first("model_request_parameters"))).get("function_tools")
            or _parameters(span).get("tools")
        )
    )


def _parameters(span: ExportedSpan) -> Json:
    return as_dict(decoded(span.first("llm.invocation_parameters", "langfuse.observation.model.parameters")))


def settings_of(span: ExportedSpan) -> Json:
    settings = _parameters(span)
    prefix = "gen_ai.request."
    settings = settings | {
        key.removeprefix(prefix): each for key, each in span.attributes.items() if key.startswith(prefix)
    }
    if asked := span.text(*ASKED_MODEL):
        settings["model"] = asked
    return {key: value for key, value in settings.items() if value is not None and key not in _NOT_SETTINGS}


def tool_run(span: ExportedSpan) -> ToolCall:
    """A tool's span as a tool call. Its arguments are None if they were not exported."""
    events = dict(_message_events(span))
    given = span.first("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "tool_arguments")
    given = given or span.first("gcp.vertex.agent.tool_call_args", *_INPUTS) or events.get("tool", {}).get("content")
    arguments = None if given is None else arguments_of(decoded(given))
    if isinstance(arguments, dict) and "kwargs" in arguments and arguments.get("args") == []:
        arguments = arguments["kwargs"]
    result = span.first("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "tool_response")
    result = span.first("gcp.vertex.agent.tool_response", *_OUTPUTS) if result is None else result
    result = decoded(events.get("choice", {}).get("message")) if result is None else result
    if isinstance(result, str) and result.startswith('"'):
        result = decoded(result)
    return ToolCall(
        span.text(*_TOOL_NAMES) or span.name.removeprefix("execute_tool "),
        arguments,
        span.text("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id"),
        result=None if result is None else result_text(result),
        is_error=span.error is not None,
        by_provider=span.first("taximeter.tool.by_provider") is True,
        original_result=span.text("taximeter.tool.original_result") or None,
    )


def said_to(span: ExportedSpan) -> Any:
    """What a span around the model calls was given, or None."""
    return decoded(span.first(*_INPUTS))


def said_by(span: ExportedSpan) -> Any:
    """What a span around the model calls returned, or None."""
    return decoded(span.first("final_result", *_OUTPUTS))
