"""The pieces of a message that the APIs spell almost alike."""

import re
from typing import Any

from taximeter.records import Attachment, Message, ToolCall
from taximeter.records.messages import Role
from taximeter.wire.lenient_json import Json, as_dict, as_text, json_text, parse_json, without_fields

SYSTEM_ROLES = ("system", "developer")

_TEXT_TYPES = ("text", "input_text", "output_text")
_MEDIA_TYPES = {
    "image": "image/*",
    "image_url": "image/*",
    "input_image": "image/*",
    "computer_screenshot": "image/*",
    "input_audio": "audio/*",
    "video_url": "video/*",
    "document": "application/octet-stream",
    "document_url": "application/octet-stream",
    "file": "application/octet-stream",
    "input_file": "application/octet-stream",
    "container_upload": "application/octet-stream",
}
_PLACES = ("url", "image_url", "video_url", "document_url", "file_url", "file_id")

_ERROR_OPENING = re.compile(
    r"\s*(?:(?:Error|ERROR|Exception|[A-Z]\w+(?:Error|Exception)):"
    r"|Error (?:executing|invoking|calling|running) tool"
    r"|An error occurred while (?:running the tool|parsing tool arguments)"
    r"|Tool execution failed"
    r"|Traceback \(most recent call last\):)"
)
_ERROR_ENDINGS = ("Fix the errors and try again.", "Fix the errors and try again", "Please fix your mistakes.")
_NO_ERROR = ("none", "null", "false", "no", "ok", "0")
_LONGEST_JSON_ERROR = 20_000


def role_of(message: Json) -> Role:
    role = message.get("role")
    if role in SYSTEM_ROLES:
        return "system"
    return "assistant" if role == "assistant" else "user"


def read_content(content: Any, role: Role) -> tuple[str, tuple[Attachment, ...]]:
    """The text and attachments in a string or a list of parts."""
    if isinstance(content, str):
        return content, ()
    if content is None:
        return "", ()
    if role == "tool" and not is_parts(content):
        return json_text(content), ()
    texts, attachments = [], []
    for part in content if isinstance(content, list) else [content]:
        if attachment := _attachment(as_dict(part)):
            attachments.append(attachment)
        elif text := _text(part, role):
            texts.append(text)
    # A model's reply is split mid-sentence around citations; anyone else's parts are separate passages.
    return ("" if role == "assistant" else "\n\n").join(texts), tuple(attachments)


def plain_message(role: Role, content: Any) -> Message:
    text, attachments = read_content(content, role)
    return Message(role, text, attachments=attachments)


def tool_result(call_id: Any, content: Any, is_error: bool | None = None) -> Message:
    """With no `is_error`, the wording decides."""
    text, attachments = read_content(content, "tool")
    failed = reads_as_error(text) if is_error is None else is_error
    return Message("tool", text, tool_call_id=as_text(call_id), is_error=failed, attachments=attachments)


def provider_call(name: str, arguments: Any, call_id: Any, result: Any, *, failed: bool = False) -> ToolCall:
    """A tool that the provider ran. `result` is None when the response does not show it."""
    text = None if result is None else read_content(_without_ciphertext(result), "tool")[0]
    return ToolCall(name, read_arguments(arguments), as_text(call_id), text, failed, by_provider=True)


def _without_ciphertext(result: Any) -> Any:
    """Each of Anthropic's search results carries kilobytes that only Anthropic can read."""
    if not isinstance(result, list):
        return result
    return [without_fields(item, "encrypted_content") if isinstance(item, dict) else item for item in result]


def read_arguments(arguments: Any) -> Any:
    if isinstance(arguments, str):
        return parse_json(arguments, arguments) if arguments.strip() else {}
    return {} if arguments is None else arguments


def reads_as_error(text: str) -> bool:
    """Whether a tool's result is worded as agent frameworks word a failure."""
    if _ERROR_OPENING.match(text) or text.endswith(_ERROR_ENDINGS):
        return True
    if not text.startswith("{") or len(text) > _LONGEST_JSON_ERROR:
        return False
    if '"error"' not in text and '"isError"' not in text:
        return False
    result = as_dict(parse_json(text))
    error = result.get("error")
    if isinstance(error, str):
        return bool(error) and error.lower() not in _NO_ERROR
    # A number is more often a measurement than a code.
    return result.get("isError") is True or (bool(error) and isinstance(error, bool | dict | list))


def is_parts(content: Any) -> bool:
    parts = content if isinstance(content, list) else [content]
    return all(isinstance(part, dict) and "type" in part for part in parts)


def _text(part: Any, role: Role) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    kind = part.get("type", "text")
    if kind in _TEXT_TYPES:
        return as_text(part.get("text"))
    if kind == "refusal":
        return as_text(part.get("refusal"))
    if kind == "document":
        source = as_dict(part.get("source"))
        return as_text(source.get("data")) or as_text(source.get("content")) or json_text(source.get("content"))
    if role == "tool" or kind == "search_result":
        return json_text({key: value for key, value in part.items() if key != "cache_control"})
    return ""


def _attachment(part: Json) -> Attachment | None:
    kind = as_text(part.get("type"))
    if kind not in _MEDIA_TYPES:
        return None
    source = as_dict(part.get("source")) or as_dict(part.get(kind)) or part
    if source.get("type") in ("text", "content"):
        return None
    media_type = as_text(source.get("media_type")) or _MEDIA_TYPES[kind]
    if kind == "input_audio" and (audio_format := as_text(source.get("format"))):
        media_type = f"audio/{audio_format}"
    inline = as_text(source.get("data")) or as_text(source.get("file_data"))
    data = inline or next((source[key] for key in _PLACES if as_text(source.get(key))), "")
    if data.startswith("data:"):
        header, _, encoded = data.partition(",")
        if header.endswith(";base64"):
            return Attachment(header[5:].partition(";")[0] or media_type, encoded)
    return Attachment(media_type, data, inline=bool(inline)) if data else None
