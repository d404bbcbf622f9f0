"""The trace as checks get it, with what only the trial knows."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from taximeter.records import COMPACTOR, Call, Trace, TurnLog
from taximeter.records.call import is_retrieval


class TimedTrace(Trace):
    """The calls of one turn or of a whole conversation. It is made for one run of checks.

    `seconds` is the agent's wall time less any waits for rate limits, or None if nobody timed it.
    `turns` is the conversation so far, from turn 1, also when the calls are only those of one `turn`.
    `traced` is false when the agent ran where none of its calls could be seen, such as behind a URL.
    `stored` is true when the reply, like the calls, was read back from a store or a file.
    """

    __slots__ = ("seconds", "stored", "traced", "turn", "turns")

    def __init__(
        self,
        calls: Iterable[Call],
        seconds: float | None,
        turns: Iterable[TurnLog] = (),
        *,
        traced: bool = True,
        stored: bool = False,
        turn: int | None = None,
    ) -> None:
        super().__init__(calls)
        self.seconds, self.turns, self.traced, self.stored, self.turn = seconds, tuple(turns), traced, stored, turn

    @staticmethod
    def of(trace: Trace) -> "TimedTrace":
        return trace if isinstance(trace, TimedTrace) else TimedTrace(trace, None)

    def facts(self) -> dict[str, Any]:
        """The arguments that make another trace of the same trial."""
        return {name: getattr(self, name) for name in TimedTrace.__slots__}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(TimedTrace, **self.facts()), (tuple(self),)


class WatchedTrace(TimedTrace):
    """Notes whether a user's function looked at the calls. One that did not cannot have missed any."""

    __slots__ = ("was_read",)

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace, **TimedTrace.of(trace).facts())
        self.was_read = False

    def _load(self) -> Sequence[Call]:
        self.was_read = True
        return super()._load()


def visible_calls(trace: Iterable[Call]) -> list[Call]:
    """What the agent under test is answerable for: not a judge's or a user's calls, nor rejected attempts."""
    return [call for call in trace if call.role == "agent" and not call.rejected]


def steps_of(trace: Iterable[Call]) -> list[Call]:
    """The visible calls that are steps of a conversation, which an embedding or a rerank is not."""
    return [call for call in visible_calls(trace) if not is_retrieval(call)]


def compactor_calls(calls: Sequence[Call]) -> list[Call]:
    """A subagent takes the name of the tool that it runs under, so that name alone does not make a compactor."""
    namesakes = {(call.id, asked.id) for call in calls for asked in call.tool_calls if asked.name == COMPACTOR}
    named = (call for call in calls if call.agent == COMPACTOR and not call.tool_calls)
    return [call for call in named if (call.parent_id, call.parent_tool_call_id) not in namesakes]
