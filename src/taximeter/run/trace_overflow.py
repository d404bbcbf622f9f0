"""Moves the traces of a large run to a temporary file, so that its memory stays flat."""

import io
import pickle
from dataclasses import fields, replace
from functools import partial
from operator import attrgetter
from typing import Any

from taximeter.metering.overflow_file import OverflowFile
from taximeter.records import Call, DeferredTrace, Message, ToolCall, ToolSpec, Trial

_CALLS_IN_MEMORY = 100
_RECORDS: tuple[type, ...] = (Message, ToolCall, ToolSpec)
_VALUES = {kind: attrgetter(*(each.name for each in fields(kind))) for kind in _RECORDS}


class TraceOverflow:
    """Keeps a run's first traces in memory and the rest in a file, which lasts as long as any trace in it."""

    def __init__(self) -> None:
        self._room = _CALLS_IN_MEMORY
        self._file = OverflowFile()

    def keep(self, trial: Trial) -> Trial:
        """The same trial, with its trace read back on use once memory's share is taken."""
        self._room -= len(trial.trace)
        if self._room >= 0 or isinstance(trial.trace, DeferredTrace):
            return trial
        try:
            offset = self._file.append(_pickled(tuple(trial.trace)))
        except (OSError, pickle.PicklingError, TypeError, AttributeError):
            return trial
        return replace(trial, trace=DeferredTrace(partial(self._file.read, offset), trial.cost))


def _pickled(calls: tuple[Call, ...]) -> bytes:
    """A frozen dataclass with slots would look its fields up anew for each record."""
    data = io.BytesIO()
    pickler = pickle.Pickler(data, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = dict.fromkeys(_RECORDS, _reduced)
    pickler.dump(calls)
    return data.getvalue()


def _reduced(record: object) -> tuple[Any, ...]:
    return type(record), _VALUES[type(record)](record)
