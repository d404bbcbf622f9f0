"""The OpenTelemetry SDK, set up from the standard variables and kept apart from the application's own."""

import os
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from taximeter.errors import UsageError
from taximeter.report.otel_calls import Attributes
from taximeter.report.otel_spans import Span
from taximeter.report.text import encodable

EXPORTER_LOGGERS = (
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.exporter.otlp.proto.grpc.exporter",
)


def setting(name: str) -> str:
    """An OTLP variable, in its form for traces if that is set."""
    return (
        os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    ).strip()


def make_exporter() -> SpanExporter:
    protocol = setting("PROTOCOL") or "http/protobuf"
    # The SDK would log the malformed header, key and all.
    if any(header.strip() and "=" not in header for header in setting("HEADERS").split(",")):
        raise UsageError("OTEL_EXPORTER_OTLP_HEADERS must be name=value pairs with commas between them")
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    raise UsageError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, not {protocol!r}")


class SpanMaker:
    """Turns our spans into the SDK's. For one thread at a time."""

    def __init__(self) -> None:
        self._ids = _IdsFromKeys()
        named = OTELResourceDetector().detect().attributes.get(SERVICE_NAME)
        resource = Resource.create({} if named else {SERVICE_NAME: "taximeter"})
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        self._tracer = provider.get_tracer("taximeter", version("taximeter"))

    def spans(self, span: Span, parent: Context | None = None) -> Iterator[ReadableSpan]:
        """A span with no parent begins a trace of its own."""
        self._ids.key = span.key
        made = self._tracer.start_span(
            span.name,
            parent or Context(),
            SpanKind.CLIENT if span.is_model_call else SpanKind.INTERNAL,
            _valid(span.attributes),
            start_time=_nanoseconds(span.start),
        )
        made.set_attribute("gen_ai.conversation.id", f"{made.get_span_context().trace_id:032x}")
        if span.error:
            made.set_status(StatusCode.ERROR, _valid_value(span.error))
        if span.evaluation:
            made.add_event("gen_ai.evaluation.result", _valid(span.evaluation), _nanoseconds(span.end))
        made.end(_nanoseconds(span.end))
        assert isinstance(made, ReadableSpan)
        yield made
        for child in span.children:
            yield from self.spans(child, set_span_in_context(made, Context()))


class _IdsFromKeys(IdGenerator):
    key = ""

    def generate_span_id(self) -> int:
        return int.from_bytes(self._digest()[:8])

    def generate_trace_id(self) -> int:
        return int.from_bytes(self._digest()[16:])

    def _digest(self) -> bytes:
        return sha256(self.key.encode(errors="surrogatepass")).digest()


def _nanoseconds(unix_time: float) -> int:
    return round(unix_time * 1e6) * 1000


def _valid(attributes: Attributes) -> dict[str, Any]:
    return {name: _valid_value(value) for name, value in attributes.items() if value is not None}


def _valid_value(value: Any) -> Any:
    """Protobuf refuses a lone surrogate and an integer past 64 bits."""
    if isinstance(value, tuple):
        return tuple(map(_valid_value, value))
    if isinstance(value, int) and value.bit_length() > 63:
        return str(value)
    return encodable(value, "utf-8") if isinstance(value, str) else value
