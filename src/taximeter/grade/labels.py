"""Reads the verdicts that a person gave, and finds the trial that each is about."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from taximeter.errors import UsageError, did_you_mean
from taximeter.evals.suites.nodes import Origin, error_at
from taximeter.evals.suites.parsing import LARGEST_FILE
from taximeter.evals.suites.spreadsheet import cell_text, heading_of, read_table
from taximeter.grade.plan import GradingPlan, spelling
from taximeter.redaction import redact
from taximeter.textfiles import read_text
from taximeter.wording import counted, listed

_COLUMNS = ("name", "label", "trial", "check", "turn", "note")
_PASSED = dict.fromkeys(("pass", "good", "1", "1.0", "true", "yes"), True)
_PASSED |= dict.fromkeys(("fail", "bad", "0", "0.0", "false", "no"), False)
_MOST_SHOWN = 3
# An apostrophe keeps a spreadsheet from running a cell as a formula, and is no part of its text.
_FORMULA_GUARD = re.compile(r"^'(?='*(?:\s*[=+\-@]|[\t\r\n]))")


@dataclass(frozen=True, slots=True)
class Label:
    """What a person made of one trial, or of one check on it."""

    origin: Origin
    name: str
    passed: bool
    trial: int | None = None
    check: str = ""
    """Empty when it is about the trial's verdict."""
    turn: int | None = None
    note: str = ""


def read_labels(path: Path) -> list[Label]:
    """A row with a blank label is not labelled yet, and is left out. Other columns than ours are ignored."""
    start, titles, rows = read_table(read_text(path, LARGEST_FILE), str(path), _COLUMNS, [("name",), ("label",)])
    columns = [_column(title, start) for title in titles]
    for column in _COLUMNS:
        if columns.count(column) > 1:
            raise error_at(start, f"the column {column!r} is given twice")
    for column in ("name", "label"):
        if column not in columns:
            raise error_at(start, f"there is no column {column!r}")
    labels = []
    for origin, cells in rows:
        row = {
            column: _FORMULA_GUARD.sub("", cell_text(raw, origin)).strip()
            for column, raw in zip(columns, cells, strict=False)
        }
        if row.get("label"):
            labels.append(_label(row, origin))
    if not labels:
        raise UsageError(f"{path}: no row has a label")
    return labels


def _column(title: str, origin: Origin) -> str:
    """A misspelt `check` or `trial` would quietly set each label against the wrong verdict."""
    column = heading_of(title)
    if column.removesuffix("s") in _COLUMNS:
        return column.removesuffix("s")
    if len(column) <= len("check_") and (hint := did_you_mean(column, ("check", "trial"))):
        raise error_at(origin, f"unknown column {title.strip()!r}{hint}")
    return column


def _label(row: dict[str, str], origin: Origin) -> Label:
    if (passed := _PASSED.get(row["label"].lower())) is None:
        words = "pass or fail, good or bad, 1 or 0, true or false, yes or no"
        raise error_at(origin, f"a label is {words}; got {row['label'][:40]!r}")
    if not row.get("name"):
        raise error_at(origin, "this label has no name")
    trial, turn = (_number(row.get(column, ""), column, origin) for column in ("trial", "turn"))
    return Label(origin, row["name"], passed, trial, row.get("check", ""), turn, redact(row.get("note", "")))


def _number(text: str, column: str, origin: Origin) -> int | None:
    digits = text.removesuffix(".0")
    if text and not (digits.isdecimal() and len(digits) < 10 and int(digits) > 0):
        raise error_at(origin, f"{column} is a number from 1 up, got {text[:40]!r}")
    return int(digits) if text else None


def place(labels: Sequence[Label], grading: GradingPlan) -> tuple[list[Label], list[str]]:
    """The labels of the trials that will be graded, each with its case's own name and its trial, and warnings."""
    sizes = {name: len(conversations) for name, conversations in grading.conversations.items()}
    names = {spelling(given): name for given, name in (*grading.renamed.items(), *((name, name) for name in sizes))}
    selected = {case.name for case in grading.cases}
    placed, strangers, rows = list[Label](), list[str](), Counter[tuple[str, str, int | None]]()
    for label in labels:
        name = label.name if label.name in sizes else names.get(spelling(redact(label.name)), "")
        trial = label.trial or 1
        if label.trial is None and sizes.get(name, 0) > 1:
            rows[name, label.check, label.turn] += 1
            trial = rows[name, label.check, label.turn]
        if trial > sizes.get(name, 0):
            hint = did_you_mean(label.name, sizes) if not name and len(strangers) < _MOST_SHOWN else ""
            strangers.append(f"{label.origin} ({f'trial {trial} of ' * bool(name)}{label.name[:80]!r}{hint})")
        elif name in selected:
            placed.append(replace(label, name=name, trial=trial))
    guessed = list(dict.fromkeys(repr(name) for (name, _, _), count in rows.items() if count != sizes[name]))
    return list(_distinct(placed)), list(_warnings(strangers, guessed))


def _distinct(labels: Sequence[Label]) -> Iterator[Label]:
    firsts: dict[tuple[object, ...], Label] = {}
    for label in labels:
        first = firsts.setdefault((label.name, label.trial, spelling(label.check).casefold(), label.turn), label)
        if first is label:
            yield label
        elif first.passed != label.passed:
            raise error_at(label.origin, f"{label.name!r} has the opposite label on line {first.origin.line}")


def _warnings(strangers: Sequence[str], guessed: Sequence[str]) -> Iterator[str]:
    if strangers:
        yield f"no saved conversation goes with {counted(len(strangers), 'label')}: {listed(strangers, _MOST_SHOWN)}"
    if guessed:
        cases = listed(guessed, _MOST_SHOWN)
        yield f"rows with no `trial` were taken in order as trials 1, 2, ..., but not every trial has one: {cases}"
