"""What each API's module provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from taximeter.records import Message, ToolSpec
from taximeter.wire.hosts import Address
from taximeter.wire.lenient_json import Json, as_dict
from taximeter.wire.shapes import Api, Endpoint, ParsedResponse, ResultChange


@dataclass
class Post:
    """A POST that may be a model call. Its body is parsed only for an API whose path it has."""

    address: Address
    headers: Mapping[str, str]
    to_provider: bool
    """Its host is a provider's, or an official SDK sent it."""
    parse: Callable[[], Any]

    @property
    def path(self) -> str:
        return self.address.path

    @cached_property
    def body(self) -> Json:
        return as_dict(self.parse())

    @property
    def names_a_model(self) -> bool:
        return isinstance(self.body.get("model"), str)

    @property
    def has_messages(self) -> bool:
        return isinstance(self.body.get("messages"), list)


class Stream(Protocol):
    """Gathers one response's events into the body that the call would have had without streaming."""

    ended: bool
    """The API's final event was seen."""

    def add(self, event: Json) -> str:
        """Takes an event and gives the reply text in it."""

    def parsed(self) -> ParsedResponse:
        """What was seen so far. It is `complete` if the response could end here with nothing missing."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationEdits:
    """How an API's requests are changed. Each function returns a new object and leaves the given one as it was."""

    without_tool: Callable[[Json, str], Json]
    """The request less one tool that it offers, and less any choice of that tool."""
    without_system: Callable[[Json], Json]
    results: Callable[[Json], list[Json]]
    """The request's own objects that hold tool results: one for each `tool` message read from it, in order."""
    changed_result: Callable[[Json, ResultChange], Json | None]
    """One of those objects after a change, or None when it is of a kind that cannot hold text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class WireApi:
    """Everything that is particular to one API. Each module makes one, and `registry.APIS` lists them.

    None of its functions raises on JSON of the wrong shape. A field is named by a dotted path in which `[]` means
    every item of a list.
    """

    name: Api
    match: Callable[[Post], Endpoint | None]

    history_key: str = "messages"
    prompt_keys: tuple[str, ...]
    """The fields of a request that are read into its conversation and tools. The others are its settings."""
    read_conversation: Callable[[Json], list[Message]]
    """Every message of a request, the system prompt first."""
    links_turns: Callable[[Json], bool] = lambda body: False
    """Whether an item of a request may change how another turn reads. If not, turns can be read one at a time."""
    read_tools: Callable[[Json], list[ToolSpec]] = lambda body: []
    output_limit_fields: tuple[str, ...] = ()
    choices_fields: tuple[str, ...] = ()
    """Where a request asks for several answers."""
    stored_input_fields: tuple[str, ...] = ()
    """Where a request names input that the provider holds, so that its size says nothing of its tokens."""
    runs_more: Callable[[Json], bool] = lambda body: False
    """Whether a request lets the provider run tools or further models, whose cost nothing in it bounds."""
    without_client_fields: Callable[[Json], Json] = dict
    """The request less what only identifies a client or a session."""

    read_body: Callable[[Json], ParsedResponse]
    new_stream: Callable[[], Stream] | None = None
    has_final_event: bool = True
    """False when events that follow the apparent end of a stream still count."""
    read_headers: Callable[[ParsedResponse, Mapping[str, str]], None] | None = None
    """Adds what only the response's headers say."""
    error_body: Callable[[str], Json]
    """A 400 in this form makes the API's clients raise with the message, and not retry."""

    edits: ConversationEdits | None = None
    """None for an API with no conversation."""
