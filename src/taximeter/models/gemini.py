"""Gemini, on AI Studio or on Vertex. The variables that choose between them are those of Google's own client."""

import os
import re
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any
from urllib.parse import quote

from taximeter.concurrency import in_thread
from taximeter.errors import UsageError
from taximeter.models.cloud import CloudModel
from taximeter.models.hosted import key_from
from taximeter.models.protocol import HistoryEntry, Request
from taximeter.records import Message

_AI_STUDIO = "https://generativelanguage.googleapis.com"
_VERTEX_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]

_refreshing = threading.Lock()


class GeminiModel(CloudModel):
    prefix = "gemini"
    api = "gemini"

    def __init__(self, name: str) -> None:
        super().__init__(name.removeprefix("models/"))

    def check(self) -> None:
        self.base_url()
        if not (_key() or _on_vertex()):
            raise UsageError(
                f"{self.label} needs GEMINI_API_KEY, in the environment or in .env; "
                "for Vertex, set GOOGLE_GENAI_USE_VERTEXAI=true and GOOGLE_CLOUD_PROJECT"
            )

    def base_url(self) -> str:
        if not _on_vertex():
            return f"{(os.environ.get('GOOGLE_GEMINI_BASE_URL') or _AI_STUDIO).rstrip('/')}/v1beta"
        location = (None if _key() else os.environ.get("GOOGLE_CLOUD_LOCATION")) or "global"
        if not re.fullmatch(r"[a-z0-9-]+", location):  # It becomes part of the host that gets the token.
            raise UsageError(f"GOOGLE_CLOUD_LOCATION must be a location such as us-central1, not {location!r}")
        host = _VERTEX_HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
        root = (os.environ.get("GOOGLE_VERTEX_BASE_URL") or f"https://{host}").rstrip("/")
        if _key():
            return f"{root}/v1beta1/publishers/google"
        default_project = _default_credentials()[1]
        if not (project := os.environ.get("GOOGLE_CLOUD_PROJECT") or default_project):
            raise UsageError(f"{self.label} on Vertex needs GOOGLE_CLOUD_PROJECT")
        return f"{root}/v1beta1/projects/{quote(project, safe=':')}/locations/{location}/publishers/google"

    def path(self, *, stream: bool) -> str:
        return (
            f"/models/{quote(self.name, safe='@')}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"
        )

    async def authorization(self, url: str, content: bytes) -> dict[str, str]:
        self.check()
        return {"x-goog-api-key": key} if (key := _key()) else await in_thread(_token_headers)

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {"generationConfig": {"maxOutputTokens": request.max_tokens}}
        if request.system:
            body["systemInstruction"] = {"parts": [{"text": request.system}]}
        if request.tools:
            # `parameters` takes only a subset of JSON Schema, with no references and no tuples.
            functions = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": functions}]
        return body | {"contents": _contents(request.history)}


def _contents(history: Sequence[HistoryEntry]) -> list[dict[str, Any]]:
    contents: list[dict[str, Any]] = []
    asked: dict[str | None, dict[str, Any]] = {}
    for entry in history:
        message = entry.message
        role = "model" if message.role == "assistant" else "user"
        if message.role == "tool":
            parts = [_result(message, asked[message.tool_call_id])]
        else:
            # The native parts hold the thought signatures, without which Gemini refuses its own calls.
            parts = entry.native["parts"] if entry.native else _parts(message)
            calls = [part["functionCall"] for part in parts if "functionCall" in part]
            asked = dict(zip([call.id for call in message.tool_calls], calls, strict=False))
        # The results of parallel calls must share one turn.
        if contents and contents[-1]["role"] == role:
            contents[-1]["parts"].extend(parts)
        else:
            contents.append({"role": role, "parts": list(parts)})
    return contents


def _parts(message: Message) -> list[dict[str, Any]]:
    calls = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in message.tool_calls]
    return [{"text": message.text}, *calls] if message.text else [*calls]


def _result(message: Message, call: dict[str, Any]) -> dict[str, Any]:
    """It names its call, and repeats the id only if Gemini gave one."""
    response = {"error" if message.is_error else "output": message.text}
    return {"functionResponse": {key: call[key] for key in ("id", "name") if key in call} | {"response": response}}


def _on_vertex() -> bool:
    switch = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE") or os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
    return switch.lower() in ("true", "1")


def _key() -> str | None:
    """On Vertex, a project wins over a key."""
    if _on_vertex() and os.environ.get("GOOGLE_CLOUD_PROJECT"):
        return None
    return key_from("GOOGLE_API_KEY") or key_from("GEMINI_API_KEY")


def _default_credentials() -> tuple[Any, str | None]:
    """The user's application default credentials, and their project."""
    return _credentials_for(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))


@cache
def _credentials_for(file: str | None) -> tuple[Any, str | None]:
    """Finding them is slow and their token lasts an hour, so they are kept for each value of the variable."""
    try:
        import google.auth.transport.requests
        from google.auth.exceptions import GoogleAuthError
    except ImportError:
        raise UsageError("Gemini on Vertex needs the extra `vertex`: pip install 'taximeter[vertex]'") from None
    try:
        return google.auth.default(scopes=_SCOPES)
    except GoogleAuthError as error:
        raise UsageError(
            "Gemini on Vertex needs Google credentials: run `gcloud auth application-default login`, "
            f"or set GOOGLE_APPLICATION_CREDENTIALS ({error})"
        ) from None


def _token_headers() -> dict[str, str]:
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request as AuthRequest

    credentials, _ = _default_credentials()
    headers: dict[str, str] = {}
    try:
        with _refreshing:
            if not credentials.valid:
                credentials.refresh(AuthRequest())
            credentials.apply(headers)
    except GoogleAuthError as error:
        raise UsageError(f"Google gave no token for your credentials: {error}") from None
    return headers
