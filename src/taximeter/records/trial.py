"""One run of one case."""

from dataclasses import dataclass, field
from typing import Literal, Self

from taximeter.records.cost import Cost
from taximeter.records.trace import Trace

Verdict = Literal["pass", "fail", "error"]


class Complaint(str):
    """What a check found wrong: plain text that also knows which step it concerns."""

    call_id: str | None
    turn: int | None

    def __new__(cls, text: str, call_id: str | None = None, turn: int | None = None) -> Self:
        complaint = super().__new__(cls, text)
        complaint.call_id = call_id
        complaint.turn = turn
        return complaint


@dataclass(frozen=True, slots=True)
class TurnLog:
    prompt: str
    reply: str | None
    """None when the agent never answered."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    case: str
    number: int = 1
    verdict: Verdict
    turns: tuple[TurnLog, ...] = ()
    complaints: tuple[Complaint, ...] = ()
    """Why it is a FAIL or an ERROR. In a case of several turns, each starts with its turn: "turn 2: ..."."""
    traceback: str | None = None
    """Of the agent or check that crashed."""
    trace: Trace = field(default_factory=Trace)
    """Everything metered, judges and rejected attempts included."""
    started_at: float = 0.0
    seconds: float = 0.0

    @property
    def reply(self) -> str | None:
        """The answer to the last turn that was asked."""
        return self.turns[-1].reply if self.turns else None

    @property
    def cost(self) -> Cost:
        return self.trace.cost
