"""The trace as checks get it, with what only the trial knows."""

from collections.abc import Iterable
from typing import Any

from taximeter.records import Call, Trace, TurnLog


class TimedTrace(Trace):
    """The calls of one turn or of a whole conversation. It is made for one run of checks.

    `seconds` is the agent's wall time less any waits for rate limits, or None if nobody timed it.
    `turns` is the conversation so far, from turn 1, also when the calls are only those of its last turn.
    `traced` is false when the agent ran where none of its calls could be seen, such as behind a URL.
    """

    __slots__ = ("seconds", "traced", "turns")

    def __init__(
        self, calls: Iterable[Call], seconds: float | None, turns: Iterable[TurnLog] = (), traced: bool = True
    ) -> None:
        super().__init__(calls)
        self.seconds = seconds
        self.turns = tuple(turns)
        self.traced = traced

    @classmethod
    def of(cls, trace: Trace) -> "TimedTrace":
        return trace if isinstance(trace, cls) else cls(trace, None)

    def with_calls(self, calls: Iterable[Call]) -> "TimedTrace":
        return TimedTrace(calls, self.seconds, self.turns, self.traced)

    def __reduce__(self) -> tuple[Any, ...]:
        return TimedTrace, (tuple(self), self.seconds, self.turns, self.traced)
