"""Runs trials a few at a time, and tries again those that the provider's trouble kept from a verdict."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from typing import TypeVar

from taximeter.batching import in_step
from taximeter.metering.limits import RunLimits
from taximeter.records import Stop, Trial
from taximeter.run.reruns import EarlierAttempts
from taximeter.run.trial import Attempt

T = TypeVar("T")

# Trials that start together get their answers together, and then queue for the CPU at every call.
_START_AT_ONCE = 16
_START_GAP_SECONDS = 0.006
_MOST_ATTEMPTS = 12
# Three attempts with the SDKs' default of two retries each, or eight with none.
_MOST_FAILURES_IN_A_ROW = 8
# One trial's request may be the only one that the provider chokes on.
_TRIALS_THAT_PROVE_AN_OUTAGE = 2


class Scheduler:
    """Decides when a trial runs. One serves a whole run, or several runs whose trials then take turns."""

    def __init__(self, limits: RunLimits, concurrency: int) -> None:
        self._limits, self._concurrency = limits, concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._answered = self._given_up = 0

    async def each(self, jobs: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Do the jobs in order, until they are done or the run stops."""

        async def work_in_slot(job: T) -> None:
            try:
                await work(job)
            finally:
                self._slots.release()

        try:
            with in_step() if self._concurrency > 1 else nullcontext():
                async with asyncio.TaskGroup() as tasks:
                    for started, job in enumerate(jobs, 1):
                        await self._slots.acquire()
                        if self._limits.stop:
                            self._slots.release()
                            break
                        tasks.create_task(work_in_slot(job))
                        if started < self._concurrency:  # The pause also lets another run have its turn.
                            await asyncio.sleep(_START_GAP_SECONDS if started > _START_AT_ONCE else 0)
        except asyncio.CancelledError:
            self._limits.halt(Stop("interrupted", "interrupted"))
            raise

    async def with_retries(self, try_once: Callable[[], Awaitable[Attempt]], earlier: EarlierAttempts) -> Trial:
        """The trial of the last attempt. When several trials get no answer at all, the run stops."""
        if refused := earlier.refusal():
            return refused
        failures, furthest, answered_before = 0, 0, self._answered
        for _ in range(_MOST_ATTEMPTS):
            attempt = await try_once()
            trial = earlier.noted(attempt.trial)
            if attempt.answered:
                self._answered += 1
                self._given_up, answered_before = 0, self._answered
            reached = sum(call.error is None for call in attempt.trial.trace) if attempt.lost else 0
            if reached > furthest:
                furthest, failures = reached, 0
            else:
                # Paying again to get no further, as an agent with a fallback model does, is worth little patience.
                failures += _MOST_FAILURES_IN_A_ROW // 2 if attempt.answered else max(1, attempt.failed_requests)
            if not attempt.lost or failures >= _MOST_FAILURES_IN_A_ROW:
                break
            earlier.add(trial.trace)
            if refused := earlier.refusal(trial):
                return refused
        if attempt.lost and answered_before == self._answered and not attempt.answered:
            self._given_up += 1
            if self._given_up >= _TRIALS_THAT_PROVE_AN_OUTAGE:
                self._limits.halt(Stop("provider", f"the provider is not answering: {attempt.trial.complaints[0]}"))
        return trial
