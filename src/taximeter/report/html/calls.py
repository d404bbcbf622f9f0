"""Packs the calls of one trial. Calls refer to each other by position, and to their text through the pools."""

from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import compress, count
from operator import is_not
from typing import NamedTuple

from taximeter.records import Call, CallTree, Message, decimal_text, format_dollars
from taximeter.records.call import UNSEEN, billed_to, is_retrieval, is_unread
from taximeter.report.html.pools import Packed, Pools, as_edit, sparse


class _Sent(NamedTuple):
    position: int
    messages: Sequence[Message]
    pooled: list[int]


_NOTHING_SENT = _Sent(-1, (), [])


def pack_trace(calls: Sequence[Call], pools: Pools) -> Packed:
    """Embeddings and reranks are no steps of the conversation, so they stand apart and take no number."""
    packed = {"calls": _pack_calls(steps_of(calls), pools)}
    if retrievals := [call for call in calls if is_retrieval(call) and not call.rejected]:
        packed["retrievals"] = _pack_calls(retrievals, pools)
    return packed


def steps_of(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if not is_retrieval(call)]


def _pack_calls(calls: Sequence[Call], pools: Pools) -> list[Packed]:
    tree = CallTree(calls)
    positions = {call.id: position for position, call in enumerate(calls)}
    began = min((call.started_at for call in calls), default=0.0)
    latest: dict[tuple[str, str | None, str | None], _Sent] = {}
    packed = []
    for position, call in enumerate(calls):
        thread = (billed_to(call), call.parent_id, call.parent_tool_call_id)
        previous = latest.get(thread, _NOTHING_SENT)
        sent = latest[thread] = _Sent(position, call.messages, _pooled(call.messages, previous, pools))
        each = {"traits": _traits(call, pools), **_own(call, began, pools), **_tokens(call), **_request(sent, previous)}
        if parent := tree.parent(call):
            each.update(parent=positions[parent[0].id], parentTool=parent[1])
        packed.append(each)
    return packed


def _traits(call: Call, pools: Pools) -> int:
    """What a call has in common with many others."""
    return pools.trait_set(
        agent=billed_to(call),
        model=call.model,
        provider=call.provider,
        api=call.api,
        stop=call.stop_reason,
        system=call.system,
        pricedAs=call.priced_as,
        rates=_written_rates(*call.rates.items()),
        offered=pools.offered(call),
        settings=pools.json(call.settings or None),
        status=call.status,
        gaps=call.gaps,
        unread=is_unread(call) and not (call.text or call.tool_calls or call.messages or call.rejected),
        unseen=call.api == UNSEEN,
        unpriced=call.cost is None and not call.rejected,
        unknown=(call.cost is None or not call.complete) and not call.rejected,
        rejected=call.rejected,
        cut=not call.complete and not call.rejected,
        replayed=call.replayed,
        compacted=call.compacted,
        inferred=call.attribution == "inferred",
    )


@lru_cache(maxsize=64)
def _written_rates(*rates: tuple[str, Decimal]) -> str:
    return ", ".join(f"{kind} ${decimal_text(rate)}" for kind, rate in rates)


def _own(call: Call, began: float, pools: Pools) -> Packed:
    return sparse(
        id=pools.text(call.id),
        role=call.role != "agent" and call.role,
        text=pools.text(call.text),
        reasoning=call.reasoning and pools.text(call.reasoning),
        error=call.error and pools.text(call.error),
        usage=call.usage and pools.json(call.usage),
        tools=list(map(pools.tool_call, call.tool_calls)),
        providerTools=list(map(pools.tool_call, call.provider_tool_calls)),
        turn=call.turn != 1 and call.turn,
        price=pools.text(_price(call)),
        dollars=0 if call.rejected else float(call.cost or 0),
        start=round(call.started_at - began, 4),
        seconds=round(call.seconds, 4),
        firstChunk=call.first_chunk_seconds and round(call.first_chunk_seconds, 4),
    )


def _tokens(call: Call) -> Packed:
    """For input and output, a count of 0 is not the same as none."""
    tokens = sparse(
        cacheRead=call.cache_read_tokens, cacheWrite=call.cache_write_tokens, reasoningTokens=call.reasoning_tokens
    )
    if call.input_tokens is not None:
        tokens["input"] = call.input_tokens
    if call.output_tokens is not None:
        tokens["output"] = call.output_tokens
    return tokens


def _price(call: Call) -> str:
    if call.rejected:
        return "free"
    if call.cost is None:
        return "price unknown"
    return format_dollars(call.cost) if call.complete else f"at least {format_dollars(call.cost)}"


def _pooled(messages: Sequence[Message], previous: _Sent, pools: Pools) -> list[int]:
    """A resent history is mostly the same objects, which are not looked at again."""
    differing = compress(count(), map(is_not, messages, previous.messages))
    shared = next(differing, min(len(messages), len(previous.messages)))
    return [*previous.pooled[:shared], *map(pools.message, messages[shared:])]


def _request(sent: _Sent, previous: _Sent) -> Packed:
    """The messages as an edit of those that the same agent sent last, and which of them are a new prompt."""
    is_new = sent.pooled != previous.pooled
    asked = is_new and [sent.pooled[index] for index in _prompt_positions(sent.messages)]
    request = sparse(sent=as_edit(previous.pooled, sent.pooled), asked=asked)
    if previous is not _NOTHING_SENT:
        request["previous"] = previous.position
    return request


def _prompt_positions(messages: Sequence[Message]) -> list[int]:
    """What was said since the model last spoke. A tool result counts only for the images that it carries."""
    positions = []
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.role == "assistant" and index < len(messages) - 1:
            break
        if message.role == "user" or message.attachments:
            positions.append(index)
    return positions[::-1]
