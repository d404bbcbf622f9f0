"""Opens an export, and tells its form from its content."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TextIO

from taximeter.errors import UsageError
from taximeter.importers.json_forms import read_span
from taximeter.importers.json_stream import JsonStream
from taximeter.importers.protobuf import looks_like_protobuf, read_protobuf
from taximeter.importers.spans import ExportedSpan
from taximeter.textfiles import MEGABYTE, missing_file, read_text

FORMS = (
    "import reads OpenTelemetry traces (OTLP as JSON, JSON Lines or protobuf, and Jaeger's JSON) "
    "and Langfuse exports (JSON or JSON Lines), also gzipped"
)
_LARGEST_READ_WHOLE = 16 * MEGABYTE


def read_spans(path: Path) -> Iterator[ExportedSpan]:
    """Raises `UsageError` if the file is damaged or holds no span."""
    found = False
    try:
        with path.open("rb") as file:
            for span in _spans(path, file):
                yield span
                found = True
    except FileNotFoundError:
        raise missing_file(path) from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: this is not UTF-8 text; {FORMS}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{path}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror or error}") from None
    if not found:
        raise UsageError(f"{path}: no spans were found in it; {FORMS}")


def _spans(path: Path, file: io.BufferedReader) -> Iterator[ExportedSpan]:
    is_zipped = file.peek(2).startswith(b"\x1f\x8b")
    data = io.BufferedReader(gzip.GzipFile(fileobj=file)) if is_zipped else file
    if looks_like_protobuf(data.peek(4096)):
        yield from read_protobuf(data, str(path))
        return
    is_small = not is_zipped and path.is_file() and path.stat().st_size <= _LARGEST_READ_WHOLE
    with _text(path, data, is_small) as text:
        objects, found = JsonStream(text, str(path)), False
        try:
            for item in objects:
                try:
                    span = read_span(item)
                except (ValueError, OverflowError) as error:
                    found = True
                    raise UsageError(f"{objects.place}: {error}") from None
                if span:
                    found = True
                    yield span
        except UsageError as error:
            raise UsageError(str(error) if found else f"{error}; {FORMS}") from None


def _text(path: Path, data: IO[bytes], is_small: bool) -> TextIO:
    """A file that may have been through an editor is read in any encoding. A large one is streamed as UTF-8."""
    if not is_small:
        return io.TextIOWrapper(data, encoding="utf-8")
    try:
        return io.StringIO(read_text(path))
    except UsageError as error:
        raise UsageError(f"{str(error).partition('; save a spreadsheet')[0]}; {FORMS}") from None
