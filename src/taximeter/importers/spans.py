"""A span in one form, whichever file carried it, and the temporary file that sorts spans into traces."""

import pickle
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from taximeter.redaction import holds_secret, redact_deep
from taximeter.wire.lenient_json import Json, json_text


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportedSpan:
    """A span, a Langfuse observation or a log record, with its attributes under their OpenTelemetry names."""

    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    start: float = 0.0
    end: float = 0.0
    attributes: Json = field(default_factory=dict)
    events: tuple[tuple[str, Json], ...] = ()
    error: str | None = None
    is_log: bool = False
    """It holds only an event, which belongs to the span of the same id."""

    def first(self, *names: str) -> Any:
        """The value of the first of these attributes that is there and not empty."""
        for name in names:
            if (value := self.attributes.get(name)) is not None and value != "":
                return value
        return None

    def text(self, *names: str) -> str:
        value = self.first(*names)
        return value if isinstance(value, str) else ""


_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE spans (trace TEXT, id TEXT, start REAL, size INTEGER, span BLOB, PRIMARY KEY (trace, id));
CREATE TABLE steps (operation TEXT, start REAL);
CREATE INDEX steps_by_time ON steps (operation, start);
"""
_ADD = """
INSERT INTO spans VALUES (?, ?, ?, ?, ?)
ON CONFLICT (trace, id) DO UPDATE SET span = excluded.span, size = excluded.size WHERE excluded.size > size
"""


class SpanSorter:
    """Holds the spans of one import on disk, since a trace's spans may lie anywhere in any of its files.

    A span that is added twice is kept once, in its fuller form. Keys are redacted on the way in.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)

    def add(self, span: ExportedSpan) -> None:
        text = json_text([span.name, span.attributes, span.events, span.error])
        if holds_secret(text):
            span = redact_deep(span)
        key = f"{span.id} {span.start} {hash(text)}" if span.is_log else span.id
        self._database.execute(_ADD, (span.trace_id, key, span.start, len(text), pickle.dumps(span)))
        operation, _, step = span.text("ai.operationId").rpartition(".")
        if step.startswith("do"):
            self._database.execute("INSERT INTO steps VALUES (?, ?)", (_operation(operation, span), span.start))

    def has_steps_of(self, span: ExportedSpan) -> bool:
        """Whether the model calls of this AI SDK function were exported, even with no parent id or in another trace."""
        find = "SELECT 1 FROM steps WHERE operation = ? AND start BETWEEN ? AND ?"
        values = (_operation(span.text("ai.operationId"), span), span.start - 0.001, span.end + 0.001)
        return bool(self._database.execute(find, values).fetchone())

    def traces(self) -> Iterator[list[ExportedSpan]]:
        """The spans of each trace in the order in which they began, the oldest trace first."""
        ids = self._database.execute("SELECT trace FROM spans GROUP BY trace ORDER BY min(start), trace").fetchall()
        for trace_id in ids:
            rows = self._database.execute("SELECT span FROM spans WHERE trace = ? ORDER BY rowid", trace_id)
            found: list[ExportedSpan] = sorted((pickle.loads(span) for (span,) in rows), key=lambda span: span.start)
            logs = sorted((span for span in found if span.is_log), key=lambda log: log.id)
            events = {key: [log.events[0] for log in own] for key, own in groupby(logs, lambda log: log.id)}
            yield [
                replace(span, events=(*span.events, *events[span.id])) if span.id in events else span
                for span in found
                if not span.is_log
            ]

    def close(self) -> None:
        self._database.close()


def _operation(name: str, span: ExportedSpan) -> str:
    return ascii((name, span.text("ai.model.id"), span.text("ai.telemetry.functionId")))
