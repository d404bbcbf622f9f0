"""One run of one case."""

import re
from dataclasses import dataclass, field
from typing import Literal, Self

from taximeter.records.cost import Cost
from taximeter.records.trace import Trace

Verdict = Literal["pass", "fail", "error"]

NOT_KEPT = "[text not kept]"
"""What stands in place of each text in a run that was stored without its text."""
NOT_EXPORTED = "[not exported]"
"""What stands in place of a text, or of its end, that a span does not hold."""


class Complaint(str):
    """What a check found wrong: plain text that also knows which step it concerns."""

    call_id: str | None
    turn: int | None
    crash: bool
    """The agent broke down or ran out of time, so no check had a say."""

    def __new__(cls, text: str, call_id: str | None = None, turn: int | None = None, crash: bool = False) -> Self:
        complaint = super().__new__(cls, text)
        complaint.call_id = call_id
        complaint.turn = turn
        complaint.crash = crash
        return complaint

    def reworded(self, text: str) -> "Complaint":
        return Complaint(text, self.call_id, self.turn, self.crash)


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What one check made of one trial. A check that passes leaves a result too."""

    name: str
    """As a suite spells it, with its main argument, such as `tool_call: calculator`. Unique within its turn."""
    turn: int | None
    """None for a check on the whole conversation."""
    verdict: Verdict
    reason: str

    @property
    def kind(self) -> str:
        """The name without its argument, which may quote an answer."""
        return re.split(r"\W", self.name, maxsplit=1)[0] or "check"


@dataclass(frozen=True, slots=True)
class TurnLog:
    prompt: str
    reply: str | None
    """None when the agent never answered."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One run of one case: the conversation, its calls, and what the checks made of it."""

    case: str
    number: int = 1
    verdict: Verdict
    turns: tuple[TurnLog, ...] = ()
    complaints: tuple[Complaint, ...] = ()
    """Why it is a FAIL or an ERROR. In a case of several turns, each starts with its turn: "turn 2: ..."."""
    checks: tuple[CheckResult, ...] = ()
    """In the order in which they ran. The checks of turns that were never reached are not here."""
    ended_by: Literal["user", "max_turns", "stop_at"] | None = None
    """Why the conversation ended, unless it simply ran out of scripted turns or went wrong."""
    notes: tuple[str, ...] = ()
    """Sentences that a reader of the verdict should know, such as the simulated user's reason for leaving."""
    traceback: str | None = None
    """Of the agent or check that crashed."""
    trace: Trace = field(default_factory=Trace)
    """Everything metered, judges and rejected attempts included."""
    started_at: float = 0.0
    seconds: float = 0.0

    @property
    def reply(self) -> str | None:
        """The answer to the last turn that was asked, but for a checked transcript that ends unanswered."""
        crashed = any(getattr(complaint, "crash", False) for complaint in self.complaints)
        checked = not crashed and (self.verdict != "error" or any(check.turn is None for check in self.checks))
        turns = [turn for turn in self.turns if turn.reply is not None] if checked else self.turns
        return turns[-1].reply if turns else None

    @property
    def cost(self) -> Cost:
        return self.trace.cost
