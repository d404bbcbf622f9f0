"""What the built-in checks have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field

from taximeter.concurrency import in_thread
from taximeter.errors import NoVerdictError, did_you_mean
from taximeter.evals.checks.evidence import MissingEvidenceError, Need, lacking
from taximeter.evals.checks.trial_trace import steps_of
from taximeter.evals.checks.trial_trace import visible_calls as visible_calls
from taximeter.records import Call, Complaint, Trace
from taximeter.records.cost import exactly
from taximeter.redaction import redact
from taximeter.wording import listed

_LONGEST_QUOTE = 300
_encoder = json.JSONEncoder(ensure_ascii=False, default=str)


@dataclass(slots=True)
class Finding:
    """Worded whether or not the property holds, so that `not` can complain too."""

    holds: bool
    expected: str
    saw: str
    call_id: str | None = None
    needs: Need = field(kw_only=True)
    """What the trace must hold in full for this answer to stand. Nothing, if what was seen proves it."""
    tools: Collection[str] | None = field(default=None, kw_only=True)
    """The tools whose arguments it needs, if not all."""

    def confirmed(self, trace: Trace, reply: str, agent: str | None = None) -> "Finding":
        """Itself, unless what the trace lacks could overturn it."""
        needs = self.needs if agent is None else self.needs | Need.AGENTS
        if cause := lacking(needs, trace, reply, agent=agent, tools=self.tools):
            raise MissingEvidenceError(f"{self.reason}, but {cause}")
        return self

    @property
    def reason(self) -> Complaint:
        return Complaint(f"expected {self.expected}, saw {self.saw}", self.call_id)

    @property
    def complaint(self) -> Complaint | None:
        return None if self.holds else self.reason


class SyncCheck(ABC):
    """A built-in check that only reads the trace and the reply."""

    @abstractmethod
    def examine(self, trace: Trace, reply: str) -> Finding:
        """The answer that the trace gives, taken as whole."""

    @property
    def uses_patterns(self) -> bool:
        """A regular expression can be slow, so such a check runs in a thread."""
        return False

    @exactly
    def decide(self, trace: Trace, reply: str) -> Finding:
        return self.examine(trace, reply).confirmed(trace, reply, getattr(self, "agent", None))

    async def decide_off_the_loop(self, trace: Trace, reply: str) -> Finding:
        return await in_thread(self.decide, trace, reply) if self.uses_patterns else self.decide(trace, reply)

    def __call__(self, trace: Trace, reply: str) -> Complaint | None:
        return self.decide(trace, reply).complaint


class AsyncCheck(ABC):
    """A built-in check that may wait, for a model or for a user's function."""

    @abstractmethod
    async def decide(self, trace: Trace, reply: str) -> Finding:
        """A finding that is already confirmed."""

    async def complain(self, trace: Trace, reply: str) -> Complaint | None:
        return (await self.decide(trace, reply)).complaint


def calls_of(trace: Trace, agent: str | None, *, retrieval: bool = False) -> list[Call]:
    """One agent's steps, or everyone's, and with `retrieval` their embeddings and reranks too.

    An agent that made none gives no verdict: its name may be misspelt.
    """
    if absence := absence_of(agent, trace):
        cause = lacking(Need.CALLS | Need.AGENTS, trace, "")
        raise NoVerdictError(f"expected an agent named {agent!r}, saw {absence}" + (f", but {cause}" if cause else ""))
    return [call for call in (visible_calls if retrieval else steps_of)(trace) if agent in (None, call.agent)]


def absence_of(agent: str | None, trace: Trace) -> str | None:
    """What was seen instead of the agent, or None if it is there."""
    if agent is None:
        return None
    agents = list(dict.fromkeys(call.agent for call in steps_of(trace)))
    if agent in agents:
        return None
    return f"calls only by {listed([repr(a) for a in agents])}{did_you_mean(agent, agents)}" if agents else "no calls"


def unless(proven: object, needs: Need) -> Need:
    """Something that was seen proves an answer. That nothing was seen is only as good as the trace."""
    return Need.NOTHING if proven else needs


def by(agent: str | None) -> str:
    return f" by {agent!r}" if agent else ""


def clipped(text: str) -> str:
    text = redact(text)  # first, because half a key is no longer recognised
    half = _LONGEST_QUOTE // 2
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:half]} ... {text[-half:]}"


def quoted(text: str) -> str:
    return repr(clipped(text))


def as_json(value: object) -> str:
    return _encoder.encode(value)
