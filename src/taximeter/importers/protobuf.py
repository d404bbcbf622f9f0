"""Reads OTLP protobuf a span at a time, since a whole request may not fit in memory."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

from taximeter.errors import UsageError
from taximeter.importers.json_forms import STATUS_ERROR
from taximeter.importers.json_stream import LARGEST_VALUE
from taximeter.importers.spans import ExportedSpan
from taximeter.wire.lenient_json import Json

# The tags that lead from a request to a span: resource_spans, scope_spans, spans.
_PATH = (0x0A, 0x12, 0x12)
_LENGTH_DELIMITED = 2


def looks_like_protobuf(head: bytes) -> bool:
    """A request begins like a blank line, but no text has the control character that comes before its spans."""
    return (head[:1] == b"\n" and head[1:2] != b"\0" and b"\x12" in head) or _is_framed(head)


def _is_framed(head: bytes) -> bool:
    """The collector's file exporter writes each request after four bytes of length."""
    return len(head) > 5 and head[0] < 8 and head[4] == _PATH[0] and b"\x12" in head


def read_protobuf(file: "io.BufferedReader[Any]", name: str) -> Iterator[ExportedSpan]:
    try:
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
        from opentelemetry.proto.trace.v1.trace_pb2 import Span
    except ImportError:
        raise UsageError(f"{name}: reading OTLP protobuf needs an extra: pip install 'taximeter[otel]'") from None
    framed = _is_framed(file.peek(4096))
    try:
        while file.peek(1):
            size = int.from_bytes(_take(file, 4)) if framed else None
            yield from (_span(Span.FromString(data)) for data in _descend(file, size, _PATH))
    except (DecodeError, ValueError) as error:
        raise UsageError(f"{name}: not valid OTLP protobuf of traces: {error}") from None


def _descend(file: "io.BufferedReader[Any]", size: int | None, path: tuple[int, ...]) -> Iterator[bytes]:
    """The fields at the end of `path` in a message of `size` bytes, or in the rest of the file."""
    while file.peek(1) if size is None else size > 0:
        (tag, tag_size), (length, length_size) = _varint(file), _varint(file)
        if tag & 7 != _LENGTH_DELIMITED:
            raise ValueError("it has a field that OTLP does not")
        if tag == path[0] and path[1:]:
            yield from _descend(file, length, path[1:])
        elif tag == path[0]:
            yield _take(file, length)
        else:
            _take(file, length)
        size = None if size is None else size - tag_size - length_size - length
    if size:
        raise ValueError("a field is longer than its message")


def _varint(file: "io.BufferedReader[Any]") -> tuple[int, int]:
    value = 0
    for count in range(10):
        byte = _take(file, 1)[0]
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, count + 1
    raise ValueError("a length has too many digits")


def _take(file: "io.BufferedReader[Any]", size: int) -> bytes:
    if size > LARGEST_VALUE:
        raise ValueError("a span is larger than the limit")
    if len(data := file.read(size)) < size:
        raise ValueError("the file is cut short")
    return data


def _span(span: Any) -> ExportedSpan:
    if not (span.trace_id and span.span_id):
        raise ValueError("a span has no id")
    return ExportedSpan(
        trace_id=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex(),
        name=span.name,
        start=span.start_time_unix_nano / 1e9,
        end=span.end_time_unix_nano / 1e9,
        attributes=_attributes(span.attributes),
        events=tuple((event.name, _attributes(event.attributes)) for event in span.events),
        error=span.status.message if span.status.code == STATUS_ERROR else None,
    )


def _attributes(pairs: Iterable[Any]) -> Json:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None if kind in (None, "bytes_value") else getattr(value, kind)
