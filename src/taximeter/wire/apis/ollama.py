"""Ollama's own `/api/chat` and `/api/generate`. Its `/v1` paths are OpenAI's Chat and Anthropic's Messages."""

from collections import defaultdict
from dataclasses import replace

from taximeter.records import Attachment, Message
from taximeter.records.messages import Role
from taximeter.wire.apis import chat, common
from taximeter.wire.apis.pairing import UnansweredCalls, numbered
from taximeter.wire.apis.protocol import Post, WireApi
from taximeter.wire.content import plain_message, role_of, tool_result
from taximeter.wire.faults import fault_within
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, is_count
from taximeter.wire.shapes import Endpoint, ParsedResponse, Usage
from taximeter.wire.usage import add_usage

_STOP_REASONS = {"": "end_turn", "stop": "end_turn", "length": "max_tokens"}


def match(post: Post) -> Endpoint | None:
    if not post.path.endswith(("/api/chat", "/api/generate")):
        return None
    if post.to_provider or post.headers.get("user-agent", "").startswith("ollama"):
        return Endpoint("ollama")
    # Many web applications have these paths too, with messages of their own form.
    plain = post.has_messages and not any("parts" in message for message in dicts_in(post.body["messages"]))
    return Endpoint("ollama") if post.names_a_model and (plain or isinstance(post.body.get("prompt"), str)) else None


def read_conversation(body: Json) -> list[Message]:
    if "messages" not in body:
        prompt = {"content": body.get("prompt"), "images": body.get("images")}
        return [plain_message("system", body.get("system")), _said("user", prompt)]
    messages, unanswered = [], UnansweredCalls()
    for message in dicts_in(body["messages"]):
        if message.get("role") in ("tool", "function"):
            name = as_text(message.get("tool_name") or message.get("name"))
            call_id = unanswered.answer(as_text(message.get("tool_call_id")), name)
            messages.append(replace(tool_result(call_id, message.get("content")), attachments=_images(message)))
        elif message.get("role") == "assistant":
            unanswered = UnansweredCalls([chat.read_tool_call(call) for call in dicts_in(message.get("tool_calls"))])
            messages.append(_assistant(message))
        else:
            messages.append(_said(role_of(message), message))
    return messages


def read_body(body: Json) -> ParsedResponse:
    native = _message_in(body)
    message, reason = _assistant(native), as_text(body.get("done_reason"))
    stop_reason = _STOP_REASONS.get(reason, reason) if body.get("done") else None
    parsed = ParsedResponse(
        model=as_text(body.get("model")),
        message=message,
        reasoning=as_text(native.get("thinking")),
        native={"role": "assistant", "content": "", **{key: value for key, value in native.items() if value}},
        stop_reason="tool_use" if stop_reason == "end_turn" and message.tool_calls else stop_reason,
        raw_stop_reason=reason or None,
        complete=body.get("done") is True,
        fault=fault_within(body) if body.get("error") else None,
    )
    # The prompt's count is left out when all of it was cached.
    if raw := {key: body[key] for key in ("prompt_eval_count", "eval_count") if is_count(body.get(key))}:
        sent, made = as_count(raw.get("prompt_eval_count")), as_count(raw.get("eval_count"))
        add_usage(parsed, raw, Usage(input_tokens=sent, output_tokens=made))
    return parsed


class OllamaStream:
    """Each line is a response with the next piece of the message. Tool calls come whole."""

    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._pieces: dict[str, list[str]] = defaultdict(list)
        self._calls: list[Json] = []

    def add(self, event: Json) -> str:
        piece = _message_in(event)
        for name in ("content", "thinking"):
            self._pieces[name].append(as_text(piece.get(name)))
        self._calls += dicts_in(piece.get("tool_calls"))
        self._body.update(event)
        self.ended = event.get("done") is True
        return as_text(piece.get("content"))

    def parsed(self) -> ParsedResponse:
        message = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        return read_body({**self._body, "message": {**message, "tool_calls": self._calls}})


def _message_in(body: Json) -> Json:
    """`/api/generate` has a message's fields at the top."""
    generated = {
        "content": body.get("response"),
        "thinking": body.get("thinking"),
        "tool_calls": body.get("tool_calls"),
    }
    return as_dict(body.get("message")) or generated


def _images(message: Json) -> tuple[Attachment, ...]:
    images = message["images"] if isinstance(message.get("images"), list) else []
    return tuple(Attachment("image/*", image) for image in images if as_text(image))


def _said(role: Role, message: Json) -> Message:
    return replace(plain_message(role, message.get("content")), attachments=_images(message))


def _assistant(message: Json) -> Message:
    calls = [chat.read_tool_call(call) for call in dicts_in(message.get("tool_calls"))]
    return replace(_said("assistant", message), tool_calls=numbered(calls))


API = WireApi(
    name="ollama",
    match=match,
    prompt_keys=("system", "prompt", "images", "messages", "tools"),
    read_conversation=read_conversation,
    read_tools=common.read_tools,
    output_limit_fields=("options.num_predict",),
    # Clients invent new ids for the same calls on each run.
    without_client_fields=common.dropping("messages[].tool_calls[].id", "messages[].tool_call_id"),
    read_body=read_body,
    new_stream=OllamaStream,
    error_body=lambda message: {"error": message},
    edits=chat.EDITS,
)
