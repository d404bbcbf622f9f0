"""Where the driver answers one worker's questions."""

import time
from collections.abc import Collection
from dataclasses import replace

from taximeter.metering.budget import Grant
from taximeter.metering.estimates import PlannedCall
from taximeter.metering.limits import RunLimits
from taximeter.records import Call, SavedResponse, Sink, Stop, TrialId
from taximeter.run.ray.driver_client import Question, Reply


class DriverEndpoint:
    """The driver's side of one worker: it answers from the run's limits, and knows what the worker has left open."""

    def __init__(self, limits: RunLimits, sink: Sink) -> None:
        self._limits, self._sink = limits, sink
        self._in_flight: dict[str, tuple[TrialId | None, Call]] = {}
        self._reserved: dict[str, Call] = {}
        """Each call as it was last heard of."""

    def answer(self, question: Question) -> Reply:
        method, arguments = question
        return getattr(self, method)(*arguments), self._limits.stop

    def write_off(self) -> None:
        """The worker is gone, so count its open calls as lost and settle what it had reserved of the budget."""
        for trial_id, call in list(self._in_flight.values()):
            self.call_finished(trial_id, replace(call, error="its Ray worker died before the response was whole"), None)
        for call_id in list(self._reserved):
            self.settle(call_id, interrupted=True)

    def call_started(self, trial_id: TrialId | None, call: Call) -> None:
        self._in_flight[call.id] = trial_id, call
        self._heard_of(call)
        self._sink.call_started(trial_id, call)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        self._in_flight.pop(call.id, None)
        self._heard_of(call)
        self._sink.call_finished(trial_id, call, saved_response)

    def reserve(self, planned: PlannedCall, blocked: Collection[str]) -> Grant | Stop:
        assert self._limits.budget
        grant = self._limits.budget.reserve(planned, blocked)
        if grant == "go":
            # It is free until it is known to have left.
            self._reserved[planned.id] = Call(id=planned.id, rejected=True)
        return grant

    def settle(self, call_id: str, interrupted: bool, manual: Call | None = None) -> Stop | None:
        call, budget = self._reserved.pop(call_id, manual), self._limits.budget
        return budget.settle(call, interrupted=interrupted) if budget and call is not None else None

    def delay(self, host: str) -> float:
        return self._limits.backoff.delay(host)

    def failed(self, host: str, seconds_ago: float, retry_after: float | None) -> None:
        self._limits.backoff.failed(host, time.monotonic() - seconds_ago, retry_after)

    def succeeded(self, host: str) -> None:
        self._limits.backoff.succeeded(host)

    def halt(self, stop: Stop) -> None:
        self._limits.halt(stop)

    def _heard_of(self, call: Call) -> None:
        if call.id in self._reserved:
            self._reserved[call.id] = call
