"""`meter()`: traces the model calls of a block of code."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from taximeter.metering import tap
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import Scope, View, catching_unowned, current_scope, entered, owner
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, DeferredTrace, Trace
from taximeter.wire.prices import Pricer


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
