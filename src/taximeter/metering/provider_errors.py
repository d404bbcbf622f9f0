"""What a provider's error means for the trial and for the run."""

import re
import time

from taximeter.metering.backoff import LONGEST_RETRY_AFTER
from taximeter.metering.trial_meter import Outage, RequestResult, TrialMeter
from taximeter.records import Call, Stop
from taximeter.records.run import StopCause
from taximeter.redaction import redact
from taximeter.wire.shapes import Fault, FaultKind

_LONGEST_SDK_BACKOFF = 8.0
_NAMES_A_RESOURCE = re.compile(r"\b(file|container|conversation|item|previous response|vector store)", re.IGNORECASE)
_FATAL: dict[FaultKind, tuple[StopCause, str]] = {
    "credentials": ("usage", "refused the API key"),
    "unknown_model": ("usage", "does not know the model"),
    "quota": ("provider", "says that the account's quota or credit is used up"),
}


def note_outcome(meter: TrialMeter, outcome: RequestResult) -> None:
    """Only an eval, which has a backoff, reacts at all."""
    if not (backoff := meter.limits.backoff):
        return
    fault, host, wait, now = outcome.fault, outcome.host, outcome.retry_after, time.monotonic()
    if fault is None or fault.kind == "request":
        # A twin of the failed request that was already on its way is not its retry.
        if (outage := meter.outages.get(outcome.key)) and outcome.sent_at >= outage.noted_at:
            del meter.outages[outcome.key]
        backoff.succeeded(host)
    elif fault.kind in _FATAL:
        cause, meaning = _FATAL[fault.kind]
        halt(meter, Stop(cause, redact(f"{host} {meaning}: {fault.message}")))
    elif wait and wait > LONGEST_RETRY_AFTER:
        halt(meter, Stop("provider", redact(f"{host} asks to wait {wait:.0f} s: {fault.message}")))
    else:
        meter.failed_requests += 1
        message, retry_by = redact(f"{host} failed: {fault.message}"), now + (wait or 0) + _LONGEST_SDK_BACKOFF
        meter.outages[outcome.key] = Outage(message, outcome.sent_at, now, retry_by)
        backoff.failed(host, outcome.sent_at, wait)


def note_impatience(meter: TrialMeter, key: str) -> None:
    """The agent's own deadline passed while the pipeline held its request, which is no fault of the agent's."""
    now = time.monotonic()
    message = "the agent gave up on a request that was being held for a rate limit or the budget"
    meter.outages[key] = Outage(message, now, now, now)


def is_wrong_address(meter: TrialMeter, call: Call, fault: Fault) -> bool:
    """A 404 for a trial's first call, unless it is about something that the request names."""
    is_first = bool(meter.limits.backoff) and not meter.bought and fault.kind == "request"
    return is_first and call.status in (404, 405) and not _NAMES_A_RESOURCE.search(fault.message)


def wrong_address(url: str, fault: Fault) -> Stop:
    hint = "check the base URL: OPENAI_BASE_URL ends in /v1, and ANTHROPIC_BASE_URL does not"
    return Stop("usage", redact(f"there is no model API at {url} ({fault.message}); {hint}"))


def halt(meter: TrialMeter, stop: Stop) -> None:
    meter.limits.halt(stop)
    meter.note_problem((meter.limits.stop or stop).message)


def unpriced_under_cap(model: str) -> Stop:
    return Stop(
        "usage",
        f"a budget cannot be kept while calls to {model!r} have no price; "
        "give its rates under `prices`, use --price-as, or run without --budget",
    )
