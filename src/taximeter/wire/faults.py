"""Telling what kind of error a provider sent."""

import re
from collections.abc import Mapping
from typing import Any

from taximeter.wire.error_codes import KIND_OF_CODE, STATUS_OF_TYPE
from taximeter.wire.lenient_json import (
    Json,
    as_count,
    as_dict,
    as_text,
    dicts_in,
    field_at,
    is_count,
    json_text,
    parse_body,
)
from taximeter.wire.shapes import Fault, FaultKind

_LONGEST_MESSAGE = 2000

# Not "exceeded your quota": Gemini words its per-minute limit so.
_QUOTA_WORDS = re.compile(
    r"credit balance|insufficient (?:balance|credits?|funds)|reached your specified (?:\w+ )?API usage limits"
    r"|key limit exceeded|credits are depleted|spending (?:cap|limit)",
    re.I,
)
_MODEL_WORDS = re.compile(
    r"^model: \S+$"
    r"|\bmodels?(?:[ /]\S+)? (?:does not exist|not exist|(?:is |was )?not found)"
    r"|\b(?:unknown|invalid|no such) model(?: name| id)?(?:[:.]| passed| ['\"`]|$)"
    r"|not a valid model|model identifier is invalid",
    re.I,
)
_KEY_WORDS = re.compile(r"API key (?:not valid|expired)|(?:incorrect|invalid) API key|pass a valid API key", re.I)
_MODERATION_WORDS = re.compile(r"\bflagged\b|moderation|guardrail|content (?:policy|filter|violates)", re.I)
_WAIT_WORDS = re.compile(r"(?:try again|retry) (?:in|after) ((?:\d+(?:\.\d+)? ?(?:ms|h|m|s))+)", re.I)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|h|m|s)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def read_fault(status: int, body: bytes, headers: Mapping[str, str] | None = None) -> Fault:
    """The fault in a response with an error status."""
    parsed = parse_body(body)
    payload = as_dict(parsed) or next(iter(dicts_in(parsed)), {})
    error = _error_in(payload)
    message = _message(error) or " ".join(body[:_LONGEST_MESSAGE].decode(errors="replace").split())
    names = _names(error, (headers or {}).get("x-amzn-errortype", ""))
    return _fault(status, names, message or f"HTTP {status}", error)


def fault_within(payload: Json, aws_type: str = "") -> Fault:
    """The fault in an event or body that came under a 200. AWS gives an error's type outside its payload."""
    error = _error_in(payload)
    names = _names(error, aws_type)
    message = _message(error) or json_text(error)[:_LONGEST_MESSAGE]
    stated = (as_count(error.get(key)) for key in ("status_code", "code", "status"))
    implied = (STATUS_OF_TYPE.get(name, 0) for name in names)
    # The request was accepted, so an error that gives no reason is the server's.
    unexplained = 400 if names and "overloaded" not in message.lower() else 500
    status = next((code for code in (*stated, *implied) if 400 <= code < 600), unexplained)
    return _fault(status, names, message, error)


def _fault(status: int, names: list[str], message: str, error: Json) -> Fault:
    kind = _kind(status, names, message, error)
    return Fault(kind, message, _wait(error, message) if kind == "transient" else None)


def _error_in(payload: Json) -> Json:
    error = payload.get("error")
    return {"message": error} if isinstance(error, str) else as_dict(error) or payload


def _names(error: Json, aws_type: str) -> list[str]:
    """The error's codes and types, the most specific first."""
    # AWS capitalises a type in a header and not in a stream.
    aws_type = aws_type.partition(":")[0]
    reasons = [detail.get("reason") for detail in dicts_in(error.get("details"))]
    names = [field_at(error, "details.error_code"), *reasons, error.get("code"), error.get("type")]
    return [name for name in map(as_text, [*names, aws_type[:1].upper() + aws_type[1:]]) if name not in ("", "error")]


def _message(error: Json) -> str:
    said: Any = error.get("message") or error.get("Message") or error.get("detail") or ""
    message = said if isinstance(said, str) else json_text(said)
    if upstream := as_text(as_dict(error.get("metadata")).get("raw")):
        message = f"{message}: {upstream}"
    return message[:_LONGEST_MESSAGE]


def _kind(status: int, names: list[str], message: str, error: Json) -> FaultKind:
    if kind := next((KIND_OF_CODE[name] for name in names if name in KIND_OF_CODE), None):
        return kind
    if status == 402 or (status < 500 and _QUOTA_WORDS.search(message)) or _is_daily_quota(error):
        return "quota"
    if status == 403 and _refuses_the_input(error, message):
        return "request"
    if status in (401, 403) or (status == 400 and _KEY_WORDS.search(message)):
        return "credentials"
    if status in (400, 404) and _MODEL_WORDS.search(message):
        return "unknown_model"
    return "transient" if status in (408, 409, 429) or status >= 500 else "request"


def _is_daily_quota(error: Json) -> bool:
    """Gemini gives a delay of seconds even when the quota that ran out is the day's."""
    violations = [each for detail in dicts_in(error.get("details")) for each in dicts_in(detail.get("violations"))]
    return any("PerDay" in as_text(violation.get("quotaId")) for violation in violations)


def _refuses_the_input(error: Json, message: str) -> bool:
    """A router that names the provider behind it has accepted the key."""
    metadata = as_dict(error.get("metadata"))
    about_input = any(metadata.get(key) for key in ("provider_name", "reasons", "flagged_input", "patterns"))
    return about_input or bool(error.get("misalignment") or _MODERATION_WORDS.search(message))


def _wait(error: Json, message: str) -> float | None:
    if is_count(seconds := field_at(error, "metadata.retry_after_seconds")):
        return float(seconds)
    delays = [as_text(detail.get("retryDelay")) for detail in dicts_in(error.get("details"))]
    spans = _DURATION.findall(next(filter(None, [*delays, *_WAIT_WORDS.findall(message)]), "").lower())
    return sum(float(number) * _SECONDS[unit] for number, unit in spans) if spans else None
