"""Moves the traces of a large run to a temporary file, so that its memory stays flat."""

import io
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

from taximeter.metering.overflow_file import OverflowFile
from taximeter.records import Call, DeferredTrace, Message, ToolCall, ToolSpec, Trial

_CALLS_IN_MEMORY = 100
_CALLS_ON_A_PAGE = 32
_PAGES_IN_MEMORY = 3
_RECORDS: tuple[type, ...] = (Message, ToolCall, ToolSpec)
_VALUES = {kind: attrgetter(*(each.name for each in fields(kind))) for kind in _RECORDS}


@dataclass(slots=True, eq=False)
class _Page:
    """The traces of some trials that ended in a row. They are written together, so what they share is written once."""

    traces: list[tuple[Call, ...]] = field(default_factory=list)
    offset: int | None = None


class TraceOverflow:
    """Keeps a run's first traces in memory and the rest in a file, which lasts as long as any trace in it."""

    def __init__(self) -> None:
        self._room = _CALLS_IN_MEMORY
        self._file, self._page = OverflowFile(), _Page()
        self._read_page = lru_cache(_PAGES_IN_MEMORY)(self._file.read)

    def keep(self, trial: Trial) -> Trial:
        """The same trial, with its trace read back on use once memory's share is taken."""
        self._room -= len(trial.trace)
        # Empty traces would lengthen a page without ever filling it.
        if self._room >= 0 or isinstance(trial.trace, DeferredTrace) or not trial.trace:
            return trial
        page = self._page
        fetch = partial(self._read, page, len(page.traces))
        page.traces.append(tuple(trial.trace))
        if sum(map(len, page.traces)) >= _CALLS_ON_A_PAGE:
            self._page = _Page()
            with suppress(OSError, pickle.PicklingError, TypeError, AttributeError):
                page.offset, page.traces = self._file.append(_pickled(page.traces)), []
        return replace(trial, trace=DeferredTrace(fetch, trial.cost))

    def _read(self, page: _Page, index: int) -> Sequence[Call]:
        traces: list[tuple[Call, ...]] = page.traces or self._read_page(page.offset)
        return traces[index]


def _pickled(traces: list[tuple[Call, ...]]) -> bytes:
    """A frozen dataclass with slots would look its fields up anew for each record."""
    data = io.BytesIO()
    pickler = pickle.Pickler(data, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = dict.fromkeys(_RECORDS, _reduced)
    pickler.dump(traces)
    return data.getvalue()


def _reduced(record: object) -> tuple[Any, ...]:
    return type(record), _VALUES[type(record)](record)
