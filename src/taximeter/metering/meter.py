"""Metering from Python: `meter()` for a block of code, `record_call` for one call by hand."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import partial

from taximeter.errors import UsageError
from taximeter.metering import calls, provider_errors, tap
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import Scope, View, catching_unowned, current_scope, entered, owner
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, DeferredTrace, Message, ToolCall, Trace
from taximeter.records.call import new_call_id
from taximeter.records.cost import parse_dollars
from taximeter.redaction import holds_secret
from taximeter.wire.prices import Pricer
from taximeter.wire.shapes import ParsedResponse, Price, Prompt, Usage


@contextmanager
def meter(
    name: str | None = None,
    *,
    prices: Mapping[str, Mapping[str, object]] | None = None,
    price_as: str | None = None,
    stream_usage: bool = True,
) -> Iterator[Trace]:
    """Trace every model call made inside the block, by any SDK. The trace fills as calls finish.

    `name` becomes the calls' `agent`. Blocks nest, also inside an eval: each call counts once in each total.
    With `stream_usage=False` no request is ever changed, and a Chat stream that does not ask for usage is unpriced.
    """
    tap.install()
    pricer = Pricer(prices, price_as) if prices or price_as else None
    view: View = []
    outer = current_scope.get()
    with ExitStack() as stack:
        if is_outermost := outer is None or (outer.meter.closed and not outer.meter.aborted):
            outer = _outermost_scope(stack)
        assert outer is not None
        scope = replace(
            outer,
            views=(*outer.views, view),
            agent=name or outer.agent,
            pricer=pricer or outer.pricer,
            stream_usage=stream_usage and outer.stream_usage,
        )
        if is_outermost and scope.attribution == "exact":
            stack.enter_context(catching_unowned(replace(scope, agent=None)))
        stack.enter_context(entered(scope))
        yield DeferredTrace(partial(_calls_in, view))


def _outermost_scope(stack: ExitStack) -> Scope:
    # In a thread that lost its trial, the run's budget and cassettes must still apply.
    unowned = owner()
    if unowned and unowned.meter.sink:
        return unowned
    trial_meter = TrialMeter(RunLimits())
    stack.callback(trial_meter.close)
    return Scope(trial_meter)


def _calls_in(view: View) -> list[Call]:
    seen = list(view)
    finished = {
        call.id: call for trial_meter in {trial_meter for trial_meter, _ in seen} for call in trial_meter.calls()
    }
    return [finished[call_id] for call_id in dict.fromkeys(call_id for _, call_id in seen) if call_id in finished]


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
