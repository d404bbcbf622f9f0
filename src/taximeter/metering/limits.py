"""The rules that all the calls of one run share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from taximeter.metering.backoff import Backoff
from taximeter.metering.budget import Allowance
from taximeter.metering.loop_stalls import LoopStallMonitor
from taximeter.records import Stop
from taximeter.wire.prices import Pricer

if TYPE_CHECKING:
    from taximeter.metering.trial_meter import Outage


@dataclass(kw_only=True)
class RunLimits:
    pricer: Pricer = field(default_factory=Pricer)
    stream_usage: bool = True
    """Ask a Chat stream for its usage when the caller did not."""
    budget: Allowance | None = None
    backoff: Backoff | None = None
    """Set for evals, which also stop at a bad key or an empty account. A chat or a traced program just carries on."""
    stop: Stop | None = None
    stall_monitor: LoopStallMonitor = field(default_factory=LoopStallMonitor)
    unowned_outages: dict[str, "Outage"] = field(default_factory=dict)
    """Those of calls with no owner, any of which may be what a trial fails on."""

    def halt(self, stop: Stop) -> None:
        """From now on no request leaves. The first reason is the one reported."""
        self.stop = self.stop or stop
