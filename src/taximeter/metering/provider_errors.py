"""What a provider's error means for the trial and for the run."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from taximeter.metering.backoff import LONGEST_RETRY_AFTER
from taximeter.metering.limits import RunLimits
from taximeter.records import Stop
from taximeter.records.run import StopCause
from taximeter.redaction import redact, redact_url
from taximeter.wire.hosts import address_of
from taximeter.wire.shapes import Api, Fault, FaultKind

_LONGEST_SDK_BACKOFF = 8.0
_NAMES_A_RESOURCE = re.compile(r"\b(file|container|conversation|item|previous response|vector store)", re.IGNORECASE)
_FATAL: dict[FaultKind, tuple[StopCause, str]] = {
    "credentials": ("usage", "refused the API key"),
    "unknown_model": ("usage", "does not know the model"),
    "quota": ("provider", "says that the account's quota or credit is used up"),
}
_OPENAI_ADDRESS = "OPENAI_BASE_URL ends in /v1"
_RIGHT_ADDRESSES: dict[str | None, str] = {
    "bedrock": "AWS_ENDPOINT_URL_BEDROCK_RUNTIME is a bedrock-runtime host with no path",
    "vertex": "for Vertex AI it names a project, a region and a model that are served there",
    "ai_studio": "GOOGLE_GEMINI_BASE_URL has no /v1beta, which the client adds",
    "azure": "AZURE_OPENAI_ENDPOINT has no path, and the model is the name of a deployment",
    "ollama": "OLLAMA_HOST has no /v1 and no /api",
    "cohere": "CO_API_URL has no /v2, which the client adds",
    "messages": "ANTHROPIC_BASE_URL does not end in /v1",
    "chat": _OPENAI_ADDRESS,
    "responses": f"{_OPENAI_ADDRESS}, and the host must serve the Responses API",
    "embeddings": _OPENAI_ADDRESS,
}


@dataclass(slots=True)
class RequestResult:
    """What came of one request that was sent."""

    key: str
    api: Api | None
    url: str
    host: str
    sent_at: float
    status: int | None
    fault: Fault | None
    retry_after: float | None


@dataclass(frozen=True, slots=True)
class Outage:
    """A request that the provider failed, and has not answered since."""

    message: str
    since: float
    noted_at: float
    retry_by: float
    """An SDK that means to retry will have done so by then."""


class ProviderErrors:
    """How the provider treated one trial's requests. A trial that ends with an outage is tried again."""

    def __init__(self, limits: RunLimits, halt: Callable[[Stop], None]) -> None:
        self.outages: dict[str, Outage] = {}
        """By the key of their request."""
        self.failed = 0
        self.answered = 0
        self._limits, self._halt = limits, halt
        self._free_request: RequestResult | None = None

    def note(self, result: RequestResult) -> None:
        self.answered += result.fault is None
        if not self._limits.handles_errors:
            return
        if (fault := result.fault) and not self.answered and _is_wrong_address(result.status, fault):
            hint = _RIGHT_ADDRESSES.get(address_of(result.url).platform() or result.api)
            problem = f"there is no model API at {redact_url(result.url)} ({redact(fault.message)})"
            self._halt(Stop("usage", f"{problem}; check the base URL" + (f": {hint}" if hint else "")))
        else:
            self._react(result)

    def note_free_request(self, result: RequestResult) -> None:
        """Agents often shrug off an error from a free endpoint, so it counts only if they then crash."""
        self._free_request = result

    def note_crash(self) -> None:
        if self._limits.handles_errors and self._free_request and self._free_request.fault:
            self._react(self._free_request)

    def note_impatience(self, key: str) -> None:
        """The agent's own deadline passed while its request was held back, which is no fault of the agent's."""
        now = time.monotonic()
        message = "the agent gave up on a request that was being held for a rate limit or the budget"
        self.outages[key] = Outage(message, now, now, now)

    def adopt(self, other: "ProviderErrors", since: float) -> None:
        """Take on another meter's recent outages, since any of them may be what this trial failed on."""
        self.outages.update((key, outage) for key, outage in list(other.outages.items()) if outage.noted_at > since)

    def _react(self, result: RequestResult) -> None:
        fault, host, wait, now = result.fault, result.host, result.retry_after, time.monotonic()
        if fault is None or fault.kind == "request":
            # A twin of the failed request that was already on its way is not its retry.
            if (outage := self.outages.get(result.key)) and result.sent_at >= outage.noted_at:
                del self.outages[result.key]
            self._limits.backoff.succeeded(host)
        elif fault.kind in _FATAL:
            cause, meaning = _FATAL[fault.kind]
            self._halt(Stop(cause, redact(f"{host} {meaning}: {fault.message}")))
        elif wait and wait > LONGEST_RETRY_AFTER:
            self._halt(Stop("provider", redact(f"{host} asks to wait {wait:.0f} s: {fault.message}")))
        else:
            self.failed += 1
            message, retry_by = redact(f"{host} failed: {fault.message}"), now + (wait or 0) + _LONGEST_SDK_BACKOFF
            self.outages[result.key] = Outage(message, result.sent_at, now, retry_by)
            self._limits.backoff.failed(host, result.sent_at, wait)


def _is_wrong_address(status: int | None, fault: Fault) -> bool:
    """A 404 means so, unless it is about something that the request names."""
    return fault.kind == "request" and status in (404, 405) and not _NAMES_A_RESOURCE.search(fault.message)


def unpriced_under_cap(model: str) -> Stop:
    return Stop(
        "usage",
        f"a budget cannot be kept while calls to {model!r} have no price; "
        "give its rates under `prices`, use --price-as, or run without --budget",
    )
