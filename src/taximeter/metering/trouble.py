"""What a provider's error means for the trial and for the run."""

import time

from taximeter.metering.backoff import LONGEST_RETRY_AFTER
from taximeter.metering.ledger import Ledger, Outage
from taximeter.records import Stop
from taximeter.records.run import StopCause
from taximeter.redaction import redact
from taximeter.wire.shapes import Fault, FaultKind

_LONGEST_SDK_BACKOFF = 8.0
_FATAL: dict[FaultKind, tuple[StopCause, str]] = {
    "credentials": ("usage", "refused the API key"),
    "unknown_model": ("usage", "does not know the model"),
    "quota": ("provider", "says that the account's quota or credit is used up"),
}


def note_outcome(
    ledger: Ledger, fault: Fault | None, *, key: str, host: str, sent_at: float, wait: float | None
) -> None:
    """`wait` is the response's retry-after. Only an eval, which has a backoff, reacts at all."""
    if not (backoff := ledger.policy.backoff):
        return
    if fault is None or fault.kind == "request":
        ledger.outages.pop(key, None)
        backoff.succeeded(host)
    elif fault.kind in _FATAL:
        cause, meaning = _FATAL[fault.kind]
        halt(ledger, Stop(cause, redact(f"{host} {meaning}: {fault.message}")))
    elif wait and wait > LONGEST_RETRY_AFTER:
        halt(ledger, Stop("provider", redact(f"{host} asks to wait {wait:.0f} s: {fault.message}")))
    else:
        ledger.failed_requests += 1
        retry_by = time.monotonic() + (wait or 0) + _LONGEST_SDK_BACKOFF
        ledger.outages[key] = Outage(redact(f"{host} failed: {fault.message}"), sent_at, retry_by)
        backoff.failed(host, sent_at, wait)


def halt(ledger: Ledger, stop: Stop) -> None:
    ledger.policy.halt(stop)
    ledger.note_problem((ledger.policy.stop or stop).message)


def unpriced_under_cap(model: str) -> Stop:
    return Stop(
        "usage",
        f"a budget cannot be kept while calls to {model!r} have no price; "
        "give its rates under `prices`, use --price-as, or run without --budget",
    )
