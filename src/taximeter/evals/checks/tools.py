"""Checks on the tools that were called."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from taximeter.errors import UsageError
from taximeter.evals.checks import arguments
from taximeter.evals.checks.base import Finding, SyncCheck, absence_of, as_json, by, calls_of, clipped, quoted, unless
from taximeter.evals.checks.evidence import Need, is_redacted
from taximeter.evals.checks.matching import Wanted, tool_name, unmatched, wanted, wanted_list
from taximeter.evals.checks.misspelling import refuse_misspelt, renamed
from taximeter.models.fixes import valid_names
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


class _ToolUse(NamedTuple):
    call: Call
    tool_call: ToolCall

    def __str__(self) -> str:
        return f"{self.tool_call.name}({clipped(as_json(self.tool_call.arguments))})"


class WantsTools(SyncCheck):
    """A check that looks for given tool calls."""

    agent: str | None

    @property
    @abstractmethod
    def wanted(self) -> tuple[Wanted, ...]: ...

    @property
    def names(self) -> list[str]:
        return [want.name for want in self.wanted if want.name]

    @property
    def uses_patterns(self) -> bool:
        return any(want.args for want in self.wanted)

    def _finding(self, holds: bool, expected: str, saw: str, call_id: str | None = None, *, proven: bool) -> Finding:
        with_args = [want.name for want in self.wanted if want.args]
        needs = unless(proven, Need.TOOLS | Need.ARGUMENTS if with_args else Need.TOOLS)
        named = [name for name in with_args if name]
        tools = [*named, *valid_names(named).values()] if all(with_args) else None
        return Finding(holds, expected, saw, call_id, needs=needs, tools=tools)


@dataclass(frozen=True)
class ToolCalled(WantsTools):
    want: Wanted
    times: int | None
    agent: str | None

    @property
    def wanted(self) -> tuple[Wanted, ...]:
        return (self.want,)

    def examine(self, trace: Trace, reply: str) -> Finding:
        how_many = "a call" if self.times is None else f"exactly {counted(self.times, 'call')}"
        expected = f"{how_many} to {self.want}{by(self.agent)}"
        if self.times != 0 and (absence := absence_of(self.agent, trace)):
            return self._finding(False, expected, absence, proven=False)
        uses = _uses(trace, self.agent, self.names)
        if hits := [use for use in uses if self.want.fits(use.tool_call)]:
            saw = f"{counted(len(hits), 'call')}: {_shown(hits)}"
            # One call proves "at least once", and one too many disproves "exactly".
            proven = sum(self.want.fits(hit.tool_call, surely=True) for hit in hits) > (self.times or 0)
            return self._finding(self.times in (None, len(hits)), expected, saw, hits[-1].call.id, proven=proven)
        if self.times == 0:
            refuse_misspelt(self.names, trace, self.agent)
        near = [use for use in uses if use.tool_call.name == self.want.name]
        return self._finding(self.times == 0, expected, _shown(near or uses), _first_id(near), proven=False)


@dataclass(frozen=True)
class NoToolCalls(SyncCheck):
    names: tuple[str, ...] | None
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        uses = _uses(trace, self.agent, self.names or ())
        hits = [use for use in uses if self.names is None or use.tool_call.name in self.names]
        if self.names and not hits:
            refuse_misspelt(self.names, trace, self.agent)
        expected = f"no call to {' or '.join(map(repr, self.names))}" if self.names else "no tool calls"
        needs = unless(hits, Need.TOOLS)
        return Finding(not hits, expected + by(self.agent), _shown(hits or uses), _first_id(hits), needs=needs)


@dataclass(frozen=True)
class ToolCalls(WantsTools):
    wants: tuple[Wanted, ...]
    agent: str | None

    @property
    def wanted(self) -> tuple[Wanted, ...]:
        return self.wants

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = f"calls to {listed([str(want) for want in self.wants])}{by(self.agent)}"
        if absence := absence_of(self.agent, trace):
            return self._finding(False, expected, absence, proven=False)
        uses = _uses(trace, self.agent, self.names)
        seen = [use.tool_call for use in uses]
        missing = unmatched(self.wants, seen)
        if not missing or not uses:
            return self._finding(
                not missing, expected, _shown(uses), proven=not unmatched(self.wants, seen, surely=True)
            )
        near = [use for use in uses if any(use.tool_call.name == want.name for want in missing)]
        saw = f"none for {listed([str(want) for want in missing])} among {_shown(near or uses)}"
        return self._finding(False, expected, saw, _first_id(near), proven=False)


@dataclass(frozen=True)
class ToolOrder(WantsTools):
    wants: tuple[Wanted, ...]
    agent: str | None

    @property
    def wanted(self) -> tuple[Wanted, ...]:
        return self.wants

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = f"calls to {' then '.join(map(str, self.wants))}{by(self.agent)}"
        if absence := absence_of(self.agent, trace):
            return self._finding(False, expected, absence, proven=False)
        uses = _uses(trace, self.agent, self.names)
        remaining, reached, proven = iter(uses), None, True
        for want in self.wants:
            use = next((use for use in remaining if want.fits(use.tool_call)), None)
            if use is None:
                after = f"no {want} after {reached.tool_call.name!r} in " if reached else ""
                return self._finding(False, expected, after + _shown(uses), reached and reached.call.id, proven=False)
            reached, proven = use, proven and want.fits(use.tool_call, surely=True)
        return self._finding(True, expected, _shown(uses), proven=proven)


@dataclass(frozen=True)
class NoToolErrors(SyncCheck):
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        errors = [(use, error) for use in _uses(trace, self.agent) if (error := _error_of(use.tool_call)) is not None]
        saw = listed([f"{use} fail with {quoted(error)}" for use, error in errors]) or "none"
        call_id, needs = errors[0][0].call.id if errors else None, unless(errors, Need.TOOLS | Need.RESULTS)
        return Finding(not errors, f"no tool errors{by(self.agent)}", saw, call_id, needs=needs)


@dataclass(frozen=True)
class NoRepeatedCalls(SyncCheck):
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        alike: dict[tuple[str, str, str], list[_ToolUse]] = {}
        for use in _uses(trace, self.agent):
            spelling = json.dumps(use.tool_call.arguments, sort_keys=True, default=str)
            alike.setdefault((use.call.agent, use.tool_call.name, spelling), []).append(use)
        repeats = [uses for uses in alike.values() if len(uses) > 1]
        saw = listed([f"{uses[0]} {len(uses)} times" for uses in repeats])
        call_id = repeats[0][1].call.id if repeats else None
        # Arguments that were cut or dropped can look alike and not be, and so can the calls of two agents.
        proven = any(not is_redacted(use.tool_call.arguments) for use, *_ in repeats)
        needs = unless(proven, Need.TOOLS | Need.ARGUMENTS)
        if repeats or len({agent for agent, _, _ in alike}) > 1:
            needs |= Need.AGENTS
        called = Counter(use.tool_call.name for uses in alike.values() for use in uses)
        twice = [name for name, times in called.items() if times > 1]
        expected = f"no repeated tool call{by(self.agent)}"
        return Finding(not repeats, expected, saw or "none", call_id, needs=needs, tools=twice)


def _error_of(tool_call: ToolCall) -> str | None:
    """What the model was told, or what the tool really returned if a `tool_results` rule hid its error."""
    if tool_call.is_error or reads_as_error(tool_call.result or ""):
        return tool_call.result or ""
    return tool_call.original_result if reads_as_error(tool_call.original_result or "") else None


def _uses(trace: Trace, agent: str | None, names: Sequence[str] = ()) -> list[_ToolUse]:
    """Under the `names` that the check has for them, where the trace has others."""
    aliases = renamed(names, trace)
    return [
        _ToolUse(call, replace(asked, name=aliases[asked.name]) if asked.name in aliases else asked)
        for call in calls_of(trace, agent)
        for asked in (*call.provider_tool_calls, *call.tool_calls)
    ]


def _shown(uses: Sequence[_ToolUse]) -> str:
    return listed([str(use) for use in uses]) or "no tool calls"


def _first_id(uses: Sequence[_ToolUse]) -> str | None:
    return uses[0].call.id if uses else None
