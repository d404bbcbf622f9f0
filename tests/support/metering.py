"""A trial's meter without a run around it, for tests of transports, children and the proxy."""

from contextlib import contextmanager
from decimal import Decimal

from taximeter.metering import tap
from taximeter.metering.budget import Budget
from taximeter.metering.interceptor import Interceptor
from taximeter.metering.limits import RunLimits
from taximeter.metering.recording import TrialRecording
from taximeter.metering.scope import Scope, entered
from taximeter.metering.trial_meter import TrialMeter


def trial_meter(*, replay=None, budget=None, interceptor=None, **limits):
    """It always records. `replay` is what an earlier one has `recording.played`."""
    tap.install()
    recording = TrialRecording() if replay is None else TrialRecording(replay, offline=True)
    meter = TrialMeter(RunLimits(budget=budget and Budget(Decimal(budget)), **limits), recording=recording)
    if interceptor:
        meter.intercept(interceptor)
    return meter


@contextmanager
def trial(**options):
    meter = trial_meter(**options)
    try:
        with entered(Scope(meter)):
            yield meter
    finally:
        meter.close()


class Editor(Interceptor):
    """An interceptor that changes some fields of each request, and can object to each response."""

    def __init__(self, objection=None, **changes):
        self.withholds, self._objection, self._changes = bool(objection), objection, changes

    def edit(self, api, body, call):
        return {**body, **self._changes}

    def objection(self, parsed, call):
        return self._objection
