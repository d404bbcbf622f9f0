"""Reads a suite's `service`."""

import re
import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from taximeter.errors import UsageError
from taximeter.evals.service import Service, ServiceRequest, placeholders_in
from taximeter.evals.suites import values
from taximeter.evals.suites.nodes import At, origin_of

_METHODS = ("post", "get", "put", "patch", "delete")
_BODIES = ("json", "form", "body")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_BARE_VARIABLE = re.compile(r"\$(\$|[A-Za-z_]\w*)")
_STEP = re.compile(r"""\.([^.\[\]\s*]+)|\[(-?\d{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]""")


def service(value: object) -> Service:
    given = values.fields(value, ("start", "url", "headers", "session", "send"), "a service")
    read = values.read_fields(given, {"start": _start, "url": _url, "headers": _headers})
    headers = read.pop("headers", {})
    if len(read) != 1:
        raise UsageError("a service needs either `start`, a command that runs it, or the `url` of one that is running")
    read |= values.read_fields(given, {key: partial(_request, key, headers) for key in ("session", "send")})
    if "send" not in read:
        raise UsageError('a service needs `send`, such as: send: {post: /chat, json: {message: "{prompt}"}}')
    return Service(**read)


def _start(value: object) -> str | tuple[str, ...]:
    command = command_words(value, "start")
    if "port" not in placeholders_in(command):
        raise UsageError("start needs a {port}, since each instance gets its own: `--port {port}` or `PORT={port} ...`")
    return command


def command_words(value: object, what: str) -> str | tuple[str, ...]:
    """A line for the shell, or a list of words."""
    if not isinstance(value, list | tuple):
        return str(values.text(value, what))
    values.text(value[0] if value else None, what)
    if not all(isinstance(word, str) for word in value):
        raise UsageError(f"each word of {what} must be text; quote one such as '{{model}}'")
    return tuple(map(str, value))


def _url(value: object) -> str:
    url = _with_braces(values.text(value, "url").strip())
    if not re.fullmatch(r"(?:https?://[^/\s?#]|\$\{)[^\s?#]*", url, re.IGNORECASE):
        raise UsageError("url must start with http:// or https://, and have no query; `send` takes a `query`")
    if names := placeholders_in(url):
        raise UsageError(f"url cannot hold {{{min(names)}}}; put it in the path of `send`, or use a ${{VARIABLE}}")
    return url


def _request(what: str, shared_headers: Mapping[str, str], value: object) -> ServiceRequest:
    pick = "reply" if what == "send" else "id"
    readers: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(_METHODS, _path),
        "json": _json,
        "form": partial(_texts, what="form"),
        "body": partial(_text, what="body"),
        "query": partial(_texts, what="query"),
        "headers": _headers,
        pick: partial(_steps, what=pick),
        "event": partial(_text, what="event"),
    }
    read = values.read_fields(values.fields(value, readers, what), readers)
    if len(methods := read.keys() & _METHODS) != 1:
        raise UsageError(f"{what} needs exactly one of {', '.join(_METHODS)}, with a path, such as `post: /chat`")
    if len(read.keys() & _BODIES) > 1:
        raise UsageError(f"{what} can have only one of {', '.join(_BODIES)}")
    method, headers = methods.pop(), {**shared_headers, **read.pop("headers", {})}
    path, steps, place = read.pop(method), read.pop(pick, None), str(origin_of(value) or what)
    request = ServiceRequest(method=method.upper(), path=path, headers=headers, pick=steps, place=place, **read)
    if what == "send" and "prompt" not in request.placeholders():
        raise UsageError('send never sends the prompt: put "{prompt}" in its json, form, body, query, path or headers')
    return request


def _path(value: object) -> str:
    if not (path := _text(value, "the path")).startswith("/"):
        raise UsageError(f"the path must start with /, got {reprlib.repr(path)}")
    return path


def _json(value: object) -> Any:
    _refuse_unquoted(value)
    return values.json_value(value)


def _refuse_unquoted(value: object) -> None:
    """YAML reads a bare `{prompt}` as a mapping with an empty value."""
    if isinstance(value, Mapping) and len(value) == 1:
        ((key, item),) = value.items()
        if item is None and re.fullmatch(r"\w+", key):
            with At(value):
                raise UsageError(f'put "{{{key}}}" in quotes, or YAML takes it for a mapping')
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        _refuse_unquoted(item)


def _text(value: object, what: str) -> str:
    with At(value):
        _refuse_unquoted(value)
        return str(values.text(value, what))


def _texts(value: object, what: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise UsageError(f"{what} must map names to texts")
    return {str(name): _text(item, f"{name!r} in {what}") for name, item in value.items()}


def _headers(value: object) -> dict[str, str]:
    headers = _texts(value, "headers")
    if wrong := [name for name in headers if not _HEADER_NAME.fullmatch(name)]:
        raise UsageError(f"{wrong[0]!r} cannot be a header's name")
    return {name.lower(): _with_braces(text.strip()) for name, text in headers.items()}


def _with_braces(text: str) -> str:
    """`$NAME` is `${NAME}`, and `$$` is a dollar sign."""
    return _BARE_VARIABLE.sub(lambda found: "$" if found[1] == "$" else f"${{{found[1]}}}", text)


def _steps(value: object, what: str) -> tuple[str | int, ...]:
    path = _text(value, what).strip()
    rest = path[1:] if path.startswith("$") else path if path.startswith((".", "[")) else f".{path}"
    if _STEP.sub("", rest):
        raise UsageError(f"{what} must be a path of keys and indexes, such as $.choices[0].text, got {path!r}")
    return tuple(int(step[2]) if step[2] else step[1] or step[3] or step[4] or "" for step in _STEP.finditer(rest))
