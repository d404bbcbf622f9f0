"""Keeps keys out of files and off the screen."""

import dataclasses
import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from operator import contains
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

T = TypeVar("T")

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:api[_-]?key|key|token|secret|passw(?:or)?d|passphrase|signature|sig|authorization)$"
    r"|^(?:aws_bearer_token_\w+|aws_access_key_id|pgpassword|mysql_pwd)$",
    re.I,
)
# A signature is new with each request, so it is cut out where it stands and is not remembered.
_SIGNATURE_NAME = re.compile(r"(?:^|[_-])(?:signature|sig)$", re.I)
_SIGNATURE_IN_URL = re.compile(r"([?&](?:[\w-]*[_-])?(?:signature|sig)=)[^&\s]{8,}", re.I)
_AWS_KEY_ID = re.compile(r"Credential=(\w+)/")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")

_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"  # A key may also follow an escaped newline in JSON text.
# Looking for a prefix is many times quicker than looking for a pattern.
_KEY_SHAPES = {
    prefix: re.compile(f"{_START}{re.escape(prefix)}{rest}", re.ASCII)
    for prefixes, rest in (
        (["sk-"], r"(?:ant-[\w-]{8,}|(?=[\w-]*[0-9A-Z])[\w-]{20,})"),
        (["gsk_", "xai-", "hf_", "ghp_", "github_pat_"], r"(?=[\w-]*[0-9A-Z])[\w-]{20,}"),
        (["AIza"], r"[\w-]{30,}"),
        (["ya29."], r"[\w.-]{20,}[\w-]"),
        (["AKIA", "ASIA"], r"[0-9A-Z]{16}"),
        (["ABSK", "bedrock-api-key-"], r"[A-Za-z0-9+/]{40,}=*"),
    )
    for prefix in prefixes
} | {
    "Signature=": re.compile(r"(?<=Signature=)[0-9a-f]{64,}"),
    "PRIVATE KEY-----": re.compile(r"(?<=PRIVATE KEY-----)(?:[A-Za-z0-9+/=\s]|\\+[nr]){40,}(?=-----END)"),
}

_WORD = re.compile(r"(?:\\[nrt])?([A-Za-z0-9]+)")
_MOST_SEARCHED = 32
_SHORTEST_SECRET = 8


class _Secrets:
    """Every secret that this process has met. None is forgotten.

    The environment's and the first few from requests are searched for one by one. A program that rotates its tokens
    would make that slower with each, so further ones are looked up by their longest word.
    """

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._searched: tuple[str, ...] = ()
        self._by_word: dict[str, list[str]] = {}
        self._from_requests = 0
        self._signs = tuple(_KEY_SHAPES)
        self._lock = threading.Lock()

    def add(self, value: str, *, from_request: bool) -> None:
        if value in self._known and (from_request or value in self._searched):
            return
        with self._lock:
            self._from_requests += from_request
            word = max(_WORD.findall(value), key=len, default="")
            spellings = {value, json.dumps(value)[1:-1]}
            if from_request and self._from_requests > _MOST_SEARCHED and word and len(spellings) == 1:
                self._by_word.setdefault(word, []).append(value)
            else:
                self._searched = (*self._searched, *spellings)
                self._signs = (*_KEY_SHAPES, *self._searched)
            self._known.add(value)

    def count(self) -> int:
        return len(self._known)

    def may_be_in(self, text: str) -> bool:
        """A quick test that nearly all text fails."""
        return bool(self._by_word) or any(map(contains, repeat(text), self._signs))

    def found_in(self, text: str) -> Iterable[str]:
        words = self._by_word.keys() & _WORD.findall(text) if self._by_word else ()
        candidates = (*self._searched, *(secret for word in words for secret in self._by_word[word]))
        return filter(text.__contains__, candidates)


_secrets = _Secrets()


def learn(value: str, *, from_request: bool = False) -> None:
    """Treat `value` as a key from now on, unless it is a plain word such as the dummy key "ollama"."""
    value = value.strip()
    if len(value) >= 16 or (len(value) >= _SHORTEST_SECRET and any(map(str.isdigit, value))):
        _secrets.add(value, from_request=from_request)


def secrets_known() -> int:
    """It only grows, so text that held no secret holds none for as long as this stays the same."""
    return _secrets.count()


def learn_environment() -> None:
    for name, value in os.environ.items():
        # Short values under names such as PROJECT_KEY are identifiers, and altering them would spoil cassettes.
        is_identifier = name.upper().endswith("_KEY") and "API" not in name.upper() and len(value) < 16
        if _SECRET_NAME.search(name) and not is_identifier:
            learn(value)
        elif "@" in value and (password := _PASSWORD_IN_URL.search(value)):
            learn(password[1])


def learn_request(url: str, headers: Mapping[str, str]) -> None:
    for name in _secret_headers(tuple(headers)):
        signed = _AWS_KEY_ID.search(value := headers[name])
        learn(signed[1] if signed else value.rpartition(" ")[2], from_request=True)
    if "?" in url or "@" in url:
        parts = urlsplit(url)
        learn(parts.password or "", from_request=True)
        for name, value in parse_qsl(parts.query):
            if _is_lasting_secret(name):
                learn(value, from_request=True)


@lru_cache(maxsize=64)
def _secret_headers(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _is_lasting_secret(name)]


def _is_lasting_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _SIGNATURE_NAME.search(name) and "idempotency" not in name


def redact(text: str) -> str:
    if len(text) < _SHORTEST_SECRET or not _secrets.may_be_in(text):
        return text
    for secret in sorted(_secrets.found_in(text), key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    for prefix in filter(text.__contains__, _KEY_SHAPES):
        text = _KEY_SHAPES[prefix].sub(REDACTED, text)
    return text


def redact_url(url: str) -> str:
    return redact(_SIGNATURE_IN_URL.sub(rf"\1{REDACTED}", url) if "?" in url else url)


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
