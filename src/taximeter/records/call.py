"""One model call."""

import os
import time
from dataclasses import dataclass, field, fields
from decimal import Decimal
from random import Random
from typing import Any, Literal

from taximeter.records.messages import CacheBreakpoint, Message, ToolCall, ToolSpec

MAIN = "main"
COMPACTOR = "compactor"
JUDGE = "judge"
USER = "user"
START_UP = "start-up"

CallRole = Literal["agent", "judge", "user"]
Gap = Literal["request", "reply", "tools", "results", "parent", "redacted"]
"""What the trace does not know about a call.

- `request`, `reply`: that text was not read, not exported or not kept.
- `tools`: the model may have used tools that `tool_calls` does not list.
- `results`: its tools' results went back to the model in a form that could not be paired with them.
- `parent`: it may be a subagent's call, and whose cannot be told.
- `redacted`: a key was cut out of its text, so the text is not what was said.
"""

UNSEEN = "unseen"
"""The `api` of a connection to a provider that no transport read."""
RETRIEVAL_APIS = ("embeddings", "rerank")

# The module's own generator may be seeded by the agent, and `os.urandom` is a system call.
_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_call_id() -> str:
    # The first digits follow the clock, so that calls which are stored together share a page of the store's index.
    return f"{time.time_ns() >> 27 & 0xFFFF:04x}{_random.getrandbits(48):012x}"


@dataclass(frozen=True, kw_only=True)
class Call:
    """What was sent to a model, what it decided, and the price. Reads as `call.tools` or `call["tools"]`."""

    id: str = field(default_factory=new_call_id)
    parent_id: str | None = None
    """For a subagent's call: the call that asked for the tool it runs under."""
    parent_tool_call_id: str | None = None
    agent: str = MAIN
    role: CallRole = "agent"
    """Who the call works for: the agent under test, a check, or the simulated user. Checks see only the agent's."""
    turn: int = 1
    attribution: Literal["exact", "inferred", "none"] = "exact"
    """How sure its trial is: `inferred` from the thread that made it, or `none` when it has no owner."""

    model: str = ""
    provider: str | None = None
    api: str = ""
    """The API's name, such as `messages` or `embeddings`; `manual`; `unseen`; or the path of an unread endpoint."""

    stop_reason: str | None = None
    raw_stop_reason: str | None = None
    text: str = ""
    reasoning: str = field(default="", repr=False)
    tool_calls: tuple[ToolCall, ...] = ()
    """The tools that the model asked its caller to run."""
    provider_tool_calls: tuple[ToolCall, ...] = ()
    """The tools that the provider ran itself during this call, such as a web search or an MCP server's tool."""
    compacted: bool = False
    """The provider compacted the history during this call."""
    response_id: str | None = None

    input_tokens: int | None = None
    """All input, cache included. Token counts are None when the provider gave none."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    """All output, reasoning included."""
    reasoning_tokens: int | None = None
    cost: Decimal | None = None
    """Dollars, or None when unknown. A lower bound unless `complete`."""
    rates: dict[str, Decimal] = field(default_factory=dict, repr=False)
    """Dollars per million tokens: `input`, `output`, `cache_read`, `cache_write`, `cache_write_1h`, where known."""
    priced_as: str | None = None
    usage: dict[str, Any] | None = field(default=None, repr=False)
    """Usage exactly as the provider reported it."""
    replayed: bool = False

    status: int | None = 200
    """None when no HTTP response came."""
    error: str | None = None
    rejected: bool = False
    """The provider turned this attempt down or was never reached, so it is free."""
    complete: bool = True
    """False when the response was cut, lost or unreadable."""
    gaps: tuple[Gap, ...] = ()

    started_at: float = 0.0
    """Unix time."""
    seconds: float = 0.0
    first_chunk_seconds: float | None = None

    system: str = field(default="", repr=False)
    messages: tuple[Message, ...] = field(default=(), repr=False)
    offered_tools: tuple[ToolSpec, ...] = field(default=(), repr=False)
    cache_breakpoints: tuple[CacheBreakpoint, ...] | None = field(default=None, repr=False)
    """Where the request asked for caching, or None when that is not known."""
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    """The rest of the request: `model` as asked for, `max_tokens`, `stream`, `tool_choice` and so on."""

    @property
    def tools(self) -> list[str]:
        """The names of the tools that the model asked for, in order."""
        return [tool_call.name for tool_call in self.tool_calls]

    def __getitem__(self, key: str) -> Any:
        if key not in _KEYS:
            raise KeyError(key)
        value = getattr(self, key)
        if isinstance(value, tuple):
            return [item if isinstance(item, str) else item.to_dict() for item in value]
        return value

    def __contains__(self, key: object) -> bool:
        return key in _KEYS

    def keys(self) -> tuple[str, ...]:
        return _KEYS

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in _KEYS else default

    def to_dict(self) -> dict[str, Any]:
        return {key: self[key] for key in _KEYS}


_KEYS = (*(call_field.name for call_field in fields(Call)), "tools")


def revised(call: Call, **changes: Any) -> Call:
    """As `dataclasses.replace`, which takes ten times as long over so many fields. It is why a `Call` has no slots."""
    copy = object.__new__(Call)
    object.__setattr__(copy, "__dict__", call.__dict__ | changes)
    return copy


def is_retrieval(call: Call) -> bool:
    """An embedding or a rerank is in the bill, but is no agent and no step of a conversation."""
    return call.api in RETRIEVAL_APIS


def billed_to(call: Call) -> str:
    """The call's line in a bill by agent. Judges, the simulated user and embeddings each have one of their own."""
    if call.role != "agent":
        return call.role
    if is_retrieval(call):
        return call.api
    return f"{call.agent} (agent)" if call.agent in (JUDGE, USER, *RETRIEVAL_APIS) else call.agent


def is_unread(call: Call) -> bool:
    """The call is known to have been made, but not what was said in it."""
    return call.api in ("", UNSEEN) or call.api.startswith("/")
