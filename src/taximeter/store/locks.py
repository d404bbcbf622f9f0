"""Says which runs are being written. A lock dies with its process, so a killed run is free at once.

Each lock is an empty SQLite file held exclusively: that works on every system, between the threads of one process,
and is not inherited by the children of an agent.
"""

import sqlite3
import weakref
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from taximeter.store.database import LOCKS, is_busy

_LONGER_THAN_A_LOOK = 0.2


class Lock:
    """Take and `remove` one only inside a write transaction, or one process could lock a file that another deletes."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path = path
        self.release = weakref.finalize(self, connection.close)

    def remove(self) -> None:
        self.release()
        with suppress(OSError):
            self._path.unlink()


_reserved: weakref.WeakValueDictionary[Path, Lock] = weakref.WeakValueDictionary()


def take(directory: Path, name: str) -> Lock | None:
    """None when someone else holds it."""
    path = _path(directory, name)
    path.parent.mkdir(exist_ok=True)
    connection = sqlite3.connect(path, timeout=_LONGER_THAN_A_LOOK, isolation_level=None, check_same_thread=False)
    lock = Lock(path, connection)
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if is_busy(error):
            return None
        raise
    return lock


def reserve(directory: Path, name: str) -> Lock | None:
    """Take a lock for this process to `claim` later. It lapses if the result is dropped."""
    if lock := claim(directory, name):
        _reserved[_path(directory, name)] = lock
    return lock


def claim(directory: Path, name: str) -> Lock | None:
    return _reserved.pop(_path(directory, name), None) or take(directory, name)


def is_held(directory: Path, name: str) -> bool:
    try:
        with closing(sqlite3.connect(f"{_path(directory, name).as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return is_busy(error)
    return False


def _path(directory: Path, name: str) -> Path:
    return directory / LOCKS / f"{quote(name, safe='')}.lock"
