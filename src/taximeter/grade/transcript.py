"""A conversation that has already happened, whether it comes from a file or from the store."""

from dataclasses import dataclass
from typing import Literal

from taximeter.records import Complaint, Trace, TurnLog


@dataclass(frozen=True, slots=True)
class PastFailure:
    """What went wrong at the time, which no check can put right."""

    verdict: Literal["fail", "error"]
    complaints: tuple[Complaint, ...]
    traceback: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Transcript:
    name: str | None
    origin: str
    """Where to find it, such as `logs.jsonl:12`."""
    turns: tuple[TurnLog, ...]
    """Empty for a traced program, whose prompts are not known."""
    trace: Trace
    """The agent's calls, marked as replayed so that they are not spent again."""
    past_failure: PastFailure | None = None
    unanswered: tuple[TurnLog, ...] = ()
    """A last message of the user that got no reply. It is shown, but not checked."""
    cut_short: bool = False
    """A check on one of its turns ended it, so whoever was to speak next never did."""
    ended_by: Literal["user", "max_turns", "stop_at"] | None = None
    notes: tuple[str, ...] = ()
