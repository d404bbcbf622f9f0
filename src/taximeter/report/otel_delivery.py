"""Sends spans from a thread of its own, and knows how many arrived.

The SDK's batch processor will not do: it drops spans when its queue is full, and does not say whether a batch arrived.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from taximeter.redaction import redact
from taximeter.report.otel_sdk import EXPORTER_LOGGERS, SpanMaker, make_exporter, setting
from taximeter.report.otel_spans import Span
from taximeter.report.text import one_line

_PATIENCE_SECONDS = 4.0
_BATCH_SPANS = 256
_BATCH_CHARACTERS = 1_000_000  # gRPC receivers refuse 4 MB
_BACKLOG = 200


class Delivery:
    """The queue of spans that wait to be exported, and the thread that sends them, until it is closed."""

    def __init__(self, most_patience: float) -> None:
        """The OTLP timeout sets how long an answer is waited for, up to `most_patience` seconds."""
        self._offered = 0
        self.delivered = 0
        self._patience = min(float(setting("TIMEOUT") or _PATIENCE_SECONDS), most_patience)
        self._endpoint = _without_credentials(setting("ENDPOINT"))
        self._exporter = make_exporter()
        self._maker = SpanMaker()
        self._waiting: deque[Span] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._abandoned = False
        self._failed = False
        self._sending_since: float | None = None
        self._reason = ""
        self._thread = threading.Thread(target=self._work, name="taximeter-otel", daemon=True)

    def send(self, span: Span) -> None:
        """Never waits."""
        with self._changed:
            if self._thread.ident is None:
                self._thread.start()
            self._offered += span.count
            self._waiting.append(span)
            self._changed.notify()

    def wait_for_room(self) -> bool:
        """Keeps the backlog short. False once the collector has failed or gone quiet."""
        while len(self._waiting) > _BACKLOG and not self._is_stalled():
            time.sleep(0.01)
        if self._is_stalled():
            self._failed = True
        return not self._failed

    def close(self) -> str | None:
        """Wait for as long as the collector keeps answering. Returns what went wrong, if any span did not arrive."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        try:
            while self._thread.is_alive() and not self._is_stalled():
                self._thread.join(0.05)
        finally:
            self._abandoned = True
        if self.delivered == self._offered and not self._failed:
            return None
        reason = one_line(redact(self._reason)) or f"no answer in {self._patience:g} s"
        took = f"only {self.delivered:,}" if self.delivered else "none"
        return f"the OpenTelemetry collector at {self._endpoint} took {took} of the spans ({reason})"

    def _is_stalled(self) -> bool:
        since = self._sending_since
        return since is not None and time.monotonic() - since > self._patience

    def _work(self) -> None:
        loggers = [logging.getLogger(name) for name in EXPORTER_LOGGERS]
        for logger in loggers:
            logger.addFilter(self._keep_as_reason)
        try:
            while self._wait_for_spans():
                if not self._send_waiting():
                    # The backlog is given up, so that a dead collector cannot fill memory. Later spans try again.
                    self._failed = True
                    self._waiting.clear()
                self._sending_since = None
            self._exporter.shutdown()
        finally:
            for logger in loggers:
                logger.removeFilter(self._keep_as_reason)

    def _wait_for_spans(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing)
            return bool(self._waiting) and not self._abandoned

    def _send_waiting(self) -> bool:
        try:
            return all(map(self._export, _batches(self._take_waiting())))
        except Exception as error:  # older exporters raise what their HTTP client raised
            self._reason = f"{type(error).__name__}: {error}"
            return False

    def _take_waiting(self) -> Iterator[ReadableSpan]:
        while self._waiting and not self._abandoned:
            yield from self._maker.spans(self._waiting.popleft())

    def _export(self, batch: list[ReadableSpan]) -> bool:
        self._sending_since = time.monotonic()
        arrived = self._exporter.export(batch) is SpanExportResult.SUCCESS
        self._sending_since = None
        self.delivered += len(batch) if arrived else 0
        return arrived

    def _keep_as_reason(self, record: logging.LogRecord) -> bool:
        """The exporter logs every retry. Those from our thread become the one warning's reason."""
        if record.thread != self._thread.ident:
            return True
        if record.levelno >= logging.WARNING:
            message = record.getMessage()
            self._reason = self._reason or ("connection refused" if "refused" in message.lower() else message)
        return False


def _batches(spans: Iterable[ReadableSpan]) -> Iterator[list[ReadableSpan]]:
    batch, characters = [], 0
    for span in spans:
        batch.append(span)
        characters += sum(len(value) for value in (span.attributes or {}).values() if isinstance(value, str))
        if len(batch) >= _BATCH_SPANS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _without_credentials(endpoint: str) -> str:
    if not endpoint:
        return "localhost (OTEL_EXPORTER_OTLP_ENDPOINT is not set)"
    return one_line(urlsplit(endpoint if "//" in endpoint else f"//{endpoint}").netloc.rpartition("@")[2])
