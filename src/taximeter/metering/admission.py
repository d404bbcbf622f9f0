"""Takes one request through the budget, and finds the calls in flight that its waiting would hold up."""

import asyncio
import os
import threading
import time
from contextlib import suppress
from decimal import Decimal

from taximeter.concurrency import running_loop
from taximeter.metering import provider_errors
from taximeter.metering.budget import Allowance, Grant
from taximeter.metering.estimates import PlannedCall
from taximeter.metering.outgoing import Outgoing
from taximeter.metering.scope import Scope
from taximeter.metering.trial_meter import InFlight
from taximeter.records import Call, Stop
from taximeter.wire.shapes import ParsedResponse, Usage

# After so long, an unread stream of the caller's own trial, or a loop that runs nothing, is taken to wait for it.
_BLOCKED_SECONDS = 5.0
# After so long, any unread stream is.
_FORGOTTEN_SECONDS = 30.0

_admitted: dict[str, tuple["Admission", InFlight]] = {}
"""This process's calls in flight under a budget, by id."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_admitted.clear)


class Admission:
    """One request's dealings with the budget, from when it first asks to leave until it is settled."""

    def __init__(self, budget: Allowance, scope: Scope, request: Outgoing) -> None:
        self._budget, self._scope, self._request = budget, scope, request
        self._limits = scope.meter.limits
        self._pricer = scope.pricer or self._limits.pricer
        self._planned: PlannedCall | None = None
        self._asked_at = time.monotonic()
        self._caller: object = None
        self._loop: asyncio.AbstractEventLoop | None = None
        """The loop that must run for the call to end."""
        self._probed_at: float | None = None

    def ask(self, call: Call, exchange: InFlight, *, blocks_loop: bool) -> Grant | Stop:
        """`blocks_loop` is for a blocking client that is called on an event loop."""
        if self._planned is None:
            if not self._can_price(call.model):
                return provider_errors.unpriced_under_cap(call.model or self._request.api_name)
            self._planned = PlannedCall.of(call, self._request.size, self._most_cost(call.model))
        loop = running_loop()
        self._caller = (loop and asyncio.current_task(loop)) or threading.current_thread()
        blocked = [call_id for call_id, other in list(_admitted.items()) if self._holds_up(*other, blocks_loop)]
        grant = self._budget.reserve(self._planned, blocked)
        if grant == "go":
            self._loop = None if blocks_loop else loop
            _admitted[call.id] = self, exchange
        return grant

    def settle(self, call: Call, *, interrupted: bool) -> None:
        _admitted.pop(call.id, None)
        self._budget.settle(call, interrupted=interrupted)
        if self._planned is None or call.rejected or not call.complete:
            return
        if call.cost is not None:
            self._limits.note_alias(self._planned.model, call.model)
        elif not self._has_rates(self._planned.model, call.model):
            self._limits.halt(provider_errors.unpriced_under_cap(call.model))

    def _holds_up(self, other: "Admission", exchange: InFlight, blocks_loop: bool) -> bool:
        loop = running_loop()
        unread_for, same_trial = exchange.unread_for, other._scope.meter is self._scope.meter
        if unread_for and other._caller is self._caller:
            return True
        if unread_for > (_BLOCKED_SECONDS if same_trial else _FORGOTTEN_SECONDS):
            return True
        if other._loop:
            return blocks_loop if other._loop is loop else other._loop_is_blocked()
        # The loop is a child process's, and which calls are on it cannot be seen from here.
        return blocks_loop and loop is None and same_trial and time.monotonic() - self._asked_at > _FORGOTTEN_SECONDS

    def _loop_is_blocked(self) -> bool:
        if (probed_at := self._probed_at) is not None:
            return time.monotonic() - probed_at > _BLOCKED_SECONDS
        self._probed_at = time.monotonic()
        with suppress(RuntimeError):  # A closed loop never answers, which is the right result.
            assert self._loop
            self._loop.call_soon_threadsafe(self._note_loop_ran)
        return False

    def _note_loop_ran(self) -> None:
        self._probed_at = None

    def _can_price(self, model: str) -> bool:
        request, provider = self._request, self._scope.provider
        return self._pricer.can_price(
            url=request.url, api=request.endpoint.api, requested_model=model, provider=provider
        )

    def _most_cost(self, model: str) -> Decimal | None:
        request = self._request
        return self._pricer.most_cost(
            request.body,
            request.size,
            url=request.url,
            api=request.endpoint.api,
            requested_model=model,
            provider=self._scope.provider,
            answered_model=self._limits.answered_as(model),
        )

    def _has_rates(self, requested: str, answered: str) -> bool:
        """Whether the call would have had a cost, if its usage had come."""
        request, sample = self._request, ParsedResponse(model=answered, usage=Usage(input_tokens=1))
        if (api := request.endpoint.api) is None:
            return False
        price = self._pricer.price(
            sample, url=request.url, api=api, requested_model=requested, at=time.time(), provider=self._scope.provider
        )
        return price.cost is not None
