"""Reads one JSON object as a span of OTLP, Jaeger or Langfuse. A damaged one raises `ValueError`."""

import base64
import re
import reprlib
from datetime import UTC, datetime
from typing import Any

from taximeter.importers.messages import decoded
from taximeter.importers.spans import ExportedSpan
from taximeter.wire.lenient_json import Json, as_dict, as_text, dicts_in

STATUS_ERROR = 2

_HEX = re.compile(r"[0-9a-fA-F]+")
_BASE64_ID = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==", re.ASCII)
_SNAKE = re.compile(r"_([a-z])")
_LATEST_TIME = 32_503_680_000  # the year 3000


def read_span(item: Json) -> ExportedSpan | None:
    """None for an object that is no span, such as the envelope around some."""
    item = _camel_case(item)
    if "spanID" in item:
        return _jaeger(item)
    if "spanId" in item:
        is_log = "startTimeUnixNano" not in item and ("body" in item or "eventName" in item or "timeUnixNano" in item)
        return _log(item) if is_log else _otlp(item)
    if "span_id" in as_dict(item.get("context")):
        return _printed(item)
    if "traceId" in item and "startTime" in item and "type" in item:
        return _observation(item)
    if (
        "id" in item
        and "timestamp" in item
        and "traceId" not in item
        and ("projectId" in item or "observations" in item)
    ):
        return _langfuse_trace(item)
    return None


def _camel_case(item: Json) -> Json:
    """Python's clients and Langfuse's storage export write the same names with underscores."""
    return {
        _SNAKE.sub(lambda match: match[1].upper(), key) if "_" in key else key: value for key, value in item.items()
    }


def _id(value: Any, digits: int, *, required: bool = False) -> str:
    """In hex, so that the same span has the same id in every form."""
    text = str(value or "").removeprefix("0x")
    if required and not text:
        raise ValueError(f"a span has no {'trace ' if digits > 16 else ''}id")
    if _HEX.fullmatch(text):
        return text.lower().zfill(digits)
    return base64.b64decode(text, "-_").hex() if _BASE64_ID.fullmatch(text) else ascii(text)[1:-1]


def _time(value: Any, per_second: float) -> float:
    """From a count since 1970, or an ISO date. Exports that name no time zone are in UTC."""
    try:
        if isinstance(value, str) and re.match(r"\d{4}-", value):
            moment = datetime.fromisoformat(value)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        elif isinstance(value, dict):  # JavaScript's 64-bit integer
            seconds = (value["high"] * 2**32 + value["low"] % 2**32) / per_second
        else:
            seconds = float(value or 0) / per_second
    except (ValueError, TypeError, KeyError):
        seconds = -1.0
    if not 0 <= seconds < _LATEST_TIME:
        raise ValueError(f"{reprlib.repr(value)} is not a time")
    return seconds


def _otlp(span: Json) -> ExportedSpan:
    status = as_dict(span.get("status"))
    failed = status.get("code") in (STATUS_ERROR, "2", "STATUS_CODE_ERROR", "ERROR")
    return ExportedSpan(
        trace_id=_id(span.get("traceId"), 32, required=True),
        id=_id(span["spanId"], 16, required=True),
        parent_id=_id(span.get("parentSpanId"), 16),
        name=as_text(span.get("name")),
        start=_time(span.get("startTimeUnixNano") or span.get("startTime"), 1e9),
        end=_time(span.get("endTimeUnixNano") or span.get("endTime"), 1e9),
        attributes=_attributes(span.get("attributes")),
        events=_events(span),
        error=as_text(status.get("message")) if failed else None,
    )


def _printed(span: Json) -> ExportedSpan:
    """As the Python SDK's console exporter and `to_json` write it."""
    status, context = as_dict(span.get("status")), span["context"]
    ids = {"traceId": context.get("trace_id"), "spanId": context["span_id"], "parentSpanId": span.get("parentId")}
    return _otlp(span | ids | {"status": {"code": status.get("status_code"), "message": status.get("description")}})


def _log(record: Json) -> ExportedSpan | None:
    """The GenAI conventions send messages as log records, which name the span that they belong to."""
    attributes = _attributes(record.get("attributes"))
    name = as_text(record.get("eventName") or attributes.get("event.name"))
    if not (name.startswith("gen_ai.") and record["spanId"]):
        return None
    return ExportedSpan(
        trace_id=_id(record.get("traceId"), 32),
        id=_id(record["spanId"], 16),
        start=_time(record.get("timeUnixNano") or record.get("observedTimeUnixNano"), 1e9),
        events=((name, attributes | as_dict(decoded(_value(record.get("body"))))),),
        is_log=True,
    )


def _events(span: Json) -> tuple[tuple[str, Json], ...]:
    return tuple(
        (as_text(each.get("name")), _attributes(each.get("attributes"))) for each in dicts_in(span.get("events"))
    )


def _attributes(pairs: Any) -> Json:
    if isinstance(pairs, dict):
        return pairs
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in dicts_in(pairs)}


def _value(value: Any) -> Any:
    """OTLP wraps each value in its type, and Jaeger does not."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_value(item) for item in dicts_in(as_dict(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _attributes(as_dict(inner).get("values"))
    return int(inner) if kind.startswith("int") and isinstance(inner, str) and inner.isdecimal() else inner


def _jaeger(span: Json) -> ExportedSpan:
    tags, start = _attributes(span.get("tags")), _time(span.get("startTime"), 1e6)
    references = sorted(dicts_in(span.get("references")), key=lambda each: each.get("refType") != "CHILD_OF")
    logs = [_attributes(log.get("fields")) for log in dicts_in(span.get("logs"))]
    failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
    return ExportedSpan(
        trace_id=_id(span.get("traceID"), 32, required=True),
        id=_id(span["spanID"], 16, required=True),
        parent_id=_id(references[0].get("spanID") if references else span.get("parentSpanID"), 16),
        name=as_text(span.get("operationName")),
        start=start,
        end=start + _time(span.get("duration"), 1e6),
        attributes=tags,
        events=tuple((as_text(fields.get("event")), fields) for fields in logs),
        error=as_text(tags.get("otel.status_description")) if failed else None,
    )


def _observation(item: Json) -> ExportedSpan:
    """An observation that came to Langfuse as a span still has that span's attributes in its metadata."""
    metadata, trace_id = as_dict(decoded(item.get("metadata"))), _id(item["traceId"], 32, required=True)
    start, first_chunk = _time(item["startTime"], 1e3), _time(item.get("completionStartTime"), 1e3)
    older_usage = as_dict(item.get("usage")) or {
        "input": item.get("inputUsage") or item.get("promptTokens"),
        "output": item.get("outputUsage") or item.get("completionTokens"),
    }
    in_tokens = (older_usage.get("unit") or item.get("unit") or "TOKENS") == "TOKENS"
    own = {
        "langfuse.observation.type": as_text(item["type"]),
        "langfuse.observation.input": item.get("input"),
        "langfuse.observation.output": item.get("output"),
        "langfuse.observation.model.name": item.get("model") or item.get("providedModelName"),
        "langfuse.observation.model.parameters": item.get("modelParameters"),
        "langfuse.observation.usage_details": (decoded(item.get("usageDetails")) or older_usage) if in_tokens else None,
        "langfuse.observation.cost_details": item.get("providedCostDetails"),
        "gen_ai.response.time_to_first_chunk": first_chunk - start if first_chunk else None,
        "ls_provider": metadata.get("ls_provider"),
        "tools": metadata.get("tools"),
    }
    return ExportedSpan(
        trace_id=trace_id,
        id=_id(item.get("id"), 16, required=True),
        parent_id=_id(item.get("parentObservationId"), 16) or f"trace {trace_id}",
        name=as_text(item.get("name")),
        start=start,
        end=_time(item.get("endTime"), 1e3),
        attributes=own | as_dict(decoded(metadata.get("attributes"))),
        error=as_text(item.get("statusMessage")) if item.get("level") == "ERROR" else None,
    )


def _langfuse_trace(item: Json) -> ExportedSpan:
    trace_id, start = _id(item["id"], 32, required=True), _time(item["timestamp"], 1e3)
    said = {"langfuse.observation.input": item.get("input"), "langfuse.observation.output": item.get("output")}
    attributes = said | {"langfuse.trace.tags": item.get("tags")}
    name = as_text(item.get("name"))
    return ExportedSpan(trace_id=trace_id, id=f"trace {trace_id}", name=name, start=start, attributes=attributes)
