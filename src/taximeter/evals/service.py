"""A suite's `service`: how an agent behind HTTP is started or found, and the requests that talk to it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

PLACEHOLDER = re.compile(r"\$\{(?P<variable>\w+)\}|\{(?P<literal>\{\w+\})\}|\{(?P<name>[A-Za-z_]\w*)\}")
"""`${VARIABLE}`, `{name}`, or `{{name}}` for those very braces."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceRequest:
    """One request, with its placeholders still in it. It has at most one of `json`, `form` and `body`."""

    method: str
    path: str
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    json: Any = None
    form: Mapping[str, str] | None = None
    body: str | None = None
    pick: tuple[str | int, ...] | None = None
    """The keys and indexes that lead to the reply, or to the session's id, in the response's JSON."""
    event: str | None = None
    """The only kind of event in a stream that holds the reply."""
    place: str = field(default="", repr=False)
    """Its file and line, for the faults that show only once the flags are known."""

    def placeholders(self, kind: str = "name") -> set[str]:
        """Those of one kind: `name` or `variable`."""
        return placeholders_in([self.path, self.headers, self.query, self.json, self.form, self.body], kind)


@dataclass(frozen=True, slots=True, kw_only=True)
class Service:
    """A suite's `service`: an agent behind HTTP, with either a `start` command or a `url`."""

    start: str | tuple[str, ...] | None = None
    url: str | None = None
    session: ServiceRequest | None = None
    send: ServiceRequest

    @property
    def requests(self) -> list[ServiceRequest]:
        return [self.session, self.send] if self.session else [self.send]


def placeholders_in(template: object, kind: str = "name") -> set[str]:
    return {found[kind] for text in _texts(template) for found in PLACEHOLDER.finditer(text) if found[kind]}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
