"""Finds, opens and migrates the SQLite file, and says in plain words what is wrong with it."""

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from taximeter.errors import UsageError
from taximeter.records import json_default
from taximeter.shortcuts import compact_json
from taximeter.store.migrations import FORMATS

FILE_NAME = "runs.db"
LOCKS = "locks"
PATIENCE_SECONDS = 60.0

_APPLICATION_ID = int.from_bytes(b"taxi")
_DEEPEST = 100
# SQLite takes a NaN for NULL, and Python binds it at once, while it searches for an adapter for every None.
_NULL = float("nan")
_encode = compact_json(ensure_ascii=False, default=json_default)


class NoStoreError(UsageError):
    """Nothing has been stored in this directory."""


def store_directory(directory: Path | None = None, *, home: Path = Path()) -> Path:
    """Absolute, because an agent may change the working directory."""
    return (home / Path(directory or os.environ.get("TAXIMETER_DIR") or ".taximeter").expanduser()).absolute()


def to_json(value: object) -> str:
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError):
        return _encode(_encodable(value, ()))


def explain(error: Exception, directory: Path) -> str:
    if isinstance(error, UsageError):
        return str(error)
    path, name = directory / FILE_NAME, getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return f"the run store {path} is corrupt ({error}); move its folder away to start a new one"
    if name == "SQLITE_FULL":
        return f"the disk of the run store {path} is full; free some space, or set TAXIMETER_DIR"
    if name.startswith("SQLITE_READONLY"):
        return f"the run store {path} is read-only; set TAXIMETER_DIR to a folder that can be written"
    if name.startswith("SQLITE_BUSY"):
        return f"another program has kept the run store {path} locked for {PATIENCE_SECONDS:g} s"
    return f"the run store {path} cannot be used ({getattr(error, 'strerror', None) or error})"


class Database:
    """One connection, for any thread. Text that UTF-8 cannot hold (a lone surrogate) is kept as a BLOB."""

    def __init__(self, directory: Path, options: str | None) -> None:
        """`options` are those of SQLite's URIs. With None, this is an empty temporary file and not the store."""
        self.directory = directory
        self._connection = sqlite3.connect(
            "" if options is None else f"{(directory / FILE_NAME).as_uri()}?{options}",
            uri=True,
            timeout=PATIENCE_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        self._in_use = threading.RLock()
        self.close = weakref.finalize(self, self._connection.close)
        self.close.atexit = False  # a thread may still be using it

    @classmethod
    def create(cls, directory: Path) -> Self:
        """Open for writing; the store is made if there is none."""
        directory.mkdir(parents=True, exist_ok=True)
        _keep_out_of_git(directory)
        database = cls(directory, "mode=rwc")
        if database._format() == 0:
            database._start_log()
        database._migrate()
        # In WAL mode this survives the death of the process; a power cut may lose the last writes, never the store.
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA cache_size = -512")  # kB; a writer mostly touches the last pages of each table
        database.execute("PRAGMA temp_store = MEMORY")
        database.execute("PRAGMA wal_autocheckpoint = 4000")
        database.execute(f"PRAGMA journal_size_limit = {32 << 20}")
        return database

    @classmethod
    def existing(cls, directory: Path) -> Self:
        try:
            if (directory / FILE_NAME).exists():
                # On read-only media SQLite cannot make its log, but there nothing else can write either.
                frozen = not os.access(directory, os.W_OK) and not (directory / f"{FILE_NAME}-wal").exists()
                database = cls(directory, "immutable=1" if frozen else "mode=rw")
                if database._format() > 0:
                    return database._up_to_date()
        except (sqlite3.Error, OSError) as error:
            raise UsageError(explain(error, directory)) from error
        raise NoStoreError(f"no runs are stored in {directory}; run `taximeter eval` here first, or set TAXIMETER_DIR")

    def execute(self, sql: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, [_NULL if value is None else value for value in values])
        except (UnicodeEncodeError, OverflowError):
            return self._connection.execute(sql, [_storable(value) for value in values])

    def insert(self, sql: str, values: Sequence[object]) -> int:
        """The key of the new row, or 0 if none was added."""
        cursor = self.execute(sql, values)
        return (cursor.rowcount and cursor.lastrowid) or 0

    def rows(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return [_readable(row) if bytes in map(type, row) else row for row in self.execute(sql, values)]

    def row(self, sql: str, values: Sequence[object] = ()) -> Any:
        rows = self.rows(sql, values)
        return rows[0] if rows else None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._in_use:
            try:
                self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                self._connection.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._connection.rollback()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns a fault of the store into a message."""
        try:
            yield
        except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
            raise UsageError(explain(error, self.directory)) from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One consistent view, whatever is written meanwhile."""
        with self.explaining(), self.transaction(write=False):
            yield

    def release_free_pages(self, most: int) -> None:
        # Only a script runs this pragma to its end.
        self._connection.executescript(f"PRAGMA incremental_vacuum({most})")

    def empty_log(self) -> None:
        """As far as that goes without waiting for a reader, since writers would wait too."""
        self.execute("PRAGMA busy_timeout = 0")
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        self.execute(f"PRAGMA busy_timeout = {PATIENCE_SECONDS * 1000:.0f}")

    def _format(self) -> int:
        found, owner, tables = self.row(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        )
        path = self.directory / FILE_NAME
        if tables and owner != _APPLICATION_ID:
            raise UsageError(f"{path} is not a taximeter run store; set TAXIMETER_DIR to another folder")
        if found > len(FORMATS):
            raise UsageError(
                f"the run store {path} was written by a newer taximeter (format {found}; this one knows up to "
                f"{len(FORMATS)}); upgrade taximeter, or set TAXIMETER_DIR to another folder"
            )
        return int(found)

    def _start_log(self) -> None:
        # SQLite does not wait its turn for a change of journal mode.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                self.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self.rows("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _up_to_date(self) -> Self:
        """An older store that cannot be written is read through a temporary copy, which takes the migrations."""
        try:
            self._migrate()
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
                raise
            copy = type(self)(self.directory, None)
            self._connection.backup(copy._connection)
            self.close()
            copy._migrate()
            copy.execute("PRAGMA query_only = ON")
            return copy
        return self

    def _migrate(self) -> None:
        if self._format() == len(FORMATS):
            return
        with self.transaction(write=True):
            for migrations in FORMATS[self._format() :]:  # asked again: another process may have won the race
                for migrate in migrations:
                    migrate(self)
            self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            self.execute(f"PRAGMA user_version = {len(FORMATS)}")


def is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorname.startswith("SQLITE_BUSY")


def _keep_out_of_git(directory: Path) -> None:
    # TAXIMETER_DIR may name a folder that holds the user's own files too.
    ours = directory.name == ".taximeter"
    with suppress(OSError), (directory / ".gitignore").open("x") as file:
        file.write("*\n" if ours else f"/.gitignore\n/{FILE_NAME}*\n/{LOCKS}/*.lock\n/view.html\n")


def _storable(value: object) -> object:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            return value.encode(errors="surrogatepass")
    return str(value) if isinstance(value, int) and value.bit_length() > 63 else value


def _readable(row: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(value.decode(errors="surrogatepass") if isinstance(value, bytes) else value for value in row)


def _encodable(value: object, inside: tuple[int, ...]) -> object:
    """For what JSON cannot hold: keys that are not text, cycles, and nesting without end."""
    if not isinstance(value, dict | list | tuple):
        return value
    if id(value) in inside or len(inside) > _DEEPEST:
        return "..."
    inside = (*inside, id(value))
    if isinstance(value, dict):
        return {str(key): _encodable(item, inside) for key, item in value.items()}
    return [_encodable(item, inside) for item in value]
