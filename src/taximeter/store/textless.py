"""Records with everything that was said taken out, for a store that must not hold it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from taximeter.records import Call, CheckResult, Complaint, Run, ToolCall, ToolSpec, Trace, Trial, TurnLog
from taximeter.records.trial import NOT_KEPT as NOT_KEPT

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
        provider_tool_calls=tuple(map(_tool_call_without_text, call.provider_tool_calls)),
        gaps=tuple(dict.fromkeys((*call.gaps, "request", "reply"))),
        offered_tools=tuple(ToolSpec(tool.name) for tool in call.offered_tools),
        settings=_numbers(call.settings),
        usage=call.usage and _counts(call.usage),
    )


def trace_without_text(trace: Trace) -> Trace:
    return Trace(map(call_without_text, trace))


def trial_without_text(trial: Trial) -> Trial:
    return replace(
        trial,
        turns=tuple(TurnLog(NOT_KEPT, None if turn.reply is None else NOT_KEPT) for turn in trial.turns),
        complaints=tuple(Complaint(NOT_KEPT, **getattr(complaint, "__dict__", {})) for complaint in trial.complaints),
        checks=tuple(_checks_without_text(trial.checks)),
        notes=(NOT_KEPT,) if trial.notes else (),
        traceback=None,
        trace=trace_without_text(trial.trace),
    )


def run_without_text(run: Run) -> Run:
    """Its cases are left as they are: each is stripped when it is stored."""
    return replace(
        run,
        suite=run.suite.strip().partition(" ")[0] if run.kind in ("trace", "chat") else run.suite,
        stop=replace(run.stop, message=NOT_KEPT) if run.stop and run.stop.cause in _MAY_ECHO else run.stop,
        findings=tuple(replace(finding, advice=()) for finding in run.findings),
        other_calls=trace_without_text(run.other_calls),
    )


def _tool_call_without_text(asked: ToolCall) -> ToolCall:
    result, original = (None if text is None else NOT_KEPT for text in (asked.result, asked.original_result))
    return replace(asked, arguments=NOT_KEPT, result=result, original_result=original)


def _checks_without_text(checks: Iterable[CheckResult]) -> Iterator[CheckResult]:
    """A name loses its argument, which may quote an answer. Numbers keep checks of one kind apart."""
    seen: Counter[tuple[str, int | None]] = Counter()
    for check in checks:
        kind = check.kind
        seen[kind, check.turn] += 1
        count = seen[kind, check.turn]
        yield replace(check, name=kind if count == 1 else f"{kind} #{count}", reason=NOT_KEPT)


def _counts(usage: dict[str, Any]) -> dict[str, Any]:
    """Providers nest the counts of cached and reasoning tokens."""
    return _numbers(usage) | {name: _counts(value) for name, value in usage.items() if isinstance(value, dict)}


def _numbers(data: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if isinstance(value, int | float)}
