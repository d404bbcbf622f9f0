"""`record_call`: adds to the trace a call that taximeter cannot see."""

import time
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from taximeter.errors import UsageError
from taximeter.metering import calls, provider_errors
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import Scope, owner
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, Message, ToolCall
from taximeter.records.call import new_call_id
from taximeter.records.cost import parse_dollars
from taximeter.redaction import holds_secret
from taximeter.wire.shapes import ParsedResponse, Price, Prompt, Usage


def record_call(
    model: str,
    *,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    cost: Decimal | float | str | None = None,
    text: str = "",
    tools: Sequence[str | ToolCall] = (),
    stop_reason: str | None = None,
    agent: str | None = None,
    seconds: float = 0.0,
) -> Call:
    """Add a call that taximeter cannot see to the current trace, and return it.

    `input_tokens` includes the cache counts. It is priced by `model` ("provider:name" where the name alone is
    ambiguous) unless `cost` is given; with neither tokens nor `cost` it is unpriced.
    """
    scope = owner() or Scope(TrialMeter(RunLimits()))
    trial_meter = scope.meter
    tool_calls = tuple(ToolCall(tool, id=new_call_id()) if isinstance(tool, str) else tool for tool in tools)
    parsed = ParsedResponse(
        model=model,
        message=Message("assistant", text, tool_calls),
        stop_reason=stop_reason or ("tool_use" if tools else "end_turn"),
        usage=_usage(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens),
    )
    if cost is None:
        pricer = scope.pricer or trial_meter.limits.pricer
        price = pricer.price(parsed, url="", api=None, requested_model=model, at=time.time())
    elif (price := Price(cost=parse_dollars(cost))).cost is None:
        raise UsageError(f"record_call: cost must be a number of dollars, not {cost!r}")
    call = calls.opened(scope, "manual", Prompt(model=model), call_id=new_call_id(), agent=agent)
    call = calls.answered(replace(call, started_at=call.started_at - seconds), parsed, price, seconds=seconds)
    if holds_secret(repr(parsed.message)):
        trial_meter.note_secret(call.id)
    trial_meter.finished(call)
    # The call is already made, so all that a cap can do is end the run.
    budget = trial_meter.limits.budget
    if budget and (stop := provider_errors.unpriced_under_cap(model) if call.cost is None else budget.settle(call)):
        trial_meter.limits.halt(stop)
    return call


def _usage(input_tokens: int | None, output_tokens: int | None, cache_read: int, cache_write: int) -> Usage | None:
    if input_tokens is None and output_tokens is None:
        return None
    if input_tokens is None or output_tokens is None:
        raise UsageError("record_call needs both input_tokens and output_tokens, or neither")
    if min(input_tokens - cache_read - cache_write, output_tokens, cache_read, cache_write) < 0:
        raise UsageError("record_call: no token count may be negative, and input_tokens includes the cache counts")
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )
