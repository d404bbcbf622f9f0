"""What all the calls of one run share."""

from collections.abc import Iterator
from contextlib import contextmanager

from taximeter.metering.backoff import Backoff
from taximeter.metering.budget import Allowance
from taximeter.metering.loop_stalls import LoopStallMonitor
from taximeter.records import Stop
from taximeter.wire.prices import Pricer


class RunLimits:
    """The prices, the budget and the backoff of a run, and its reason to stop. Every trial's meter points to it.

    It lasts as long as the run, or as the runs of one comparison. With `handles_errors`, as in an eval, a provider's
    trouble slows the run down, and a bad key or an empty account stops it. A chat or a traced program just carries on.
    With `stream_usage`, a Chat stream is asked for its usage when the caller did not ask.
    With `sign_bedrock`, the proxy signs a program's Bedrock requests again with the user's credentials.
    """

    def __init__(
        self,
        *,
        pricer: Pricer | None = None,
        budget: Allowance | None = None,
        backoff: Backoff | None = None,
        stream_usage: bool = True,
        handles_errors: bool = False,
        sign_bedrock: bool = False,
    ) -> None:
        self.pricer, self.budget, self.backoff = pricer or Pricer(), budget, backoff or Backoff()
        self.stream_usage, self.handles_errors, self.sign_bedrock = stream_usage, handles_errors, sign_bedrock
        self.stall_monitor = LoopStallMonitor()
        self._stop: Stop | None = None
        self._aliases: dict[str, str] = {}

    @property
    def stop(self) -> Stop | None:
        return self._stop

    def halt(self, stop: Stop) -> None:
        """From now on no request leaves. The first reason is the one reported, unless the user interrupts."""
        if self._stop is None or stop.cause == "interrupted":
            self._stop = stop

    @contextmanager
    def paused(self, reason: Stop) -> Iterator[None]:
        """No request leaves during the block."""
        before, self._stop = self._stop, reason
        try:
            yield
        finally:
            self._stop = before

    def note_alias(self, requested: str, answered: str) -> None:
        """Only an answer tells which model is behind a deployment's name, and so what the next request can cost."""
        self._aliases[requested] = answered

    def answered_as(self, requested: str) -> str:
        return self._aliases.get(requested, "")

    def use_prices(self, pricer: Pricer) -> None:
        """A suite's own prices are known only once it is loaded, and loading one may already call a model."""
        self.pricer = pricer
