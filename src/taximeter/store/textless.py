"""Records with everything that was said taken out, for a store that must not hold it."""

from dataclasses import replace
from typing import Any

from taximeter.records import Call, Complaint, Run, ToolCall, ToolSpec, Trace, Trial, TurnLog

NOT_KEPT = "[text not kept]"

_MAY_ECHO = ("provider", "usage")


def call_without_text(call: Call) -> Call:
    return replace(
        call,
        text="",
        reasoning="",
        system="",
        messages=(),
        error=call.error and NOT_KEPT,
        tool_calls=tuple(map(_tool_call_without_text, call.tool_calls)),
        offered_tools=tuple(ToolSpec(tool.name) for tool in call.offered_tools),
        settings=_numbers(call.settings),
        usage=call.usage and _numbers(call.usage),
    )


def trace_without_text(trace: Trace) -> Trace:
    return Trace(map(call_without_text, trace))


def trial_without_text(trial: Trial) -> Trial:
    return replace(
        trial,
        turns=tuple(TurnLog(NOT_KEPT, None if turn.reply is None else NOT_KEPT) for turn in trial.turns),
        complaints=tuple(Complaint(NOT_KEPT, **getattr(complaint, "__dict__", {})) for complaint in trial.complaints),
        traceback=None,
        trace=trace_without_text(trial.trace),
    )


def run_without_text(run: Run) -> Run:
    """Its cases are left as they are: each is stripped when it is stored."""
    return replace(
        run,
        suite=run.suite.strip().partition(" ")[0] if run.kind in ("trace", "chat") else run.suite,
        stop=replace(run.stop, message=NOT_KEPT) if run.stop and run.stop.cause in _MAY_ECHO else run.stop,
        other_calls=trace_without_text(run.other_calls),
    )


def _tool_call_without_text(asked: ToolCall) -> ToolCall:
    return replace(asked, arguments=NOT_KEPT, result=None if asked.result is None else NOT_KEPT)


def _numbers(data: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if isinstance(value, int | float)}
