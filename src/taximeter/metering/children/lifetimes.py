"""A child may outlive the trial that started it."""

from taximeter.metering.limits import RunLimits
from taximeter.metering.recording import TrialRecording
from taximeter.metering.scope import Scope
from taximeter.metering.trial_meter import TrialMeter


def what_outlives(scope: Scope) -> Scope | None:
    """An empty scope to keep in place of one that has ended, if its children must still be refused."""
    if not (scope.meter.replaying or scope.meter.aborted):
        return None
    meter = TrialMeter(RunLimits(), recording=TrialRecording(offline=True) if scope.meter.replaying else None)
    if scope.meter.aborted:
        meter.abort()
    meter.close()
    return Scope(meter, attribution=scope.attribution)
