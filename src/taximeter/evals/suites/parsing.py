"""Parses YAML and JSON into nodes: nothing is retyped, keys are unique, and size is bounded."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from taximeter.evals.suites.nodes import Map, Origin, Seq, Text, error_at
from taximeter.textfiles import MEGABYTE, decode_json

LARGEST_FILE = 32 * MEGABYTE
DEEPEST = 50
MOST_VALUES = 2_000_000
"""With aliases expanded. A text counts once more for each 100 characters."""

_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_NUMBER_SIGN = re.compile(r" #\d")
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|timestamp)")
_YAML_HINTS = {
    "mapping values are not allowed": "check the indentation, and quote a text that holds ': '",
    "cannot start any token": "indent with spaces, not tabs, and quote a text that starts with @, ` or %",
    "tab character": "indent with spaces",
    "nesting depth": f"the limit is {DEEPEST} deep",
    "escape character": "put a text with backslashes in single quotes",
    "alphabetic or numeric": "quote a text that starts with * or &",
    "did not find expected": "check the indentation, brackets and quotes",
}


@dataclass(slots=True)
class _OpenCollection:
    """A mapping or list whose end has not been reached."""

    node: Map | Seq
    anchor: str | None
    size_before: int
    height: int = 1
    key: Text | None = None
    merged: list[Map] = field(default_factory=list)


class _Builder:
    def __init__(self) -> None:
        self.root: Any = None
        self._open: list[_OpenCollection] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = 0

    def start(self, node: Map | Seq, anchor: str | None = None) -> None:
        self._open.append(_OpenCollection(node, anchor, self._size))
        self._grow(1, 0, node.origin)

    def end(self) -> None:
        done = self._open.pop()
        if isinstance(done.node, Map):
            for source in done.merged:
                done.node.update((key, value) for key, value in source.items() if key not in done.node)
        if done.anchor:
            self._anchors[done.anchor] = (done.node, self._size - done.size_before, done.height)
        self._attach(done.node, done.height, done.node.origin)

    def scalar(self, value: Text | None, origin: Origin, anchor: str | None = None) -> None:
        size = 1 + len(value or "") // 100
        if anchor:
            self._anchors[anchor] = (value, size, 0)
        self._grow(size, 0, origin)
        self._attach(value, 0, origin)

    def alias(self, anchor: str, origin: Origin) -> None:
        if anchor not in self._anchors:
            raise error_at(origin, f"*{anchor} names no finished &{anchor} above; quote a text that starts with *")
        value, size, height = self._anchors[anchor]
        self._grow(size, height, origin)
        self._attach(value, height, origin)

    def _grow(self, size: int, height: int, origin: Origin) -> None:
        self._size += size
        if self._size > MOST_VALUES:
            raise error_at(origin, f"more than the limit of {MOST_VALUES:,} values, with aliases expanded")
        if len(self._open) + height > DEEPEST:
            raise error_at(origin, f"nested more than the limit of {DEEPEST} deep")

    def _attach(self, value: Any, height: int, origin: Origin) -> None:
        if not self._open:
            self.root = value
            return
        parent = self._open[-1]
        parent.height = max(parent.height, height + 1)
        if isinstance(parent.node, Seq):
            parent.node.append(value)
        elif parent.key is None:
            parent.key = _new_key(value, parent.node, origin)
        elif parent.key == "<<" and parent.key.unquoted:
            parent.merged += value if isinstance(value, Seq) else [value]
            if not all(isinstance(source, Map) for source in parent.merged):
                raise error_at(origin, "<< merges a mapping or a list of mappings")
            parent.key = None
        else:
            parent.node[parent.key] = value
            parent.key = None


def _new_key(key: object, mapping: Map, origin: Origin) -> Text:
    if not isinstance(key, Text):
        raise error_at(origin, "a key must be text; quote a text that starts with { or [")
    if key in mapping:
        first = next(earlier for earlier in mapping if earlier == key)
        where = f" (first on line {first.origin.line})" if isinstance(first, Text) else ""
        raise error_at(origin, f"the key {key!r} is given twice{where}; is a '-' missing before a new item?")
    return key


def parse_json(text: str, file: str, line: int = 1) -> Any:
    decode_json(text, file, line)  # proves the syntax, so that the tokens below can be trusted
    builder, origin = _Builder(), Origin(file, line)
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token in ("{", "["):
            builder.start(Map(origin) if token == "{" else Seq(origin))
        elif token in ("}", "]"):
            builder.end()
        elif token[0] == '"':
            builder.scalar(Text(json.loads(token, strict=False) if "\\" in token else token[1:-1], origin), origin)
        elif token != "\n":
            builder.scalar(None if token == "null" else Text(token, origin, unquoted=True), origin)
        if "\n" in token:
            origin = Origin(file, origin.line + token.count("\n"))
    return builder.root


def parse_yaml(text: str, file: str, line: int = 1) -> Any:
    import yaml

    if odd := _UNPRINTABLE.search(text):
        at = Origin(file, line + text.count("\n", 0, odd.start()))
        raise error_at(at, f'YAML cannot hold the character U+{ord(odd[0]):04X}; write "\\u{ord(odd[0]):04x}"')
    builder, origin, hashes = _Builder(), Origin(file, line), _number_signs(text)
    try:
        # Events and not yaml.load(), which retypes text, lets keys repeat and builds a tree twice.
        for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if event.start_mark and (event_line := line + event.start_mark.line) != origin.line:
                origin = Origin(file, event_line)
            if event.end_mark and (event.end_mark.line, event.end_mark.column) in hashes and _is_unquoted(event):
                raise error_at(origin, "' #' starts a comment and cuts this text short; quote it, or write '# '")
            _take(event, builder, origin)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, Origin(file, line)) from None
    return builder.root


def _number_signs(text: str) -> set[tuple[int, int]]:
    """The line and column of each " #1", as in "order #123", which is seldom meant as a comment."""
    lines = enumerate(text.split("\n")) if _NUMBER_SIGN.search(text) else ()
    return {(number, found.start()) for number, line in lines for found in _NUMBER_SIGN.finditer(line)}


def _is_unquoted(event: Any) -> bool:
    return type(event).__name__ == "ScalarEvent" and not event.style


def _take(event: Any, builder: _Builder, origin: Origin) -> None:
    kind, tag = type(event).__name__, getattr(event, "tag", None)
    if tag and not _STANDARD_TAG.fullmatch(tag):
        raise error_at(origin, f"the YAML tag {tag!r} is not read; quote a text that starts with !")
    if kind == "ScalarEvent":
        unquoted = not event.style and not (tag and tag.endswith("str"))
        value = Text(event.value, origin, unquoted) if event.value or not unquoted else None
        if builder.root is None or value is not None:
            _refuse_second_document(builder, origin)
            builder.scalar(value, origin, event.anchor)
    elif kind in ("MappingStartEvent", "SequenceStartEvent"):
        _refuse_second_document(builder, origin)
        builder.start(Map(origin) if kind == "MappingStartEvent" else Seq(origin), event.anchor)
    elif kind in ("MappingEndEvent", "SequenceEndEvent"):
        builder.end()
    elif kind == "AliasEvent":
        _refuse_second_document(builder, origin)
        builder.alias(event.anchor, origin)


def _refuse_second_document(builder: _Builder, origin: Origin) -> None:
    if builder.root is not None:
        raise error_at(origin, "a file holds one YAML document; remove the '---' above")


def _syntax_error(error: Any, text: str, start: Origin) -> Exception:
    line = error.problem_mark.line
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != line:
        message += f" {error.context} that starts on line {start.line + error.context_mark.line}"
    hint = next((hint for symptom, hint in _YAML_HINTS.items() if symptom in error.problem), None)
    nearby = "".join(text.split("\n")[max(line - 1, 0) : line + 1])
    if "\xa0" in nearby:
        hint = "a no-break space here or on the line above is not a space to YAML"
    elif nearby.startswith("```"):
        hint = "remove the code fence"
    return error_at(Origin(start.file, start.line + line), f"{message}; {hint}" if hint else message)
