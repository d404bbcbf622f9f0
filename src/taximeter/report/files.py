"""Where reports are written."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from taximeter.errors import UsageError
from taximeter.textfiles import write_atomically

STDOUT = "-"
OUTPUT_LOST = threading.Event()
"""Set once output that somebody was waiting for could not be written, so that the command does not exit 0."""


def check_writable(path: str | Path) -> None:
    """Refuse a path that a report could not be written to. Changes nothing on disk."""
    if str(path) == STDOUT:
        return
    try:
        problem = "it names a folder" if str(path).endswith(("/", os.sep)) else _problem(Path(path).expanduser())
    except (OSError, ValueError, RuntimeError) as error:
        problem = getattr(error, "strerror", None) or str(error)
    if problem:
        raise UsageError(f"cannot write {str(path) or repr('')}: {problem}")


@contextmanager
def open_report(path: str | Path) -> Iterator[TextIO]:
    """A UTF-8 text file, or stdout for `-`. A regular file is replaced only once the whole report is written."""
    check_writable(path)
    try:
        with _stdout() if str(path) in (STDOUT, "/dev/stdout") else _file(Path(path).expanduser()) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from error


def give_up_on(stream: TextIO, error: OSError) -> None:
    """Discard what is written to the stream from now on, so that the run still finishes and writes its reports."""
    with suppress(OSError), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
    # A broken pipe only means that the reader left, as `head` does.
    if not isinstance(error, BrokenPipeError) and not OUTPUT_LOST.is_set():
        OUTPUT_LOST.set()
        with suppress(OSError):
            print(f"error: cannot write to stdout: {error.strerror or error}", file=sys.stderr)


def _problem(path: Path) -> str | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # From Python 3.14 on, the tests below hide errors such as a name that is too long.
    if path.is_dir():
        return "it is a folder"
    if path.exists() and not os.access(path, os.W_OK):
        return "permission denied"
    if _is_device(path):
        return None
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir():
        return f"{folder} is not a folder"
    return None if os.access(folder, os.W_OK | os.X_OK) else f"no permission to write in {folder}"


def _is_device(path: Path) -> bool:
    """Pipes and the like are written in place."""
    return path.exists() and not path.is_file()


@contextmanager
def _stdout() -> Iterator[TextIO]:
    sys.stdout.flush()
    if not hasattr(sys.stdout, "buffer"):
        yield sys.stdout
        return
    file = TextIOWrapper(sys.stdout.buffer, encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        yield file
        file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        give_up_on(sys.stdout, error)
    finally:
        file.detach().flush()


def _file(path: Path) -> AbstractContextManager[TextIO]:
    if _is_device(path):
        return path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n")
    return write_atomically(path)
