"""Checks on the tools that were called."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from taximeter.errors import UsageError
from taximeter.evals.checks import arguments
from taximeter.evals.checks.base import Finding, SyncCheck, absence_of, as_json, by, calls_of, clipped, quoted
from taximeter.evals.checks.matching import Wanted, tool_name, unmatched, wanted, wanted_list
from taximeter.evals.checks.misspelling import refuse_misspelt
from taximeter.records import Call, ToolCall, Trace
from taximeter.wire.content import reads_as_error
from taximeter.wording import counted, listed


def expect_tool_call(
    name: str | None = None,
    args: Mapping[str, Any] | None = None,
    *,
    times: int | None = None,
    agent: str | None = None,
) -> SyncCheck:
    """The tool was called: at least once, or exactly `times` times.

    `args` is a subset of the arguments at every depth, in which a compiled pattern stands for any value it is found in.
    """
    exactly = None if times is None else arguments.count(times, "times")
    return ToolCalled(wanted(name, args), exactly, arguments.agent_name(agent))


def expect_no_tool_calls(name: str | Sequence[str] | None = None, *, agent: str | None = None) -> SyncCheck:
    """No tool was called, or none of those named."""
    names = None if name is None else tuple(map(tool_name, arguments.texts(name, "the tool's name")))
    if names and any("," in each for each in names):
        raise UsageError(f"give several tools as a list, got {name!r}")
    return NoToolCalls(names, arguments.agent_name(agent))


def expect_tool_calls(calls: Sequence[str | Mapping[str, Any]], *, agent: str | None = None) -> SyncCheck:
    """Each of these (a name, or `{"name", "args"}`) was a call of its own, in any order. Other calls are allowed."""
    return ToolCalls(wanted_list(calls), arguments.agent_name(agent))


def expect_tool_order(calls: Sequence[str | Mapping[str, Any]], *, agent: str | None = None) -> SyncCheck:
    """These (a name, or `{"name", "args"}`) were called in this order. Other calls may come between them."""
    return ToolOrder(wanted_list(calls), arguments.agent_name(agent))


def expect_no_tool_errors(*, agent: str | None = None) -> SyncCheck:
    """No tool's result was marked as an error or was worded like one ("Error: ...")."""
    return NoToolErrors(arguments.agent_name(agent))


def expect_no_repeated_calls(*, agent: str | None = None) -> SyncCheck:
    """No agent called one tool twice with the same arguments."""
    return NoRepeatedCalls(arguments.agent_name(agent))


class _Step(NamedTuple):
    call: Call
    tool_call: ToolCall

    def __str__(self) -> str:
        return f"{self.tool_call.name}({clipped(as_json(self.tool_call.arguments))})"


@dataclass(frozen=True)
class ToolCalled(SyncCheck):
    want: Wanted
    times: int | None
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        how_many = "a call" if self.times is None else f"exactly {counted(self.times, 'call')}"
        expected = f"{how_many} to {self.want}{by(self.agent)}"
        if self.times != 0 and (absence := absence_of(self.agent, trace)):
            return Finding(False, expected, absence)
        steps = _steps(trace, self.agent)
        if hits := [step for step in steps if self.want.fits(step.tool_call)]:
            saw = f"{counted(len(hits), 'call')}: {_shown(hits)}"
            return Finding(self.times in (None, len(hits)), expected, saw, hits[-1].call.id)
        if self.times == 0:
            refuse_misspelt(tools_wanted(self), trace, self.agent)
        near = [step for step in steps if step.tool_call.name == self.want.name]
        return Finding(self.times == 0, expected, _shown(near or steps), _first_id(near))


@dataclass(frozen=True)
class NoToolCalls(SyncCheck):
    names: tuple[str, ...] | None
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        steps = _steps(trace, self.agent)
        hits = [step for step in steps if self.names is None or step.tool_call.name in self.names]
        if self.names and not hits:
            refuse_misspelt(self.names, trace, self.agent)
        expected = f"no call to {' or '.join(map(repr, self.names))}" if self.names else "no tool calls"
        return Finding(not hits, expected + by(self.agent), _shown(hits or steps), _first_id(hits))


@dataclass(frozen=True)
class ToolCalls(SyncCheck):
    wants: tuple[Wanted, ...]
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = f"calls to {listed([str(want) for want in self.wants])}{by(self.agent)}"
        if absence := absence_of(self.agent, trace):
            return Finding(False, expected, absence)
        steps = _steps(trace, self.agent)
        missing = unmatched(self.wants, [step.tool_call for step in steps])
        if not missing or not steps:
            return Finding(not missing, expected, _shown(steps))
        near = [step for step in steps if any(step.tool_call.name == want.name for want in missing)]
        saw = f"none for {listed([str(want) for want in missing])} among {_shown(near or steps)}"
        return Finding(False, expected, saw, _first_id(near))


@dataclass(frozen=True)
class ToolOrder(SyncCheck):
    wants: tuple[Wanted, ...]
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = f"calls to {' then '.join(map(str, self.wants))}{by(self.agent)}"
        if absence := absence_of(self.agent, trace):
            return Finding(False, expected, absence)
        steps = _steps(trace, self.agent)
        remaining, reached = iter(steps), None
        for want in self.wants:
            step = next((step for step in remaining if want.fits(step.tool_call)), None)
            if step is None and reached is None:
                return Finding(False, expected, _shown(steps))
            if step is None and reached is not None:
                saw = f"no {want} after {reached.tool_call.name!r} in {_shown(steps)}"
                return Finding(False, expected, saw, reached.call.id)
            reached = step
        return Finding(True, expected, _shown(steps))


@dataclass(frozen=True)
class NoToolErrors(SyncCheck):
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        steps = _steps(trace, self.agent)
        failed = [s for s in steps if s.tool_call.is_error or reads_as_error(s.tool_call.result or "")]
        saw = listed([f"{step} fail with {quoted(step.tool_call.result or '')}" for step in failed])
        return Finding(not failed, f"no tool errors{by(self.agent)}", saw or "none", _first_id(failed))


@dataclass(frozen=True)
class NoRepeatedCalls(SyncCheck):
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        alike: dict[tuple[str, str, str], list[_Step]] = {}
        for step in _steps(trace, self.agent):
            spelling = json.dumps(step.tool_call.arguments, sort_keys=True, default=str)
            alike.setdefault((step.call.agent, step.tool_call.name, spelling), []).append(step)
        repeats = [steps for steps in alike.values() if len(steps) > 1]
        saw = listed([f"{steps[0]} {len(steps)} times" for steps in repeats])
        call_id = repeats[0][1].call.id if repeats else None
        return Finding(not repeats, f"no repeated tool call{by(self.agent)}", saw or "none", call_id)


def tools_wanted(check: ToolCalled | ToolCalls | ToolOrder) -> list[str]:
    wants = (check.want,) if isinstance(check, ToolCalled) else check.wants
    return [want.name for want in wants if want.name]


def _steps(trace: Trace, agent: str | None) -> list[_Step]:
    return [_Step(call, tool_call) for call in calls_of(trace, agent) for tool_call in call.tool_calls]


def _shown(steps: Sequence[_Step]) -> str:
    return listed([str(step) for step in steps]) or "no tool calls"


def _first_id(steps: Sequence[_Step]) -> str | None:
    return steps[0].call.id if steps else None
