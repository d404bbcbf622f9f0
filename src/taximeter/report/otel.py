"""Exports runs over OTLP, as they happen or from the store."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from taximeter.errors import TaximeterError, UsageError
from taximeter.records import Run, Sink, Trial
from taximeter.report.otel_spans import run_span, trial_span

if TYPE_CHECKING:
    from taximeter.report.otel_delivery import Delivery

# Python reads the OTLP timeout as seconds, so a value meant as milliseconds would otherwise hold us for hours.
_MOST_PATIENCE_LIVE, _MOST_PATIENCE_STORED = 4.0, 60.0
_COUNTED_TWICE = (
    "the Anthropic SDK also sends a span for each call, through this program's own OpenTelemetry setup; "
    "if both reach one collector, set ANTHROPIC_OPEN_TELEMETRY=false or tokens are counted twice"
)


class OtelSink(Sink):
    """Sends each trial as it finishes. Trouble with the collector is one call to `warn`, at the end."""

    def __init__(self, *, include_text: bool = False, warn: Callable[[str], object]) -> None:
        self._include_text = include_text or _text_is_asked_for()
        self._warn = warn
        self._delivery = _open_delivery(_MOST_PATIENCE_LIVE)
        self._run = Run()
        self._called_anthropic = False

    def run_started(self, run: Run, fingerprints: Mapping[str, str]) -> None:
        self._run = run

    def trial_finished(self, trial: Trial) -> None:
        if self._delivery:
            self._delivery.send(trial_span(self._run, trial, include_text=self._include_text))
            self._called_anthropic = self._called_anthropic or any(call.api == "messages" for call in trial.trace)

    def run_finished(self, run: Run) -> None:
        if self._delivery is None:
            return
        if span := run_span(run, include_text=self._include_text):
            self._delivery.send(span)
        if problem := self._delivery.close():
            self._warn(f"{problem}; `taximeter export {run.id}` sends the run again")
        elif self._called_anthropic and _anthropic_sends_spans():
            self._warn(_COUNTED_TWICE)


def export_run(run: Run, *, include_text: bool = False) -> int:
    """Returns the number of spans sent, which is 0 under OTEL_SDK_DISABLED. Raises if any did not arrive."""
    delivery = _open_delivery(_MOST_PATIENCE_STORED)
    if delivery is None:
        return 0
    include_text = include_text or _text_is_asked_for()
    for trial in run.trials:
        delivery.send(trial_span(run, trial, include_text=include_text))
        if not delivery.wait_for_room():
            break
    else:
        if span := run_span(run, include_text=include_text):
            delivery.send(span)
    if problem := delivery.close():
        raise TaximeterError(problem)
    return delivery.delivered


def _open_delivery(most_patience: float) -> "Delivery | None":
    if _variable("OTEL_SDK_DISABLED") == "true":
        return None
    try:
        from taximeter.report.otel_delivery import Delivery

        return Delivery(most_patience)
    except ImportError as error:
        raise UsageError("OpenTelemetry export needs an extra: pip install 'taximeter[otel]'") from error
    except UsageError:
        raise
    except Exception as error:  # the SDK has no one exception for a bad setting
        raise UsageError(f"cannot use the OTEL_* variables: {error}") from error


def _text_is_asked_for() -> bool:
    return _variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")


def _anthropic_sends_spans() -> bool:
    """Its spans go to the global provider, so there are none unless the program under test has set one."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import get_tracer_provider

    traces_itself = "anthropic._tracing" in sys.modules and _variable("ANTHROPIC_OPEN_TELEMETRY") != "false"
    return traces_itself and isinstance(get_tracer_provider(), TracerProvider)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
