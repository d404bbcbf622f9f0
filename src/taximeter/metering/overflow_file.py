"""A temporary file for what would otherwise fill memory."""

import pickle
import tempfile
import threading
import weakref
from typing import IO, Any


class OverflowFile:
    """Holds pickles by their offsets. It is opened at the first write, and lasts as long as any trace that needs it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def append(self, pickled: bytes) -> int:
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed along with this object
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, 2)
            self._file.write(pickled)
            self._file.flush()
            return offset

    def read(self, offset: int) -> Any:
        assert self._file is not None
        with self._lock:
            self._file.seek(offset)
            return pickle.load(self._file)
