"""The files of one folder of cassettes. Formats 1 and 2 are read, and format 2 is written."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError
from taximeter.metering.cassettes import exchanges
from taximeter.metering.cassettes.requests import RequestReader, RequestWriter
from taximeter.metering.matching import MISSING
from taximeter.metering.recording import Recorded
from taximeter.redaction import holds_secret, redact_deep
from taximeter.textfiles import write_atomically

FORMAT = 2

Trials = dict[int, list[Recorded]]

_CASE_FILE = re.compile(r"[a-z0-9-]+-[0-9a-f]{8}\.json")
_SHARED_FILE = re.compile(r"(?:system|tools)-([0-9a-f]{16})\.json")
_LINES = "$lines"
_LINE_ENDS = re.compile(r"(?<=\n)|(?<=[.!?] )(?=[A-Z])")
_WIDTH = 160
_on_one_line = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class CassetteFiles:
    """Reads and writes one folder. It remembers the shared files that it has read, so that cases share their values."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._shared_folder = folder, folder / "shared"
        self._shared: dict[str, Any] = {}

    def path_of(self, case: str) -> Path:
        plain = unicodedata.normalize("NFKD", case).encode("ascii", "ignore").decode().lower()
        slug = re.sub(r"[^a-z0-9]+", "-", plain)[:60].strip("-") or "case"
        digest = hashlib.sha256(case.encode(errors="surrogatepass")).hexdigest()[:8]
        return self._folder / f"{slug}-{digest}.json"

    def case_paths(self) -> list[Path]:
        return sorted(path for path in self._folder.iterdir() if _CASE_FILE.fullmatch(path.name))

    def read(self, path: Path) -> tuple[str, Trials]:
        """The name of the case in that file, and its trials."""
        with _explaining(path):
            content = path.read_bytes()
            document = json.loads(content)
            if (version := document["format"]) == 1:
                return str(document["case"]), _format_1_trials(document, content)
            if version == FORMAT:
                return str(document["case"]), self._trials(document)
        raise UsageError(f"{path}: cassette format {version} is newer than this taximeter reads; upgrade taximeter")

    def write(self, case: str, trials: Trials) -> None:
        requests = RequestWriter()
        encoded = {
            str(trial): [
                exchanges.encoded(entry, requests.encoded(entry.request, (trial, call)))
                for call, entry in enumerate(trials[trial], 1)
            ]
            for trial in sorted(trials)
        }
        parts = {"shared": requests.shared, "setups": requests.setups, "trials": encoded}
        # The case goes first, or another process that records here could take a new shared file for unused.
        _write_json(self.path_of(case), {"format": FORMAT, "case": case, **parts})
        for name, value in requests.files.items():
            if not self._holds(name, value):
                _write_json(self._shared_folder / name, _in_lines(value))
                self._shared[name] = value

    def remove_unused(self) -> None:
        """Delete the shared files that no case names. If a case cannot be read, they all stay."""
        with suppress(OSError):
            unused = {path.name for path in self._shared_folder.iterdir() if _SHARED_FILE.fullmatch(path.name)}
            for path in self.case_paths():
                if not unused:
                    return
                unused -= {found[0] for found in _SHARED_FILE.finditer(path.read_bytes().decode(errors="replace"))}
            for name in unused:
                (self._shared_folder / name).unlink()
            self._shared_folder.rmdir()  # This fails, as it should, unless the folder is now empty.

    def _trials(self, document: dict[str, Any]) -> Trials:
        requests, trials = RequestReader(document, self._read_shared), Trials()
        for trial, entries in sorted((int(number), entries) for number, entries in document["trials"].items()):
            trials[trial] = []
            for call, data in enumerate(entries, 1):
                request = requests.decoded(data["request"], (trial, call))
                trials[trial].append(exchanges.decoded(data, request, lacks_a_part=requests.lacks_a_part(request)))
        return trials

    def _read_shared(self, name: str) -> Any:
        if not (found := _SHARED_FILE.fullmatch(name)):
            raise ValueError(f"{name!r} is not the name of a shared file")
        if name not in self._shared:
            # A merge may bring in a case whose prompt the other branch had stopped using.
            if not (path := self._shared_folder / name).exists():
                return {MISSING: found[1]}
            with _explaining(path):
                self._shared[name] = _joined(json.loads(path.read_bytes()))
        return self._shared[name]

    def _holds(self, name: str, value: Any) -> bool:
        try:
            return (self._shared_folder / name).exists() and bool(self._read_shared(name) == value)
        except UsageError:
            return False


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: not a cassette ({error.msg}); restore or delete it") from None
    except (OSError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise UsageError(f"{path}: not a cassette ({type(error).__name__}: {error}); restore or delete it") from None


def _format_1_trials(document: dict[str, Any], content: bytes) -> Trials:
    # It may hold a kind of key that was not yet cut out then, and that today's requests are matched without.
    cleaned = redact_deep if holds_secret(content.decode(errors="replace")) else dict
    return {
        int(number): [
            exchanges.decoded(data, cleaned({**data["request"], "path": str(data["request"]["path"])}))
            for data in entries
        ]
        for number, entries in document["trials"].items()
    }


def _write_json(path: Path, value: Any) -> None:
    with write_atomically(path) as file:
        file.write(f"{_laid_out(value)}\n")


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON in which whatever fits on a line, and a list of numbers such as an embedding, takes one line."""
    if not (isinstance(value, dict | list) and value) or (isinstance(value, list) and type(value[0]) in (int, float)):
        return _on_one_line(value)
    inner = f"{indent} "
    if isinstance(value, dict):
        brackets, items = "{}", [f"{_on_one_line(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
    else:
        brackets, items = "[]", [_laid_out(item, inner) for item in value]
    if indent and sum(map(len, items)) < _WIDTH and not any("\n" in item for item in items):
        return brackets[0] + ", ".join(items) + brackets[1]
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"


def _in_lines(value: Any) -> Any:
    """With each long text as a list of its lines and sentences, so that a diff shows only those that changed."""
    if isinstance(value, str) and len(value) > _WIDTH:
        return {_LINES: [line for line in _LINE_ENDS.split(value) if line]}
    if isinstance(value, list):
        return [*map(_in_lines, value)]
    if isinstance(value, dict):
        # A key of the user's that looks like ours gets one more dollar.
        return {f"${key}" if key.endswith(_LINES) else key: _in_lines(item) for key, item in value.items()}
    return value


def _joined(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_joined, value)]
    if isinstance(value, dict) and _LINES in value:
        return "".join(value[_LINES])
    if isinstance(value, dict):
        return {key[1:] if key.endswith(_LINES) else key: _joined(item) for key, item in value.items()}
    return value
