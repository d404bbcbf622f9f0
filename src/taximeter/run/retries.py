"""Decides whether a trial that was lost to the provider is tried again, and when the provider is given up on."""

from collections.abc import Awaitable, Callable

from taximeter.metering.limits import RunLimits
from taximeter.records import Stop, Trial
from taximeter.run.attempt import Attempt

_MOST_ATTEMPTS = 12
# Three attempts with the SDKs' default of two retries each, or eight with none.
_MOST_FAILURES_IN_A_ROW = 8
# One trial's request may be the only one that the provider chokes on.
_TRIALS_THAT_PROVE_AN_OUTAGE = 2


class Retries:
    def __init__(self, limits: RunLimits) -> None:
        self._limits = limits
        self._answered = 0
        self._given_up = 0

    async def persist(self, play: Callable[[], Awaitable[Attempt]]) -> Trial:
        failures, furthest, answered_before = 0, 0, self._answered
        for _ in range(_MOST_ATTEMPTS):
            attempt = await play()
            if attempt.bought:
                self._answered += 1
                self._given_up, answered_before = 0, self._answered
            reached = sum(call.error is None for call in attempt.trial.trace) if attempt.lost else 0
            if reached > furthest:
                furthest, failures = reached, 0
            else:
                # Paying again to get no further, as an agent with a fallback model does, is worth little patience.
                failures += _MOST_FAILURES_IN_A_ROW // 2 if attempt.bought else max(1, attempt.failed_requests)
            if not attempt.lost or failures >= _MOST_FAILURES_IN_A_ROW:
                break
        if attempt.lost and answered_before == self._answered and not attempt.bought:
            self._given_up += 1
            if self._given_up >= _TRIALS_THAT_PROVE_AN_OUTAGE:
                self._limits.halt(Stop("provider", f"the provider is not answering: {attempt.trial.complaints[0]}"))
        return attempt.trial
