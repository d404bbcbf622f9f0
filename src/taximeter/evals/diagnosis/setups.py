"""What each agent was sent besides the conversation, and how that changed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from os.path import commonprefix
from typing import Any

from taximeter.evals.diagnosis.noise import Patterns, masked
from taximeter.evals.diagnosis.routes import abridged, canonical_json
from taximeter.records import Call, ToolSpec
from taximeter.records.call import is_retrieval
from taximeter.redaction import redact_deep

_MOST_PER_AGENT = 4
_MOST_DIFF_LINES = 24
_CONTEXT = 60
# These differ from request to request, or do not bear on the answer.
_IGNORED_SETTINGS = frozenset(
    {
        *("container", "conversation", "metadata", "model", "previous_response_id", "prompt_cache_key"),
        *("safety_identifier", "stream", "stream_options", "user"),
    }
)


@dataclass(frozen=True, slots=True)
class Setup:
    agent: str
    model: str
    system: tuple[str, ...] = ()
    """Line by line, so that a baseline file diffs well."""
    tools: tuple[ToolSpec, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)


def setups_of(traces: Iterable[Sequence[Call]]) -> tuple[Setup, ...]:
    """Each agent's set-ups in the first trace that it appears in. Unnamed agents share a name, so it may have a few."""
    found: dict[str, list[Setup]] = {}
    for calls in traces:
        settled = set(found)
        for call in calls:
            if call.agent in settled or is_retrieval(call) or "request" in call.gaps:
                continue
            setup, so_far = _setup_of(call), found.setdefault(call.agent, [])
            if setup not in so_far and len(so_far) < _MOST_PER_AGENT:
                so_far.append(setup)
    return tuple(redact_deep(setup) for setups in found.values() for setup in setups)


def setup_changes(before: Sequence[Setup], now: Sequence[Setup], ignore: Patterns = ()) -> list[str]:
    """An agent that only one side reached is a change of route, not of set-up, and is left out."""
    before, now = _masked(before, ignore), _masked(now, ignore)
    changes: list[str] = []
    for agent in dict.fromkeys(setup.agent for setup in now):
        gone = [setup for setup in before if setup.agent == agent and setup not in now]
        new = [setup for setup in now if setup.agent == agent and setup not in before]
        for old, current in zip(gone, new, strict=False):
            changes.extend(f"{agent}: {change}" for change in _changes(old, current))
    return list(dict.fromkeys(changes))


def ignored_changes(before: Sequence[Setup], now: Sequence[Setup], ignore: Patterns) -> list[str]:
    """What changed only in text that is known to vary, in one line each."""
    if not ignore:
        return []
    real = {_heading(change) for change in setup_changes(before, now, ignore)}
    headings = dict.fromkeys(map(_heading, setup_changes(before, now)))
    return [f"{heading}, but only in text that replay_ignore names" for heading in headings if heading not in real]


def _heading(change: str) -> str:
    return change.partition("\n")[0].partition(" from ")[0]


def _masked(setups: Sequence[Setup], ignore: Patterns) -> Sequence[Setup]:
    if not ignore:
        return setups
    return [
        replace(
            setup,
            system=tuple(masked("\n".join(setup.system), ignore).split("\n")) if setup.system else (),
            tools=tuple(ToolSpec(**masked(tool.to_dict(), ignore)) for tool in setup.tools),
            settings=masked(setup.settings, ignore),
        )
        for setup in setups
    ]


def _setup_of(call: Call) -> Setup:
    settings = {name: call.settings[name] for name in sorted(call.settings) if name not in _IGNORED_SETTINGS}
    return Setup(
        call.agent, call.model, tuple(call.system.split("\n")) if call.system else (), call.offered_tools, settings
    )


def _changes(old: Setup, new: Setup) -> Iterator[str]:
    if old.model != new.model:
        yield f"model changed from {old.model} to {new.model}"
    if old.system != new.system:
        yield f"system prompt changed\n{_diff(old.system, new.system)}"
    yield from _tool_changes({tool.name: tool for tool in old.tools}, {tool.name: tool for tool in new.tools})
    for name in sorted({*old.settings, *new.settings}):
        was, is_now = (
            canonical_json(setup.settings[name]) if name in setup.settings else "unset" for setup in (old, new)
        )
        if was != is_now:
            yield f"setting {name} changed from {abridged(was)} to {abridged(is_now)}"


def _tool_changes(old: dict[str, ToolSpec], new: dict[str, ToolSpec]) -> Iterator[str]:
    if added := [name for name in new if name not in old]:
        yield f"tools added: {', '.join(added)}"
    if removed := [name for name in old if name not in new]:
        yield f"tools removed: {', '.join(removed)}"
    was, kept = [name for name in old if name in new], [name for name in new if name in old]
    if was != kept:
        yield f"tools reordered from {', '.join(was)} to {', '.join(kept)}"
    for name in kept:
        if old[name].description != new[name].description:
            lines = old[name].description.split("\n"), new[name].description.split("\n")
            yield f"tool {name} reworded\n{_diff(*lines)}"
        if old[name].parameters != new[name].parameters:
            schemas = [canonical_json(old[name].parameters)], [canonical_json(new[name].parameters)]
            yield f"parameters of tool {name} changed\n{_diff(*schemas)}"


def _diff(old: Sequence[str], new: Sequence[str]) -> str:
    lines = [line for line in list(unified_diff(old, new, n=1, lineterm=""))[2:] if not line.startswith("@@")]
    shown = [f"  {line[0]} {_excerpt(line, lines)}" for line in lines[:_MOST_DIFF_LINES]]
    if len(lines) > _MOST_DIFF_LINES:
        shown.append(f"  ... and {len(lines) - _MOST_DIFF_LINES} more lines")
    return "\n".join(shown)


def _excerpt(line: str, lines: Sequence[str]) -> str:
    """A prompt is often one long line, so a long line is shown from just before it departs from its counterpart."""
    text, start = line[1:], 0
    if len(text) > 3 * _CONTEXT:
        opposite = {"+": "-", "-": "+"}.get(line[0])
        shared = max((len(commonprefix([text, other[1:]])) for other in lines if other[0] == opposite), default=0)  # noqa: RUF071
        start = max(0, shared - _CONTEXT)
    end = start + 3 * _CONTEXT
    return f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"
