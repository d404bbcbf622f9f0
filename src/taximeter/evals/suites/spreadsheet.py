"""Reads cases from CSV as spreadsheets save it: a row for each case and a column for each check."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

from taximeter.errors import did_you_mean
from taximeter.evals.suites import values
from taximeter.evals.suites.forms import CHECK_NAMES, FORMS
from taximeter.evals.suites.nodes import LocatedError, Map, Origin, Seq, Text, error_at
from taximeter.evals.suites.parsing import LARGEST_FILE, parse_json, parse_yaml
from taximeter.evals.suites.validate import CASE_KEYS

_Row = tuple[int, list[str]]
_Required = Sequence[Sequence[str]]

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_HEADER_SAMPLE = 4000
_MOST_COLUMNS = 16_384  # as in Excel
_IGNORED = ("notes", "note", "comment", "comments", "description", "remarks")
_COLUMNS = (*CASE_KEYS, *CHECK_NAMES)
_WORDED = ("reply_contains", "reply_lacks", "reply_matches", "not_in_context", "judge")
_NESTED = ("checks", "turns", "any_of", "not", "tool_results")
_TEXT_OR_NESTED = ("user", "fixture", "stop_at")
_FIRST_KEY = re.compile(r"""\{\s*["']?(\w+)["']?\s*:""")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')


def parse_csv(text: str, file: str) -> Iterator[Map]:
    start, titles, rows = read_table(text, file, _COLUMNS, [("name",), ("prompt", "turns", "user")])
    columns = [_column(title, start) for title in titles]
    for key in CASE_KEYS:
        if columns.count(key) > 1 and key not in ("checks", "tags"):
            raise error_at(start, f"the column {key!r} is given twice")
    for origin, cells in rows:
        case = _case(columns, cells, origin)
        if len(case) > 1 or case["checks"]:
            yield case


def read_table(
    text: str, file: str, known: Collection[str], required: _Required
) -> tuple[Origin, list[str], Iterator[tuple[Origin, list[str]]]]:
    """Where the header is, its titles, and the rows less empty ones and repeats of the header.

    A header has one heading from each group of `required`. Failing that, it is the line with most of those `known`.
    """
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE))
    delimiter, header_line = _layout(text, file, known, required)
    rows = _rows(text, delimiter, file, header_line)
    header = next(rows)[1]
    if len(header) > _MOST_COLUMNS:
        raise error_at(Origin(file, header_line), f"more than the limit of {_MOST_COLUMNS:,} columns")
    first_two = list(map(heading_of, header[:2]))
    body = (
        (Origin(file, line), cells)
        for line, cells in rows
        if list(map(heading_of, cells[:2])) != first_two or not _is_header(cells, required)
    )
    return Origin(file, header_line), header, body


def _layout(text: str, file: str, known: Collection[str], required: _Required) -> tuple[str, int]:
    """The delimiter and the line of the header, which may come after a title."""
    lines = [(line, row[:_HEADER_SAMPLE]) for line, row in enumerate(islice(io.StringIO(text), _TITLE_ROWS), 1)]
    candidates = [
        (line, mark, next(csv.reader([row], delimiter=mark), [])) for line, row in lines for mark in _DELIMITERS
    ]

    def score(candidate: tuple[int, str, list[str]]) -> int:
        return len({heading_of(cell) for cell in candidate[2]}.intersection(known))

    best = next((each for each in candidates if _is_header(each[2], required)), None)
    best = best or max(candidates, key=score, default=None)
    if best is None or not score(best):
        wanted = " and ".join(repr(group[0]) for group in required)
        raise error_at(Origin(file, 1), f"no header with {wanted} in the first {_TITLE_ROWS} lines")
    return best[1], best[0]


def _is_header(cells: Sequence[str], required: _Required) -> bool:
    headings = set(map(heading_of, cells))
    return not any(map(headings.isdisjoint, required))


def _rows(text: str, delimiter: str, file: str, first_line: int) -> Iterator[_Row]:
    lines = islice(io.StringIO(text), first_line - 1, None)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), first_line
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        hint = 'a cell that starts with " must end with one, and each " inside it is doubled'
        raise error_at(Origin(file, line), f"not valid CSV ({error}): {hint}") from None


def heading_of(title: str) -> str:
    """`Reply Contains 2` is `reply_contains`: spreadsheets number a title that repeats."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title[:100]).lower())
    return "_".join(words).removeprefix("expect_")


def _column(title: str, origin: Origin) -> str | None:
    """What the column holds: None if it is ignored, and "" if it has no title."""
    heading = heading_of(title)
    if heading in _IGNORED or title.strip().startswith("#"):
        return None
    if title.strip() and heading not in _COLUMNS:
        hint = did_you_mean(heading, _COLUMNS) or "; start its title with # to have it ignored"
        raise error_at(origin, f"unknown column {title.strip()!r}{hint}")
    return heading


def _case(columns: Sequence[str | None], cells: Sequence[str], origin: Origin) -> Map:
    case, checks = Map(origin), Seq(origin)
    case["checks"] = checks
    for number, (column, raw) in enumerate(zip_longest(columns[: len(cells)], cells, fillvalue=""), 1):
        if column is None or not raw or not (cell := cell_text(raw, origin)):
            continue
        if not column:
            hint = "give the column a title, or quote a cell that holds the delimiter"
            raise error_at(origin, f"column {number} has no title but holds {cell[:40]!r}; {hint}")
        if column in CHECK_NAMES:
            checks.extend(_check(column, cell))
        elif column == "checks":
            checks.extend(values.as_list(_flow(cell)))
        elif column == "tags":
            case["tags"] = [*case.get("tags", ()), *values.names(_flow(cell) if cell[0] == "[" else cell, "a tag")]
        else:
            is_nested = column in _NESTED or (column in _TEXT_OR_NESTED and cell[0] in "{[")
            case[column] = _flow(cell) if is_nested else cell
    return case


def cell_text(raw: str, origin: Origin) -> Text:
    # ="007" is how a CSV tells Excel to keep a text as it is.
    formula = _TEXT_FORMULA.fullmatch(raw.strip())
    return Text(formula[1] if formula else raw.strip(), origin)


def _check(name: str, cell: Text) -> list[Map]:
    check, value = Map(cell.origin), _argument(name, cell)
    if name in FORMS and not FORMS[name].needs_value:
        if cell.lower() in values.NO and name != "tool_call":
            return []
        if cell.lower() in values.YES | values.NO:
            value = cell.lower() in values.YES
    check[name] = value
    return [check]


def _argument(name: str, cell: Text) -> Any:
    if name in _WORDED:
        # Replies hold JSON and patterns hold brackets, so only the check's own keys make a long form.
        first_key = _FIRST_KEY.match(cell)
        return _flow(cell) if first_key and first_key[1] in FORMS[name].keys else cell
    return _flow(cell) if name in _NESTED or cell[0] in "{[" else cell


def _flow(cell: Text) -> Any:
    try:
        return parse_yaml(str(cell), cell.origin.file, cell.origin.line)
    except LocatedError:
        if "\\ud" not in cell.lower():  # JSON's way to escape an emoji is not valid YAML
            raise
        return parse_json(cell, cell.origin.file, cell.origin.line)
