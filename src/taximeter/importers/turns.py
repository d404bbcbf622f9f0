"""Tells a trace's turns: what the user said, and what the agent replied."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from taximeter.importers import conventions
from taximeter.importers.messages import decoded, pick
from taximeter.importers.span_tree import SpanTree
from taximeter.importers.spans import ExportedSpan
from taximeter.records import MAIN, Call, TurnLog
from taximeter.records.call import is_retrieval
from taximeter.records.trial import NOT_EXPORTED
from taximeter.wire.lenient_json import as_text


def with_turns(tree: SpanTree, calls: list[Call], spans: list[ExportedSpan]) -> tuple[list[Call], tuple[TurnLog, ...]]:
    """The calls with their turns' numbers, and the turns. There are none if no text was exported."""
    is_ours = spans[0].first("taximeter.call.turn") is not None
    if is_ours and (turns := _our_turns(tree.ancestors(spans[0]))):
        return calls, turns
    numbered: list[Call] = []
    by_turn: list[list[int]] = [[]]
    previous: Call | None = None
    for position, call in enumerate(calls):
        if call.parent_id is None and call.role == "agent" and not (call.rejected or is_retrieval(call)):
            if previous and _is_next_turn(previous, call):
                by_turn.append([])
            by_turn[-1].append(position)
            previous = call if call.agent == MAIN else previous
        numbered.append(call if is_ours else replace(call, turn=len(by_turn)))
    if not by_turn[0]:
        return numbered, ()
    prompts = [_last_user_text(calls[positions[0]]) for positions in by_turn]
    replies = [_final_text(calls[positions[-1]]) for positions in by_turn]
    # The span around it all knows the user's own words and the real answer, where a pipeline rewrites them.
    if len(by_turn) == 1:
        prompts[0] = _outermost(tree, spans[by_turn[0][0]], conventions.said_to) or prompts[0]
    replies[-1] = _outermost(tree, spans[by_turn[-1][-1]], conventions.said_by) or replies[-1]
    if not any((*prompts, *replies)):
        return numbered, ()
    return numbered, tuple(TurnLog(asked or NOT_EXPORTED, reply) for asked, reply in zip(prompts, replies, strict=True))


def _our_turns(around: Iterable[ExportedSpan]) -> tuple[TurnLog, ...]:
    said = next(filter(None, (decoded(span.first("taximeter.trial.turns")) for span in around)), None)
    pairs = [pair for pair in said if isinstance(pair, list) and len(pair) == 2] if isinstance(said, list) else []
    return tuple(TurnLog(as_text(prompt), None if reply is None else as_text(reply)) for prompt, reply in pairs)


def _is_next_turn(previous: Call, call: Call) -> bool:
    """The agent had answered, and the user went on with the same conversation."""
    if previous.tool_calls or len(call.messages) < 2 or call.messages[-1].role != "user":
        return False
    answer = next((message for message in reversed(call.messages) if message.role == "assistant"), None)
    return answer is not None and answer.text.strip() == previous.text.strip()


def _last_user_text(call: Call) -> str | None:
    return next((message.text for message in reversed(call.messages) if message.role == "user" and message.text), None)


def _final_text(call: Call) -> str | None:
    return None if "reply" in call.gaps or (call.tool_calls and not call.text) else call.text


def _outermost(tree: SpanTree, span: ExportedSpan, read: Callable[[ExportedSpan], Any]) -> str | None:
    said = [value for outer in tree.ancestors(span) if tree.kinds[outer.id] != "chat" and (value := read(outer))]
    value = said[-1] if said else None
    if isinstance(value, dict):
        keys = ("task", "input", "query", "question") if read is conventions.said_to else ("answer", "output")
        value = pick(value, *keys)
    return value if isinstance(value, str) and value != "__REDACTED__" else None
