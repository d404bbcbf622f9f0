"""Keeps keys out of files and off the screen."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

T = TypeVar("T")

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"(?:^|[_-])(?:api[_-]?key|key|token|secret|password|signature|sig|authorization)$", re.I)
_KEY_PREFIXES = ("sk-", "gsk_", "xai-", "hf_", "ghp_", "github_pat_", "AIza", "AKIA")
_KEY_SHAPE = re.compile(
    r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"  # also after an escaped newline in JSON text
    r"(?:sk-ant-[\w-]{8,}|(?:sk-|gsk_|xai-|hf_|ghp_|github_pat_)(?=[\w-]*[0-9A-Z])[\w-]{20,}"
    r"|AIza[\w-]{30,}|AKIA[0-9A-Z]{16})",
    re.ASCII,
)
_MOST_SECRETS = 256

_secrets: tuple[str, ...] = ()


def learn(value: str) -> None:
    """Treat `value` as a key from now on, unless it is a plain word such as the dummy key "ollama"."""
    global _secrets
    value = value.strip()
    if value in _secrets or len(value) < 8 or (len(value) < 16 and not any(c.isdigit() for c in value)):
        return
    # Also as a request's JSON spells it.
    _secrets = (*_secrets[-_MOST_SECRETS:], *{value, json.dumps(value)[1:-1]})


def learn_environment() -> None:
    for name, value in os.environ.items():
        # Short values under names such as PROJECT_KEY are identifiers, and altering them would spoil cassettes.
        is_identifier = name.upper().endswith("_KEY") and "API" not in name.upper() and len(value) < 16
        if _SECRET_NAME.search(name) and not is_identifier:
            learn(value)


def learn_request(url: str, headers: Mapping[str, str]) -> None:
    for name in _secret_headers(tuple(headers)):
        learn(headers[name].rpartition(" ")[2])
    if "?" in url or "@" in url:
        parts = urlsplit(url)
        learn(parts.password or "")
        for name, value in parse_qsl(parts.query):
            if _SECRET_NAME.search(name):
                learn(value)


@lru_cache(maxsize=64)
def _secret_headers(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _SECRET_NAME.search(name) and "idempotency" not in name]


def redact(text: str) -> str:
    for secret in sorted(filter(text.__contains__, _secrets), key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    if any(map(text.__contains__, _KEY_PREFIXES)):
        text = _KEY_SHAPE.sub(REDACTED, text)
    return text


def holds_secret(text: str) -> bool:
    return redact(text) != text


def redact_deep(value: T) -> T:
    """A copy of JSON-like data or a dataclass with every string in it redacted."""
    cleaned: Any = value
    if isinstance(value, str):
        cleaned = redact(value)
    elif isinstance(value, dict):
        cleaned = {redact_deep(key): redact_deep(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        cleaned = type(value)(redact_deep(item) for item in value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: redact_deep(getattr(value, field.name)) for field in dataclasses.fields(value)}
        cleaned = dataclasses.replace(value, **fields)
    result: T = cleaned
    return result
