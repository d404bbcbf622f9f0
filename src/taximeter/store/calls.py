"""A call as a row, and back."""

import json
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter

from taximeter.errors import UsageError
from taximeter.records import CacheBreakpoint, Call, ToolCall
from taximeter.records.tree import with_results
from taximeter.store.database import Database, to_json
from taximeter.store.prompts import Chain, PromptReader, PromptWriter

_FLAGS = ("replayed", "rejected", "complete", "compacted")
_PLAIN = (
    *("id", "parent_id", "parent_tool_call_id", "agent", "role", "turn", "attribution", "model", "provider"),
    *("api", "stop_reason", "raw_stop_reason", "text", "reasoning", "response_id", "priced_as", "status", "error"),
    *("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"),
    *("started_at", "seconds", "first_chunk_seconds"),
)
# The id is left out of an update, which would otherwise rewrite its index.
_OUTCOME = (*_PLAIN[1:], *_FLAGS, "gaps", "cost", "rates", "usage")
_CHANGING = (*_OUTCOME, "settings", "cache_breakpoints", "system_key", "tools_key", "history_key")
_plain_values, _flag_values = attrgetter(*_PLAIN[1:]), attrgetter(*_FLAGS)

INSERT_CALL = f"""
INSERT OR IGNORE INTO calls ({", ".join(_CHANGING)}, run_id, id, case_name, trial)
VALUES ({"?, " * len(_CHANGING)}?, ?, ?, ?)
"""
UPDATE_CALL = f"UPDATE calls SET {' = ?, '.join(_CHANGING)} = ? WHERE key = ?"
UPDATE_OUTCOME = f"UPDATE calls SET {' = ?, '.join(_OUTCOME)} = ? WHERE key = ?"

_SELECT_CALLS = f"""
SELECT key, id, {", ".join(_CHANGING)} FROM calls WHERE key IN (SELECT value FROM json_each(?)) AND +run_id = ?
"""
_SELECT_TOOL_CALLS = """
SELECT call_key, name, arguments, id, result, is_error, by_provider, original_result FROM tool_calls
WHERE call_key IN (SELECT value FROM json_each(?)) ORDER BY call_key, position
"""


def outcome_values(call: Call) -> tuple[object, ...]:
    """The values that `UPDATE_OUTCOME` begins with: all but the request."""
    return (
        *_plain_values(call),
        *map(int, _flag_values(call)),
        to_json(call.gaps) if call.gaps else "[]",
        None if call.cost is None else f"{call.cost:f}",
        _rates_json(tuple(call.rates.items())),
        None if call.usage is None else to_json(call.usage),
    )


def call_values(call: Call, prompts: PromptWriter, recent: list[Chain]) -> tuple[object, ...]:
    """The values that `INSERT_CALL` and `UPDATE_CALL` begin with. Stores the prompt that they point to."""
    return (
        *outcome_values(call),
        to_json(call.settings),
        None if call.cache_breakpoints is None else _breakpoints_json(call.cache_breakpoints),
        prompts.system(call.system),
        prompts.tools(call.offered_tools),
        prompts.history(call.messages, recent),
    )


def write_tool_calls(database: Database, key: int, call: Call) -> None:
    """The provider's own tools come after those that the agent was asked to run."""
    for position, used in enumerate(call.tool_calls + call.provider_tool_calls):
        said = (to_json(used.arguments), used.result, int(position >= len(call.tool_calls)), used.original_result)
        database.execute(
            "INSERT OR REPLACE INTO tool_calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (key, position, used.id, used.name, int(used.is_error), *said),
        )


def fetch_trace(database: Database, run_id: str, keys: str) -> list[Call]:
    """The calls whose keys are in this JSON list, in its order, with their tool results."""
    with database.reading():
        calls = read_calls(database, run_id, keys)
    if all(tool_call.result is not None for call in calls for tool_call in call.tool_calls):
        return calls
    return [_stored_results_first(*pair) for pair in zip(calls, with_results(calls), strict=True)]


def read_calls(database: Database, run_id: str, keys: str) -> list[Call]:
    rows = database.rows(_SELECT_CALLS, (keys, run_id))
    prompts = PromptReader(database, {row[-1] for row in rows if row[-1]})
    tool_calls = defaultdict(list)
    for key, name, arguments, own_id, result, failed, by_provider, original in database.rows(
        _SELECT_TOOL_CALLS, (keys,)
    ):
        used = ToolCall(name, json.loads(arguments), own_id, result, bool(failed), bool(by_provider), original)
        tool_calls[key, used.by_provider].append(used)
    calls = {}
    for key, *simple, gaps, cost, rates, usage, settings, breakpoints, system, tools, history in rows:
        fields = dict(zip(_PLAIN + _FLAGS, simple, strict=True))
        fields.update((flag, bool(fields[flag])) for flag in _FLAGS)
        calls[key] = Call(
            **fields,
            tool_calls=tuple(tool_calls.get((key, False), ())),
            provider_tool_calls=tuple(tool_calls.get((key, True), ())),
            gaps=() if gaps == "[]" else tuple(json.loads(gaps)),
            cost=None if cost is None else Decimal(cost),
            rates={name: Decimal(rate) for name, rate in json.loads(rates).items()},
            usage=None if usage is None else json.loads(usage),
            settings=json.loads(settings),
            cache_breakpoints=None if breakpoints is None else _breakpoints(breakpoints),
            system=prompts.content(system),
            offered_tools=prompts.tools(tools),
            messages=prompts.history(history),
        )
    try:
        return [calls[key] for key in json.loads(keys)]
    except KeyError:
        raise UsageError(f"run {run_id} was pruned while it was being read") from None


@lru_cache(maxsize=64)
def _rates_json(rates: tuple[tuple[str, Decimal], ...]) -> str:
    return to_json({name: f"{rate:f}" for name, rate in rates})


@lru_cache(maxsize=64)
def _breakpoints_json(breakpoints: tuple[CacheBreakpoint, ...]) -> str:
    return to_json([each.to_dict() for each in breakpoints])


@lru_cache(maxsize=64)
def _breakpoints(stored: str) -> tuple[CacheBreakpoint, ...]:
    return tuple(CacheBreakpoint(**each) for each in json.loads(stored))


def _stored_results_first(stored: Call, paired: Call) -> Call:
    if paired is stored:
        return stored
    pairs = zip(stored.tool_calls, paired.tool_calls, strict=True)
    return replace(stored, tool_calls=tuple(found if own.result is None else own for own, found in pairs))
