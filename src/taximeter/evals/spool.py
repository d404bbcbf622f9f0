"""Moves the traces of a large run to a temporary file, so that its memory stays flat."""

import pickle
import tempfile
import threading
import weakref
from dataclasses import replace
from functools import partial
from typing import IO

from taximeter.records import Call, DeferredTrace, Trial

_CALLS_IN_MEMORY = 500


class Spool:
    def __init__(self) -> None:
        self._room = _CALLS_IN_MEMORY
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def keep(self, trial: Trial) -> Trial:
        """The same trial, with its trace read back on use once memory's share is taken."""
        self._room -= len(trial.trace)
        if self._room >= 0:
            return trial
        try:
            offset = self._append(pickle.dumps(tuple(trial.trace), pickle.HIGHEST_PROTOCOL))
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
