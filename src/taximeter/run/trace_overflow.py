"""Moves the traces of a large run to a temporary file, so that its memory stays flat."""

import io
import pickle
import tempfile
import threading
import weakref
from dataclasses import fields, replace
from functools import partial
from operator import attrgetter
from typing import IO, Any

from taximeter.records import Call, DeferredTrace, Message, ToolCall, ToolSpec, Trial

_CALLS_IN_MEMORY = 100
_RECORDS: tuple[type, ...] = (Call, Message, ToolCall, ToolSpec)
_NAMES = {kind: [each.name for each in fields(kind)] for kind in _RECORDS}
_VALUES = {kind: attrgetter(*names) for kind, names in _NAMES.items()}


class TraceOverflow:
    """Keeps a run's first traces in memory and the rest in a file, which lasts as long as any trace in it."""

    def __init__(self) -> None:
        self._room = _CALLS_IN_MEMORY
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def keep(self, trial: Trial) -> Trial:
        """The same trial, with its trace read back on use once memory's share is taken."""
        self._room -= len(trial.trace)
        if self._room >= 0 or isinstance(trial.trace, DeferredTrace):
            return trial
        try:
            offset = self._append(_pickled(tuple(trial.trace)))
        except (OSError, pickle.PicklingError, TypeError, AttributeError):
            return trial
        return replace(trial, trace=DeferredTrace(partial(self._read, offset), trial.cost))

    def _append(self, data: bytes) -> int:
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as any trace that needs it
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, 2)
            self._file.write(data)
            self._file.flush()
            return offset

    def _read(self, offset: int) -> tuple[Call, ...]:
        assert self._file is not None
        with self._lock:
            self._file.seek(offset)
            calls: tuple[Call, ...] = pickle.load(self._file)
            return calls


def _pickled(calls: tuple[Call, ...]) -> bytes:
    """A frozen dataclass would look its fields up anew for each record."""
    data = io.BytesIO()
    pickler = pickle.Pickler(data, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = dict.fromkeys(_RECORDS, _reduced)
    pickler.dump(calls)
    return data.getvalue()


def _reduced(record: object) -> tuple[Any, ...]:
    return _rebuilt, (type(record), _VALUES[type(record)](record))


def _rebuilt(kind: type, values: tuple[object, ...]) -> object:
    return kind(**dict(zip(_NAMES[kind], values, strict=True)))
