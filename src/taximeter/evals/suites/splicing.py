"""Inserts a case into the text of a file, so that every byte that was there stays."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError
from taximeter.evals.suites import values
from taximeter.evals.suites.parsing import LARGEST_FILE, parse_json, parse_yaml
from taximeter.evals.suites.yaml_writer import CaseData, block_lines, flow_text, json_text
from taximeter.textfiles import read_text

YAML, JSON_LINES = (".yaml", ".yml"), (".jsonl", ".ndjson")
_ENCODINGS = ("utf-8", "windows-1252", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_NEWLINE = re.compile(r"\r\r\n|\r\n|\r|\n")
_YAML_BREAK = re.compile(f"{_NEWLINE.pattern}|[\u2028\u2029]")
_PADDING = "\x1a\0"

_Event = Any
"""One of PyYAML's."""


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file of cases as it is on disk, so that it can be written back in the same encoding."""

    path: Path
    raw: str
    """With its byte-order mark and its own line endings."""
    encoding: str

    @classmethod
    def read(cls, path: Path) -> "SourceFile":
        if path.suffix.lower() not in (*YAML, *JSON_LINES, ".json"):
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

    def spliced(self, start: int, end: int, text: str) -> "SourceFile":
        newline = found[0] if (found := _NEWLINE.search(self.raw)) else "\n"
        return replace(self, raw=self.raw[:start] + text.replace("\n", newline) + self.raw[end:])

    def with_lines(self, before_line: int, lines: Sequence[str], indent: int = 0) -> "SourceFile":
        at = self.offset(before_line)
        unended = self.raw[:at].lstrip("\ufeff")[-1:] not in ("", "\r", "\n")
        return self.spliced(at, at, "\n" * unended + "".join(f"{' ' * indent}{line}\n" for line in lines))


def parsed(text: str, path: Path) -> Any:
    return (parse_yaml if path.suffix.lower() in YAML else parse_json)(text, str(path))


def file_of_cases(file: SourceFile) -> _Event | None:
    """The path in `cases: other.yaml`."""
    document = None if file.path.suffix.lower() in JSON_LINES else parsed(file.text, file.path)
    cases = document.get("cases") if isinstance(document, dict) else None
    if isinstance(cases, str) and not values.is_null(cases):
        events = _cases_in(_events(file))
        if not events or _kind(events[0]) != "Scalar":
            raise _unsafe(file)
        return events[0]
    return None


def with_case(file: SourceFile, case: CaseData) -> SourceFile:
    as_json = json_text(case, ascii_only=file.ascii_only)
    if file.path.suffix.lower() in JSON_LINES:
        return file.with_lines(len(file.lines), [as_json])
    before, added = parsed(file.text, file.path), parse_json(as_json, "the new case")
    expected: object
    if isinstance(before, dict) and (values.is_null(cases := before.get("cases")) or isinstance(cases, list)):
        expected = {**before, "cases": [*(cases if isinstance(cases, list) else ()), added]}
    elif isinstance(before, list):
        expected = [*before, added]
    else:
        raise _unsafe(file)
    changed = _inserted(file, case)
    with suppress(UsageError):
        if parsed(changed.text, file.path) == expected:
            return changed
    raise _unsafe(file)


def _unsafe(file: SourceFile) -> UsageError:
    return UsageError(f"{file.path} is laid out in a way that a case cannot safely be added to")


def _inserted(file: SourceFile, case: CaseData) -> SourceFile:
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
    item = (flow_text if file.path.suffix.lower() in YAML else json_text)(case, ascii_only=file.ascii_only)
    on_own_lines = cases[1].start_mark.line > first.end_mark.line
    gap = "\n" + re.split(r"\S", file.lines[cases[1].start_mark.line])[0] if on_own_lines else " "
    at = file.at(cases[-2].end_mark)
    return file.spliced(at, at, f",{gap}{item}" if len(cases) > 2 else item)


def _events(file: SourceFile) -> list[_Event]:
    """Those of the document's root. JSON is read as the YAML that it also is, but for its escapes."""
    import yaml

    text = file.text if file.path.suffix.lower() in YAML else re.sub(r"\\.|\t", lambda m: " " * len(m[0]), file.text)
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


def _line_after(events: Sequence[_Event], file: SourceFile, margin: int) -> int:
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
