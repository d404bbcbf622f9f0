"""How a worker reaches the driver. Ray cannot call a driver, so the driver keeps asking for the next question."""

import os
import queue
import time
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from taximeter.metering.backoff import Backoff
from taximeter.metering.budget import Grant
from taximeter.metering.estimates import PlannedCall
from taximeter.metering.limits import RunLimits
from taximeter.records import Call, SavedResponse, Sink, Stop, TrialId
from taximeter.run.options import Options

Question = tuple[str, tuple[Any, ...]]
"""A method of the driver's `DriverEndpoint`, and its arguments."""
Reply = tuple[Any, Stop | None]
"""What it returned, and whether the run has stopped."""

_A_MOMENT = 0.001


class DriverClient(Sink, Backoff):
    """The sink, the backoff and the allowance of a worker. Each waits for the driver, so a kill loses nothing."""

    def __init__(self) -> None:
        self.stop: Stop | None = None
        """Why the run has stopped, as of the driver's last reply."""
        self._process = os.getpid()
        self._waiting: queue.SimpleQueue[tuple[Question, Future[Reply]]] = queue.SimpleQueue()
        self._asked: Future[Reply] = Future()

    def next_question(self, reply: Reply) -> Question:
        self._asked.set_result(reply)
        question, self._asked = self._waiting.get()
        return question

    def ask(self, method: str, *arguments: object) -> Any:
        if os.getpid() != self._process:
            return None  # an agent's forked child, in which nobody would ever pick the question up
        reply: Future[Reply] = Future()
        self._waiting.put(((method, arguments), reply))
        value, stop = reply.result()
        self.stop = stop or self.stop
        return value

    def call_started(self, trial_id: TrialId | None, call: Call) -> None:
        self.ask("call_started", trial_id, call)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        self.ask("call_finished", trial_id, call, saved_response)

    def reserve(self, planned: PlannedCall, blocked: Collection[str] = ()) -> Grant | Stop:
        grant: Grant | Stop | None = self.ask("reserve", planned, blocked)
        return grant or Stop("usage", "a process that was forked from a Ray worker cannot reach the run's budget")

    def settle(self, call: Call, *, interrupted: bool = False) -> Stop | None:
        # The driver has heard of a call that it reserved for, but not that one from `record_call` is to be counted.
        stop: Stop | None = self.ask("settle", call.id, interrupted, call if call.api == "manual" else None)
        return stop

    def delay(self, host: str) -> float:
        # The reply may be the first news of a stop, which a request only sees if it is held and looks again.
        return self.ask("delay", host) or (_A_MOMENT if self.stop else 0.0)

    def failed(self, host: str, sent_at: float, retry_after: float | None) -> None:
        self.ask("failed", host, time.monotonic() - sent_at, retry_after)

    def succeeded(self, host: str) -> None:
        self.ask("succeeded", host)


class WorkerLimits(RunLimits):
    """The run's limits as one worker sees them: the budget, the backoff and the stop are the driver's."""

    def __init__(self, driver: DriverClient, options: Options) -> None:
        budget = None if options.budget is None else driver
        super().__init__(
            budget=budget,
            backoff=driver,
            stream_usage=options.stream_usage,
            handles_errors=True,
            sign_bedrock=options.sign_bedrock,
        )
        self._driver = driver

    @property
    def stop(self) -> Stop | None:
        return self._driver.stop or super().stop

    def halt(self, stop: Stop) -> None:
        self._driver.ask("halt", stop)
        super().halt(stop)
