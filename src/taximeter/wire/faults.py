"""Telling what kind of error a provider sent."""

import re
from typing import Any

from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, json_text, parse_body
from taximeter.wire.shapes import Fault, FaultKind

_LONGEST_MESSAGE = 2000

# Errors inside a 200 have a name but no status of their own.
_STATUS_OF_NAME = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "timeout_error": 408,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "internal_server_error": 500,
    "service_unavailable_error": 503,
    "vector_store_timeout": 504,
    "overloaded_error": 529,
    "server_is_overloaded": 529,
}
_QUOTA_NAMES = frozenset({"insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active"})
# Not "exceeded your quota": Gemini words its per-minute limit so.
_QUOTA_WORDS = re.compile(
    r"credit balance|insufficient (?:balance|credits?|funds)|reached your specified (?:\w+ )?API usage limits", re.I
)
_MODEL_NAMES = frozenset({"model_not_found", "model_decommissioned", "invalid_model", "DeploymentNotFound"})
_MODEL_WORDS = re.compile(
    r"^model: \S+$"
    r"|\bmodels?(?:[ /]\S+)? (?:does not exist|not exist|(?:is |was )?not found)"
    r"|\b(?:unknown|invalid|no such) model(?: name| id)?(?:[:.]| passed| ['\"`]|$)"
    r"|not a valid model|model identifier is invalid",
    re.I,
)
_KEY_WORDS = re.compile(r"API key not valid|(?:incorrect|invalid) API key|pass a valid API key", re.I)


def read_fault(status: int, body: bytes) -> Fault:
    """The fault in a response with an error status."""
    parsed = parse_body(body)
    payload = as_dict(parsed) or next(iter(dicts_in(parsed)), {})
    error = _error_in(payload)
    message = _message(error) or " ".join(body[:_LONGEST_MESSAGE].decode(errors="replace").split())
    return Fault(_kind(status, _names(error), message), message or f"HTTP {status}")


def fault_within(payload: Json) -> Fault:
    """The fault in an event or body that came under a 200."""
    error = _error_in(payload)
    names = _names(error)
    message = _message(error) or json_text(error)[:_LONGEST_MESSAGE]
    stated = (as_count(error.get(key)) for key in ("status_code", "code", "status"))
    implied = (_STATUS_OF_NAME.get(name, 0) for name in names)
    # The request was accepted, so an error that gives no reason is the server's.
    unexplained = 400 if names and "overloaded" not in message.lower() else 500
    status = next((code for code in (*stated, *implied) if 400 <= code < 600), unexplained)
    return Fault(_kind(status, names, message), message)


def _error_in(payload: Json) -> Json:
    error = payload.get("error")
    return {"message": error} if isinstance(error, str) else as_dict(error) or payload


def _names(error: Json) -> list[str]:
    return [name for key in ("code", "type") if (name := as_text(error.get(key))) and name != "error"]


def _message(error: Json) -> str:
    said: Any = error.get("message") or error.get("detail") or ""
    message = said if isinstance(said, str) else json_text(said)
    if upstream := as_text(as_dict(error.get("metadata")).get("raw")):
        message = f"{message}: {upstream}"
    return message[:_LONGEST_MESSAGE]


def _kind(status: int, names: list[str], message: str) -> FaultKind:
    if status == 402 or _QUOTA_NAMES.intersection(names) or (status < 500 and _QUOTA_WORDS.search(message)):
        return "quota"
    if status in (401, 403) or (status == 400 and _KEY_WORDS.search(message)):
        return "credentials"
    if status in (400, 404) and (_MODEL_NAMES.intersection(names) or _MODEL_WORDS.search(message)):
        return "unknown_model"
    return "transient" if status in (408, 409, 429) or status >= 500 else "request"
