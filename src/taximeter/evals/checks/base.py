"""What the built-in checks have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from taximeter.errors import NoVerdictError, did_you_mean
from taximeter.records import Call, Complaint, Trace
from taximeter.redaction import redact
from taximeter.wording import listed

_LONGEST_QUOTE = 300


@dataclass(frozen=True, slots=True)
class Finding:
    """Worded whether or not the property holds, so that `not` can complain too."""

    holds: bool
    expected: str
    saw: str
    call_id: str | None = None

    @property
    def reason(self) -> Complaint:
        return Complaint(f"expected {self.expected}, saw {self.saw}", self.call_id)

    @property
    def complaint(self) -> Complaint | None:
        return None if self.holds else self.reason


class SyncCheck(ABC):
    """A built-in check that only reads the trace and the reply."""

    @abstractmethod
    def examine(self, trace: Trace, reply: str) -> Finding: ...

    def __call__(self, trace: Trace, reply: str) -> Complaint | None:
        return self.examine(trace, reply).complaint


class AsyncCheck(ABC):
    """A built-in check that may wait, for a model or for a user's function."""

    @abstractmethod
    async def examine(self, trace: Trace, reply: str) -> Finding: ...

    async def complain(self, trace: Trace, reply: str) -> Complaint | None:
        return (await self.examine(trace, reply)).complaint


def visible_calls(trace: Iterable[Call]) -> list[Call]:
    return [call for call in trace if call.role == "agent" and not call.rejected]


def calls_of(trace: Trace, agent: str | None) -> list[Call]:
    """One agent's calls, or everyone's. An agent that made none gives no verdict: its name may be misspelt."""
    if absence := absence_of(agent, trace):
        raise NoVerdictError(f"expected an agent named {agent!r}, saw {absence}")
    return [call for call in visible_calls(trace) if agent in (None, call.agent)]


def absence_of(agent: str | None, trace: Trace) -> str | None:
    """What was seen instead of the agent, or None if it is there."""
    if agent is None:
        return None
    agents = list(dict.fromkeys(call.agent for call in visible_calls(trace)))
    if agent in agents:
        return None
    return f"calls only by {listed([repr(a) for a in agents])}{did_you_mean(agent, agents)}" if agents else "no calls"


def by(agent: str | None) -> str:
    return f" by {agent!r}" if agent else ""


def clipped(text: str) -> str:
    text = redact(text)  # first, because half a key is no longer recognised
    half = _LONGEST_QUOTE // 2
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:half]} ... {text[-half:]}"


def quoted(text: str) -> str:
    return repr(clipped(text))


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
