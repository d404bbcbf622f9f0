"""Deletes old runs, and whatever only they used, in steps short enough for a running eval to write between them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.store import locks
from taximeter.store.database import FILE_NAME, Database, to_json
from taximeter.store.reader import NEWEST_FIRST, Store

_ROWS_PER_STEP = 5000
_PAGES_PER_STEP = 5000
_LISTED = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True, slots=True)
class Pruned:
    removed: int
    kept: int
    running: int
    """Kept only because they are being written."""
    bytes_freed: int


def prune(store: Store, *, keep: int = 0, started_before: float = float("inf")) -> Pruned:
    """Remove the runs that are both outside the newest `keep` and older than `started_before`."""
    database = store.database
    with database.explaining():
        size = _size(database.directory)
        with database.transaction(write=True):
            only_pruner = locks.take(database.directory, "prune")
        if only_pruner is None:
            raise UsageError(f"another `taximeter prune` is at work on {database.directory}")
        try:
            database.execute("PRAGMA secure_delete = ON")
            runs = database.rows(f"SELECT id, last_started_at FROM runs {NEWEST_FIRST}")
            old = [run for run in runs[keep:] if run[1] < started_before]
            removed = sum(_retire(database, *run) for run in old)
            # This also finishes the work of a prune that was killed.
            for (run_id,) in database.rows("SELECT run_id FROM pruning"):
                _delete_rows(database, run_id)
            _delete_unused_messages(database)
            if removed:
                store.page.unlink(missing_ok=True)  # it may hold a removed run's text
            _delete_unused_contents(database)
            _shrink_file(database)
        finally:
            only_pruner.release()
        return Pruned(removed, len(runs) - removed, len(old) - removed, max(size - _size(database.directory), 0))


def _retire(database: Database, run_id: str, last_started_at: float) -> bool:
    """From here on no command sees the run, though most of its rows are still there."""
    with database.transaction(write=True):
        if not (lock := locks.take(database.directory, run_id)):
            return False
        lock.remove()
        not_resumed_since = "DELETE FROM runs WHERE id = ? AND last_started_at = ?"
        if not database.execute(not_resumed_since, (run_id, last_started_at)).rowcount:
            return False
        database.execute("INSERT OR IGNORE INTO pruning VALUES (?)", (run_id,))
        return True


def _delete_rows(database: Database, run_id: str) -> None:
    for table in ("calls", "trials", "checks", "cases", "history"):
        while rows := database.rows(f"SELECT rowid FROM {table} WHERE run_id = ? LIMIT ?", (run_id, _ROWS_PER_STEP)):
            keys = (to_json([key for (key,) in rows]),)
            with _step(database):
                if table == "calls":
                    database.execute(f"DELETE FROM tool_calls WHERE call_key {_LISTED}", keys)
                    database.execute(f"DELETE FROM saved_responses WHERE call_key {_LISTED}", keys)
                database.execute(f"DELETE FROM {table} WHERE rowid {_LISTED}", keys)
    with _step(database):
        database.execute("DELETE FROM content_uses WHERE run_id = ?", (run_id,))
        database.execute("DELETE FROM pruning WHERE run_id = ?", (run_id,))


def _delete_unused_messages(database: Database) -> None:
    # The long search blocks no writer. Each step then spares what the links made since have come to use.
    with database.transaction(write=False):
        (newest_link,) = database.row("SELECT coalesce(max(key), 0) FROM history")
        unused = _keys(database, "SELECT key FROM messages WHERE key NOT IN (SELECT message_key FROM history)")
    delete = f"DELETE FROM messages WHERE key {_LISTED} AND key NOT IN (SELECT message_key FROM history WHERE key > ?)"
    for keys in unused:
        with _step(database):
            database.execute(delete, (keys, newest_link))


def _delete_unused_contents(database: Database) -> None:
    unused = "NOT EXISTS (SELECT 1 FROM content_uses WHERE content_key = key)"
    for keys in _keys(database, f"SELECT key FROM contents WHERE {unused}", per_step=50):  # each may be an image
        with _step(database):
            database.execute(f"DELETE FROM contents WHERE key {_LISTED} AND {unused}", (keys,))


def _keys(database: Database, query: str, per_step: int = _ROWS_PER_STEP) -> list[str]:
    keys = [key for (key,) in database.execute(query)]
    return [to_json(keys[start : start + per_step]) for start in range(0, len(keys), per_step)]


def _shrink_file(database: Database) -> None:
    (free_pages,) = database.row("PRAGMA freelist_count")
    for _ in range(0, free_pages, _PAGES_PER_STEP):
        with _then_a_pause():
            database.release_free_pages(_PAGES_PER_STEP)
    database.empty_log()


@contextmanager
def _step(database: Database) -> Iterator[None]:
    with _then_a_pause(), database.transaction(write=True):
        yield


@contextmanager
def _then_a_pause() -> Iterator[None]:
    """SQLite has no queue: a waiting writer looks in now and then, and must have a fair chance to find it free."""
    began = time.monotonic()
    yield
    time.sleep(min(time.monotonic() - began, 0.1))


def _size(directory: Path) -> int:
    size = 0
    for name in (FILE_NAME, f"{FILE_NAME}-wal"):
        with suppress(FileNotFoundError):
            size += (directory / name).stat().st_size
    return size
