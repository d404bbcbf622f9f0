"""Checks on what was in an agent's context."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from taximeter.evals.checks import arguments
from taximeter.evals.checks.base import Finding, SyncCheck, as_json, calls_of, quoted, unless
from taximeter.evals.checks.evidence import REDACTION_MARK, MissingEvidenceError, Need
from taximeter.evals.checks.searching import folded
from taximeter.evals.checks.trial_trace import compactor_calls
from taximeter.records import MAIN, Call, Trace
from taximeter.wording import counted

_ESCAPED_INVISIBLE = re.compile(r"\\u(?:00ad|200[b-f]|202[a-e]|206[0-9a-f]|fe0[0-9a-f]|feff)", re.IGNORECASE)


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
        done = [call for call in (*compactor_calls(calls), *(c for c in calls if c.compacted)) if not call.error]
        if done:
            return Finding(True, "a compaction", counted(len(done), "compaction"), done[0].id, needs=Need.NOTHING)
        largest = max((call.input_tokens or 0 for call in calls), default=0)
        saw = f"none in {counted(len(calls), 'model call')}"
        return Finding(
            False, "a compaction", saw + (f" of up to {largest:,} input tokens" if largest else ""), needs=Need.TOOLS
        )


@dataclass(frozen=True)
class NotInContext(SyncCheck):
    text: str
    agent: str

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = f"{quoted(self.text)} never to reach {self.agent!r}"
        # Tool results are often JSON, in which quotes, line breaks and accents are escaped.
        spellings = {folded(s) for s in (self.text, json.dumps(self.text)[1:-1], as_json(self.text)[1:-1])} - {""}
        calls = calls_of(trace, self.agent)
        searched: set[str] = set()
        for call in calls:
            for place, content in _context(call):
                if content not in searched and _holds(content, spellings):
                    needs = unless(_holds(REDACTION_MARK.sub("\ufffd", content), spellings), Need.REQUESTS)
                    return Finding(False, expected, f"it in {place}: {quoted(content)}", call.id, needs=needs)
                searched.add(content)
        # A call that is added with `record_call` need not say what it sent.
        if silent := [call for call in calls if not call.messages and not call.system]:
            raise MissingEvidenceError(
                f"expected {expected}, saw {counted(len(silent), 'call')} with no recorded request"
            )
        return Finding(True, expected, f"it in none of {counted(len(calls), 'request')}", needs=Need.REQUESTS)


def _holds(content: str, spellings: set[str]) -> bool:
    return any(map(folded(_ESCAPED_INVISIBLE.sub("", content)).__contains__, spellings))


def _context(call: Call) -> Iterator[tuple[str, str]]:
    yield "the system prompt", call.system
    for message in call.messages:
        yield "a tool result" if message.role == "tool" else f"a message from the {message.role}", message.text
        for tool_call in message.tool_calls:
            yield f"the arguments of {tool_call.name!r}", as_json(tool_call.arguments)
    for tool_call in call.provider_tool_calls:
        yield f"the result of {tool_call.name!r}", tool_call.result or ""
    for tool in call.offered_tools:
        yield f"the description of {tool.name!r}", f"{tool.name} {tool.description} {as_json(tool.parameters)}"
