"""Makes a response fit to be kept, on a tape or as a receipt."""

from taximeter.metering.incoming import Incoming
from taximeter.metering.recording import Answer
from taximeter.records import SavedResponse
from taximeter.redaction import holds_secret, redact
from taximeter.wire.shapes import ParsedResponse

_KEPT_HEADERS = ("content-type", "location")


def without_keys(incoming: Incoming, parsed: ParsedResponse) -> tuple[Answer | None, bool]:
    """The response as it may be written down, if it may, and whether it held a key."""
    body, message = incoming.body, parsed.message
    text = body.decode(errors="replace")
    spoken = holds_secret(f"{message.text}\n{parsed.reasoning}\n{[call.arguments for call in message.tool_calls]}")
    if spoken and incoming.is_stream:
        return None, True  # a key split over several events cannot be cut out of them
    sensitive = spoken or holds_secret(text)
    headers = {name: redact(incoming.headers[name]) for name in _KEPT_HEADERS if name in incoming.headers}
    return Answer(incoming.status, headers, redact(text).encode() if sensitive else body), sensitive


def saved_response_for(key: str, answer: Answer) -> SavedResponse | None:
    content_type = answer.headers.get("content-type", "")
    if answer.status != 200 or not ("json" in content_type or "event-stream" in content_type):
        return None
    return SavedResponse(key, content_type, answer.body)
