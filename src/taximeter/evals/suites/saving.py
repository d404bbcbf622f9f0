"""Adds a case to a suite file by inserting text, so that every byte that was there stays."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.evals.suites import values
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.parsing import LARGEST_FILE, parse_json, parse_yaml
from taximeter.evals.suites.proposals import CaseData, block_lines, flow_text, json_text
from taximeter.textfiles import read_text

_YAML, _JSON_LINES = (".yaml", ".yml"), (".jsonl", ".ndjson")
_ENCODINGS = ("utf-8", "windows-1252", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_NEWLINE = re.compile(r"\r\r\n|\r\n|\r|\n")
_YAML_BREAK = re.compile(f"{_NEWLINE.pattern}|[\u2028\u2029]")
_PADDING = "\x1a\0"
_PLAIN_REFERENCE = re.compile(r"[\w./-]+:[\w.]+")

_Event = Any
"""One of PyYAML's."""


class NameTakenError(UsageError):
    """The suite already has a case of that name."""


def append_case(path: Path, case: CaseData, agent: str | None) -> tuple[Path, Suite]:
    """Gives the file that changed and the suite as it now is, or raises UsageError and changes nothing.

    `agent` is for a suite that is new.
    """
    taken: list[str] = []
    with suppress(UsageError):  # it may be new or have no case yet; any other fault shows again below
        taken = [each.name for each in load_suite(path).cases]
    if case["name"] in taken:
        raise NameTakenError(f"{path} already has a case named {case['name']!r}")
    try:
        target, data, suite = _tried(path, case, agent)
        real = target.resolve()
        if real.exists() and not os.access(real, os.W_OK):
            raise UsageError(f"{target} is read-only")
        with _draft(real, data) as draft:
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
    return target, suite


def agent_named_in(path: Path) -> str | None:
    document = _parsed(read_text(path, LARGEST_FILE), path) if path.suffix.lower() not in _JSON_LINES else None
    agent = document.get("agent") if isinstance(document, dict) else None
    return str(agent) if isinstance(agent, str) else None


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    raw: str
    """With its byte-order mark and its own line endings."""
    encoding: str

    @classmethod
    def read(cls, path: Path) -> "_File":
        if path.suffix.lower() not in (*_YAML, *_JSON_LINES, ".json"):
            raise UsageError(f"a case can be added to YAML, JSON or JSONL, but not to {path}")
        if not path.exists():
            return cls(path, "", "utf-8")
        text, data = read_text(path, LARGEST_FILE), path.read_bytes()
        for encoding in _ENCODINGS:
            with suppress(UnicodeError):
                if (file := cls(path, data.decode(encoding), encoding)).text == text:
                    return file
        raise UsageError(f"cannot tell the encoding of {path}")

    @property
    def text(self) -> str:
        return _NEWLINE.sub("\n", self.raw.lstrip("\ufeff").rstrip(_PADDING))

    @property
    def lines(self) -> list[str]:
        return _YAML_BREAK.split(self.text)

    @property
    def ascii_only(self) -> bool:
        return self.encoding == "windows-1252"

    @property
    def data(self) -> bytes:
        return self.raw.encode(self.encoding)

    def offset(self, line: int, column: int = 0) -> int:
        starts = [len(self.raw) - len(self.raw.lstrip("\ufeff")), *(m.end() for m in _YAML_BREAK.finditer(self.raw))]
        return starts[line] + column if line < len(starts) else len(self.raw.rstrip(_PADDING))

    def at(self, mark: Any) -> int:
        return self.offset(mark.line, mark.column)

    def spliced(self, start: int, end: int, text: str) -> "_File":
        newline = found[0] if (found := _NEWLINE.search(self.raw)) else "\n"
        return replace(self, raw=self.raw[:start] + text.replace("\n", newline) + self.raw[end:])

    def with_lines(self, before_line: int, lines: Sequence[str], indent: int = 0) -> "_File":
        at = self.offset(before_line)
        unended = self.raw[:at].lstrip("\ufeff")[-1:] not in ("", "\r", "\n")
        return self.spliced(at, at, "\n" * unended + "".join(f"{' ' * indent}{line}\n" for line in lines))


def _tried(path: Path, case: CaseData, agent: str | None) -> tuple[Path, bytes, Suite]:
    """The file to change and its new bytes, proven by loading a draft of the suite."""
    file = _File.read(path)
    is_yaml = path.suffix.lower() in _YAML
    if not is_yaml and not file.text.strip():
        raise UsageError(f"a new suite is YAML, and {path} is not; name a .yaml file")
    if is_yaml and agent and _parsed(file.text, path) is None:
        reference = agent if _PLAIN_REFERENCE.fullmatch(agent) and agent.isascii() else flow_text(agent)
        file = file.with_lines(len(file.lines), [f"agent: {reference}"])
    with ExitStack() as drafts:
        names = {}
        if pointer := _file_of_cases(file):
            other = path.parent / pointer.value.replace("\\", "/")
            changed = _with_case(_File.read(other), case)
            inner = drafts.enter_context(_draft(other, changed.data))
            names[inner.name] = other.name
            file = file.spliced(file.at(pointer.start_mark), file.at(pointer.end_mark), json.dumps(_from(path, inner)))
        else:
            file = changed = _with_case(file, case)
        draft = drafts.enter_context(_draft(path, file.data))
        names[draft.name] = path.name
        try:
            suite = load_suite(draft)
        except UsageError as error:
            raise UsageError(re.sub("|".join(map(re.escape, names)), lambda m: names[m[0]], str(error))) from None
    return changed.path, changed.data, replace(suite, name=str(path))


def _from(suite: Path, file: Path) -> str:
    return Path(os.path.relpath(file.resolve(), suite.parent.resolve())).as_posix()


@contextmanager
def _draft(beside: Path, data: bytes) -> Iterator[Path]:
    draft = beside.with_name(f".taximeter-{os.urandom(4).hex()}{beside.suffix}")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _parsed(text: str, path: Path) -> Any:
    return (parse_yaml if path.suffix.lower() in _YAML else parse_json)(text, str(path))


def _file_of_cases(file: _File) -> _Event | None:
    """The path in `cases: other.yaml`."""
    document = None if file.path.suffix.lower() in _JSON_LINES else _parsed(file.text, file.path)
    cases = document.get("cases") if isinstance(document, dict) else None
    if isinstance(cases, str) and not values.is_null(cases):
        events = _cases_in(_events(file))
        if not events or _kind(events[0]) != "Scalar":
            raise _unsafe(file)
        return events[0]
    return None


def _with_case(file: _File, case: CaseData) -> _File:
    as_json = json_text(case, ascii_only=file.ascii_only)
    if file.path.suffix.lower() in _JSON_LINES:
        return file.with_lines(len(file.lines), [as_json])
    before, added = _parsed(file.text, file.path), parse_json(as_json, "the new case")
    expected: object
    if isinstance(before, dict) and (values.is_null(cases := before.get("cases")) or isinstance(cases, list)):
        expected = {**before, "cases": [*(cases if isinstance(cases, list) else ()), added]}
    elif isinstance(before, list):
        expected = [*before, added]
    else:
        raise _unsafe(file)
    changed = _inserted(file, case)
    with suppress(UsageError):
        if _parsed(changed.text, file.path) == expected:
            return changed
    raise _unsafe(file)


def _unsafe(file: _File) -> UsageError:
    return UsageError(f"{file.path} is laid out in a way that a case cannot safely be added to")


def _inserted(file: _File, case: CaseData) -> _File:
    root = _events(file)
    cases, lines = _cases_in(root), block_lines(case, ascii_only=file.ascii_only)
    margin = _indent(file.lines[root[0].end_mark.line])
    if not cases:
        return file.with_lines(_line_after(root, file, margin), ["cases:", *(f"  {line}" for line in lines)], margin)
    first, last = cases[0], cases[-1]
    is_list = _kind(first) == "SequenceStart"
    if is_list and not first.flow_style:
        dash = _indent(file.lines[first.end_mark.line])
        return file.with_lines(_line_after(cases, file, dash), lines, dash)
    on_one_line = first.start_mark.line == last.end_mark.line
    if len(cases) <= 2 and on_one_line and not root[0].flow_style:  # nothing, `null` or `[]` gives way to a block list
        start, end = file.at(first.start_mark), file.at(last.end_mark)
        longer = file.with_lines(last.end_mark.line + 1, lines, margin + 2)
        return longer.spliced(len(file.raw[:start].rstrip(" ")), end, "")
    if not is_list:
        raise _unsafe(file)
    item = (flow_text if file.path.suffix.lower() in _YAML else json_text)(case, ascii_only=file.ascii_only)
    on_own_lines = cases[1].start_mark.line > first.end_mark.line
    gap = "\n" + re.split(r"\S", file.lines[cases[1].start_mark.line])[0] if on_own_lines else " "
    at = file.at(cases[-2].end_mark)
    return file.spliced(at, at, f",{gap}{item}" if len(cases) > 2 else item)


def _events(file: _File) -> list[_Event]:
    """Those of the document's root. JSON is read as the YAML that it also is, but for its escapes."""
    import yaml

    text = file.text if file.path.suffix.lower() in _YAML else re.sub(r"\\.|\t", lambda m: " " * len(m[0]), file.text)
    try:
        events = list(yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except yaml.YAMLError:
        raise _unsafe(file) from None
    return next(_nodes(events[2:]))


def _kind(event: _Event) -> str:
    return type(event).__name__.removesuffix("Event")


def _nodes(events: Sequence[_Event]) -> Iterator[list[_Event]]:
    """The events of each value, in turn."""
    depth, start = 0, 0
    for index, event in enumerate(events):
        depth += _kind(event).endswith("Start") - _kind(event).endswith("End")
        if depth == 0:
            yield list(events[start : index + 1])
            start = index + 1


def _cases_in(root: list[_Event]) -> list[_Event]:
    if _kind(root[0]) == "SequenceStart":
        return root
    nodes = _nodes(root[1:-1])
    return next((value for key, value in zip(nodes, nodes, strict=True) if getattr(key[0], "value", "") == "cases"), [])


def _line_after(events: Sequence[_Event], file: _File, margin: int) -> int:
    """Comments that are indented further than `margin` stay with what they follow."""
    # The end of a block has no width, and lies at whatever comes next.
    written = (e for e in reversed(events) if _kind(e) == "Scalar" or e.start_mark.index != e.end_mark.index)
    end, lines = next(written).end_mark, file.lines
    line = end.line + (end.column > 0)
    while line < len(lines) and lines[line].lstrip().startswith("#") and _indent(lines[line]) > margin:
        line += 1
    return int(line)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
