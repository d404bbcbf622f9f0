"""Spans to import, written as each exporter would."""

import json
from pathlib import Path

from taximeter.run.importing import import_traces
from taximeter.run.options import Options

TRACE = "ab" * 16
START = 1_770_000_000
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
    "gen_ai.request.model": "claude-haiku-4-5",
    "gen_ai.usage.input_tokens": 312,
    "gen_ai.usage.output_tokens": 47,
}


def value(item):
    if isinstance(item, bool):
        return {"boolValue": item}
    if isinstance(item, int):
        return {"intValue": str(item)}
    return {"stringValue": item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)}


def pairs(attributes):
    return [{"key": key, "value": value(item)} for key, item in attributes.items()]


def span(number, attributes, parent=None, *, name="span", at=None, seconds=0.5, events=(), trace=TRACE, **more):
    """It begins `number` seconds into the trace."""
    start = START + (number if at is None else at)
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(int(start * 1e9)),
        "endTimeUnixNano": str(int((start + seconds) * 1e9)),
        "attributes": pairs(attributes),
        "events": [{"name": event, "attributes": pairs(fields)} for event, fields in events],
        **more,
    }


def otlp(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "test"}, "spans": list(spans)}]}]}


def write(content, name="traces.json"):
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content, indent=1).encode())
    return path


def imported(*contents, **options):
    paths = [each if isinstance(each, Path) else write(each, f"{at}.json") for at, each in enumerate(contents)]
    return import_traces(paths, Options(**{"store": "off", "name": "traces"} | options))


def calls_of(*spans, **options):
    return list(imported(otlp(*spans), **options).calls())
