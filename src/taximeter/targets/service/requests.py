"""Fills in a request's placeholders. Each is replaced once, so a value stays text whatever it holds."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from taximeter.errors import UsageError
from taximeter.evals.service import PLACEHOLDER, ServiceRequest

_URL_SYNTAX = "/?&=%:@+,;$"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class FilledRequest:
    """`target` is the path and the query, already encoded."""

    target: str
    headers: dict[str, str]
    body: bytes | None


@dataclass(frozen=True, slots=True)
class Placeholders:
    """What `{name}` and `${VARIABLE}` stand for in one request."""

    names: Mapping[str, Any]
    variables: Mapping[str, str]

    def request(self, request: ServiceRequest) -> FilledRequest:
        target = self.text(request.path, _in_url, lambda text: quote(text, _URL_SYNTAX))
        if request.query:
            target += ("&" if "?" in target else "?") + self._form(request.query)
        body, kind = self._body(request)
        headers = {name: self.text(text, _in_header, _in_header) for name, text in request.headers.items()}
        if body is None:
            return FilledRequest(target, headers, None)
        return FilledRequest(target, {"content-type": kind, **headers}, body.encode(errors="replace"))

    def text(self, template: str, escape: Callable[[str], str] = str, literal: Callable[[str], str] = str) -> str:
        """`escape` is applied to the values, and `literal` to the text between them."""
        pieces, end = [], 0
        for found in PLACEHOLDER.finditer(template):
            value = self._value(found)
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            pieces += [literal(template[end : found.start()]), escape(text)]
            end = found.end()
        return "".join([*pieces, literal(template[end:])])

    def _value(self, found: re.Match[str]) -> Any:
        if not (variable := found["variable"]):
            return found["literal"] or self.names[found["name"]]
        if not (value := self.variables.get(variable, "").strip()):
            raise UsageError(f"the service needs the environment variable {variable}; set it, or put it in .env")
        return value

    def _body(self, request: ServiceRequest) -> tuple[str | None, str]:
        if request.json is not None:
            return json.dumps(self._json(request.json), ensure_ascii=False), "application/json"
        if request.form is not None:
            return self._form(request.form), "application/x-www-form-urlencoded"
        if request.body is not None and "json" in request.headers.get("content-type", ""):
            return self.text(request.body, lambda text: json.dumps(text)[1:-1]), ""
        return request.body and self.text(request.body), "text/plain; charset=utf-8"

    def _form(self, fields: Mapping[str, str]) -> str:
        return "&".join(f"{_in_url(name)}={_in_url(self.text(text))}" for name, text in fields.items())

    def _json(self, template: Any) -> Any:
        """A placeholder on its own keeps its type, and `{history}` in a list adds its messages to that list."""
        if isinstance(template, dict):
            return {key: self._json(item) for key, item in template.items()}
        if isinstance(template, list):
            groups = (self.names["history"] if item == "{history}" else [self._json(item)] for item in template)
            return [item for group in groups for item in group]
        if not isinstance(template, str):
            return template
        return self._value(found) if (found := PLACEHOLDER.fullmatch(template)) else self.text(template)


def _in_url(text: str) -> str:
    # A bare `..` would be a step up the path.
    return quote(text, safe="", errors="replace") if text.strip(".") else "%2E" * len(text)


def _in_header(text: str) -> str:
    """A line break would start another header."""
    return _CONTROL.sub(lambda found: quote(found[0]), text.encode(errors="replace").decode())
