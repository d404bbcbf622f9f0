"""Builds a `Call` in two steps: as its request leaves, and when its response is in."""

import time

from taximeter.metering.scope import Scope
from taximeter.records import MAIN, Call
from taximeter.records.call import Gap, revised
from taximeter.records.written_tools import with_written_tools
from taximeter.wire.shapes import ParsedResponse, Price, Prompt

_LOST = Call(status=None, complete=False, error="no response was seen")


def opened(
    scope: Scope,
    api: str,
    prompt: Prompt,
    *,
    call_id: str,
    agent: str | None = None,
    agent_id: str | None = None,
    gaps: tuple[Gap, ...] = (),
) -> Call:
    """The call placed in its trial's tree. Until it is `answered` it reads as lost, with an unknown cost."""
    meter, agent = scope.meter, agent or scope.agent
    call = revised(
        _LOST,
        id=call_id,
        agent=agent or MAIN,
        role=scope.role,
        parent_id=scope.parent_id,
        parent_tool_call_id=scope.parent_tool_call_id,
        turn=meter.turn,
        attribution=scope.attribution,
        model=prompt.model,
        api=api,
        rates={},
        gaps=gaps,
        started_at=time.time(),
        system=prompt.system,
        messages=prompt.messages,
        offered_tools=prompt.tools,
        settings=prompt.settings,
        cache_breakpoints=prompt.cache_breakpoints if prompt.messages else None,
    )
    for view in scope.views:
        view.append((meter, call_id))
    return meter.place_call(call, named=agent is not None, agent_id=agent_id)


def answered(
    call: Call,
    parsed: ParsedResponse,
    price: Price,
    *,
    status: int | None = 200,
    error: str | None = None,
    rejected: bool = False,
    replayed: bool = False,
    seconds: float = 0.0,
    first_chunk_seconds: float | None = None,
) -> Call:
    call = revised(
        call,
        model=parsed.model or call.model,
        provider=price.provider,
        stop_reason=parsed.stop_reason,
        raw_stop_reason=parsed.raw_stop_reason,
        text=parsed.message.text,
        reasoning=parsed.reasoning,
        tool_calls=parsed.message.tool_calls,
        compacted=parsed.compacted,
        response_id=parsed.response_id,
        provider_tool_calls=parsed.provider_tool_calls,
        gaps=(*call.gaps, *parsed.gaps),
        **parsed.token_counts(),
        cost=price.cost,
        rates=price.rates,
        priced_as=price.priced_as,
        usage=parsed.raw_usage,
        replayed=replayed,
        status=status,
        error=error,
        rejected=rejected,
        complete=parsed.complete or rejected,
        seconds=seconds,
        first_chunk_seconds=first_chunk_seconds,
    )
    return with_written_tools(call)


def price_of(call: Call) -> Price:
    return Price(cost=call.cost, provider=call.provider, rates=call.rates, priced_as=call.priced_as)
