"""Reads text files however an editor or a spreadsheet saved them, and writes files whole or not at all."""

import codecs
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from taximeter.errors import UsageError, did_you_mean

MEGABYTE = 2**20
LARGEST_TEXT = 512 * MEGABYTE

_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: Path | str, limit: int = LARGEST_TEXT) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a byte-order mark. Lines come to end in `\\n`."""
    data = _read_bytes(Path(path), limit)
    if data.startswith(_WORKBOOKS):
        raise UsageError(f"{path}: this is a workbook or an archive, not text; save a spreadsheet as CSV")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UsageError(f"{path}:{line}: this line is not valid {encoding}; save the file as UTF-8") from None
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise UsageError(f"{path}:{text.count(chr(10), 0, text.index(chr(0))) + 1}: a NUL byte: this is not text")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def write_atomically(path: Path, *, encoding: str = "utf-8", durable: bool = False) -> Iterator[TextIO]:
    """A file that replaces `path` if the block ends without an error. Line endings are written as they are given.

    A link is followed, permissions are kept and missing folders are made. `durable` waits for the disk.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".taximeter-{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("x", encoding=encoding, errors="backslashreplace", newline="\n") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    # Not splitlines(): JSON strings may hold U+2028. A byte-order mark is left inside where files were joined.
    for number, line in enumerate(text.split("\n"), 1):
        if content := line.lstrip("\ufeff").strip():
            yield number, content


def decode_json(text: str, file: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UsageError(f"{file}:{line}: not valid JSON at column {error.colno}: {_cause(error)}") from None
    except RecursionError:
        raise UsageError(f"{file}:{first_line}: the JSON is nested too deep") from None
    except ValueError:
        raise UsageError(f"{file}:{first_line}: a number in the JSON has too many digits") from None


def missing_file(path: Path) -> UsageError:
    try:
        neighbours = [each.name for each in path.parent.iterdir()]
    except (OSError, ValueError):
        neighbours = []
    return UsageError(f"{path}: no such file{did_you_mean(path.name, neighbours)}")


def _cause(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :].lstrip(", \n")
    if rest.startswith("```"):
        return "remove the code fence"
    if error.doc == "[":
        return "a file that holds one list is .json, and .jsonl has a whole value on each line"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if rest.startswith(("}", "]")) and error.doc[: error.pos + 1].rstrip("}] \n").endswith(","):
        return f"remove the comma before {rest[0]}"
    return error.msg.removesuffix(" at")


def _read_bytes(path: Path, limit: int) -> bytes:
    data = bytearray()
    try:
        with path.open("rb") as file:
            oversized = path.stat().st_size > limit
            while not oversized and (chunk := file.read(MEGABYTE)):
                data += chunk
                oversized = len(data) > limit
    except (FileNotFoundError, ValueError):
        raise missing_file(path) from None
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None
    if oversized:
        raise UsageError(f"{path}: larger than the limit of {limit // MEGABYTE} MB")
    return bytes(data)


def _encoding(data: bytes) -> str:
    head, marked = data[:400], data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if marked or (b"\0" in head.rstrip(b"\0") and head.count(0) * 4 > len(head)):
        from charset_normalizer import from_bytes

        # Odd text is still text, so no threshold applies.
        found = from_bytes(data, cp_isolation=_WIDE_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
        fitting = (match.encoding for match in found if match.bom or _is_latin(str(match)[:200]))
        return next(fitting, "utf-16" if marked else "utf-8")  # reading a damaged file this way finds its faulty line
    # charset-normalizer garbles short files in these two, and takes damaged UTF-8 for Windows-1252.
    readable = data.decode("utf-8", "ignore")
    damaged_bytes = len(data) - len(readable.encode())
    sound_characters = len(readable) - len(readable.encode("ascii", "ignore"))
    return "utf-8" if sound_characters >= damaged_bytes or data.startswith(codecs.BOM_UTF8) else "windows-1252"


def _is_latin(text: str) -> bool:
    """Text with so many NUL bytes is mostly Latin. Read in the wrong width or byte order, it is not."""
    return sum("\0" < character <= "\xff" for character in text) * 2 > len(text)
