"""Packs the calls of one trial. Calls refer to each other by position, and to their text through the pools."""

from collections.abc import Sequence
from dataclasses import dataclass

from taximeter.records import Call, CallTree, Cost, Message, decimal_text
from taximeter.records.call import UNSEEN, billed_to, is_retrieval, is_unread
from taximeter.report.html.pools import Packed, Pools, as_edit, sparse

_TOKEN_COUNTS = {
    "input": "input_tokens",
    "cacheRead": "cache_read_tokens",
    "cacheWrite": "cache_write_tokens",
    "output": "output_tokens",
    "reasoningTokens": "reasoning_tokens",
}


@dataclass(frozen=True, slots=True)
class _Sent:
    position: int
    messages: list[int]


def pack_trace(calls: Sequence[Call], pools: Pools) -> Packed:
    """Embeddings and reranks are no steps of the conversation, so they stand apart and take no number."""
    retrievals = _pack_calls([call for call in calls if is_retrieval(call) and not call.rejected], pools)
    return {"calls": _pack_calls(steps_of(calls), pools), **sparse(retrievals=retrievals)}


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
        sent = _Sent(position, [pools.message(message) for message in call.messages])
        packed.append(
            _words(call, pools)
            | _figures(call, began, pools)
            | _parent(call, tree, positions)
            | _request(call, sent, latest.get(thread))
        )
        latest[thread] = sent
    return packed


def _words(call: Call, pools: Pools) -> Packed:
    return sparse(
        id=pools.text(call.id),
        agent=pools.text(billed_to(call)),
        role=call.role != "agent" and call.role,
        model=pools.text(call.model),
        provider=pools.text(call.provider),
        api=pools.text(call.api),
        stop=pools.text(call.stop_reason),
        text=pools.text(call.text),
        reasoning=pools.text(call.reasoning),
        error=pools.text(call.error),
        system=pools.text(call.system),
        pricedAs=pools.text(call.priced_as),
        offered=pools.json([tool.to_dict() for tool in call.offered_tools] or None),
        settings=pools.json(call.settings or None),
        usage=pools.json(call.usage or None),
        tools=[pools.tool_call(tool_call) for tool_call in call.tool_calls],
        providerTools=[pools.tool_call(tool_call) for tool_call in call.provider_tool_calls],
        gaps=list(call.gaps),
        unread=is_unread(call) and not (call.text or call.tool_calls or call.messages or call.rejected),
        unseen=call.api == UNSEEN,
    )


def _figures(call: Call, began: float, pools: Pools) -> Packed:
    tokens = {name: call[key] for name, key in _TOKEN_COUNTS.items() if call[key] is not None}
    return tokens | sparse(
        turn=call.turn,
        price=pools.text(_price(call)),
        dollars=0 if call.rejected else float(call.cost or 0),
        unpriced=call.cost is None and not call.rejected,
        unknown=not Cost.of([call]).complete,
        rates=pools.text(", ".join(f"{kind} ${decimal_text(rate)}" for kind, rate in call.rates.items())),
        start=round(call.started_at - began, 4),
        seconds=round(call.seconds, 4),
        firstChunk=round(call.first_chunk_seconds or 0, 4),
        status=call.status,
        rejected=call.rejected,
        cut=not call.complete and not call.rejected,
        replayed=call.replayed,
        compacted=call.compacted,
        inferred=call.attribution == "inferred",
    )


def _price(call: Call) -> str:
    if call.rejected:
        return "free"
    return "price unknown" if call.cost is None else str(Cost.of([call]))


def _parent(call: Call, tree: CallTree, positions: dict[str, int]) -> Packed:
    if parent := tree.parent(call):
        return {"parent": positions[parent[0].id], "parentTool": parent[1]}
    return {}


def _request(call: Call, sent: _Sent, previous: _Sent | None) -> Packed:
    """The messages as an edit of those that the same agent sent last, and which of them are a new prompt."""
    earlier = previous.messages if previous else []
    asked = [] if sent.messages == earlier else [sent.messages[index] for index in _prompt_positions(call.messages)]
    request = sparse(sent=as_edit(earlier, sent.messages), asked=asked)
    return request | {"previous": previous.position} if previous else request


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
