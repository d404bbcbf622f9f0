"""Checks on what was in an agent's context."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from taximeter.errors import NoVerdictError
from taximeter.evals.checks import arguments
from taximeter.evals.checks.base import Finding, SyncCheck, as_json, calls_of, quoted
from taximeter.evals.checks.searching import folded
from taximeter.records import COMPACTOR, MAIN, Call, Trace
from taximeter.wording import counted


def expect_compaction() -> SyncCheck:
    """The history was compacted, by the agent's compactor or by the provider."""
    return Compaction()


def expect_not_in_context(text: str, *, agent: str = MAIN) -> SyncCheck:
    """The text was in no request of this agent: its system prompt, messages, tool calls, results or tool list."""
    return NotInContext(arguments.text(text, "the forbidden text"), arguments.text(agent, "the agent's name"))


@dataclass(frozen=True)
class Compaction(SyncCheck):
    def examine(self, trace: Trace, reply: str) -> Finding:
        calls = calls_of(trace, None)
        done = [call for call in calls if (call.agent == COMPACTOR or call.compacted) and not call.error]
        if done:
            return Finding(True, "a compaction", counted(len(done), "compaction"), done[0].id)
        largest = max((call.input_tokens or 0 for call in calls), default=0)
        saw = f"none in {counted(len(calls), 'model call')}"
        return Finding(False, "a compaction", saw + (f" of up to {largest:,} input tokens" if largest else ""))


@dataclass(frozen=True)
class NotInContext(SyncCheck):
    text: str
    agent: str

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = f"{quoted(self.text)} never to reach {self.agent!r}"
        # Tool results are often JSON, in which quotes, line breaks and accents are escaped.
        spellings = {folded(s) for s in (self.text, json.dumps(self.text)[1:-1], as_json(self.text)[1:-1])}
        calls = calls_of(trace, self.agent)
        searched: set[str] = set()
        for call in calls:
            for place, content in _context(call):
                if content not in searched:
                    searched.add(content)
                    if any(map(folded(content).__contains__, spellings)):
                        return Finding(False, expected, f"it in {place}: {quoted(content)}", call.id)
        if unread := [call for call in calls if not call.messages and not call.system]:
            raise NoVerdictError(f"expected {expected}, saw {counted(len(unread), 'call')} with no recorded request")
        return Finding(True, expected, f"it in none of {counted(len(calls), 'request')}")


def _context(call: Call) -> Iterator[tuple[str, str]]:
    yield "the system prompt", call.system
    for message in call.messages:
        yield "a tool result" if message.role == "tool" else f"a message from the {message.role}", message.text
        for tool_call in message.tool_calls:
            yield f"the arguments of {tool_call.name!r}", as_json(tool_call.arguments)
    for tool in call.offered_tools:
        yield f"the description of {tool.name!r}", f"{tool.name} {tool.description} {as_json(tool.parameters)}"
