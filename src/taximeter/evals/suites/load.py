"""Loads a suite from a YAML, JSON or Python file, or from a bare file of cases."""

import os
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from taximeter.errors import UsageError, warn_once
from taximeter.evals.cases import Case, Check, Turn
from taximeter.evals.checks.judge import with_judge_model
from taximeter.evals.suite import Suite
from taximeter.evals.suites import settings, values
from taximeter.evals.suites.forms import CheckReader
from taximeter.evals.suites.hooks import Reference
from taximeter.evals.suites.imports import import_file
from taximeter.evals.suites.nodes import At, LocatedError, Map, Origin, Seq, error_at
from taximeter.evals.suites.parsing import LARGEST_FILE, parse_json, parse_yaml
from taximeter.evals.suites.spreadsheet import parse_csv
from taximeter.evals.suites.validate import CaseError, CaseReader, default_readers
from taximeter.textfiles import missing_file, numbered_lines, read_text

SUITE_KEYS = (
    "version",
    "agent",
    "cases",
    "checks",
    "judge_model",
    "user_model",
    *default_readers(Path()),
    *settings.READERS,
)
PYTHON_NAMES = (
    *("agent", "command", "cases", "checks", "timeout", "setup", "teardown", "min_pass_rate"),
    *("judge_model", "prices", "price_as", "replay_ignore", "side_effects"),
)
"""Never to grow: a name added here would capture a variable that someone's suite uses for something else."""


def load_suite(path: Path | str, *, may_be_empty: bool = False) -> Suite:
    """Everything is checked here, except the agent, hooks and fixtures, which are imported only to be run."""
    file = Path(path)
    if file.suffix.lower() == ".py":
        return _python_suite(str(path), file, may_be_empty)
    document = _parse(file)
    if not isinstance(document, Map):
        cases, document = document, Map(Origin(str(file), 1))
        document["cases"] = _list_of_cases(cases, file)
    with At(document):
        # First, because a newer version may have keys that this one does not know.
        values.read_fields(document, {"version": settings.refuse_newer})
        values.read_fields(document, {"model": _refuse_model})
        given = {key: value for key, value in document.items() if not _is_aside(key)}
        return _suite(str(path), file, values.fields(given, SUITE_KEYS, "a suite"), may_be_empty)


def _refuse_model(value: object) -> None:
    """The nearest keys are `judge_model` and `user_model`, which would quietly not change the agent."""
    raise UsageError("a suite has no 'model'; set the model in the agent, or pass --model")


def _is_aside(key: str) -> bool:
    """Whether the key is one to ignore, because it is for an editor or holds YAML anchors."""
    return key == "$schema" or key.startswith("x-")


def _parse(path: Path) -> object:
    parsers: dict[str, Callable[[str, str], object]] = {
        ".yaml": parse_yaml,
        ".yml": parse_yaml,
        ".json": parse_json,
        ".jsonl": _parse_jsonl,
        ".ndjson": _parse_jsonl,
        ".csv": parse_csv,
        ".tsv": parse_csv,
        ".txt": parse_csv,  # Excel's "Unicode Text"
    }
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise missing_file(path)
    if path.is_dir() or path.suffix.lower() not in parsers:
        hint = "; save the sheet as CSV" if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers") else ""
        raise UsageError(f"{path}: expected a .yaml, .json, .jsonl or .csv file, or a suite in a .py file{hint}")
    text = read_text(path, LARGEST_FILE)
    if not text.strip():
        raise error_at(Origin(str(path), 1), "the file is empty")
    return parsers[path.suffix.lower()](text, str(path))


def _parse_jsonl(text: str, file: str) -> Iterator[object]:
    for number, line in numbered_lines(text):
        case = parse_json(line, file, number)
        if not isinstance(case, Map):
            raise error_at(Origin(file, number), "each line must be one case, as a JSON object")
        yield case


def _list_of_cases(document: object, file: Path) -> list[object]:
    if isinstance(document, Map) and [key for key in document if not _is_aside(key)] == ["cases"]:
        document = document["cases"]
    origin = Origin(str(file), 1)
    if document is not None and not isinstance(document, Seq | Iterator):
        raise error_at(origin, f"expected a list of cases, got {reprlib.repr(document)}")
    if not (cases := list(document or ())):
        raise error_at(origin, "the file has no cases")
    return cases


def _python_suite(name: str, file: Path, may_be_empty: bool) -> Suite:
    home = Path.cwd()
    names = vars(import_file(file, file.parent))
    if Path.cwd() != home:  # the module has changed the working folder
        file = home / file
    # A module's `import checks` is not meant for us.
    given = {k: names[k] for k in PYTHON_NAMES if k in names and not isinstance(names[k], ModuleType)}
    if not (may_be_empty or given.keys() & {"cases", "checks"}):
        advice = f"define them here, or write a suite.yaml with `agent: {file.name}:agent` and its `cases`"
        raise error_at(Origin(str(file), 1), f"a suite is needed, and this file has no `cases`; {advice}")
    if not isinstance(given.get("agent"), str | None):
        given["agent"] = f"{file.name}:agent"
    try:
        suite = _suite(name, file, given, may_be_empty)
    except LocatedError:
        raise
    except UsageError as error:
        raise error_at(Origin(str(file), _likely_line(file, error)), str(error)) from None
    # Older suites may use these names for something else, so they can be neither read nor refused.
    for key, kind in (("stop_at", str | list | tuple), ("tool_results", dict)):
        if isinstance(names.get(key), kind) and names[key] and not any(getattr(case, key) for case in suite.cases):
            warn_once(f"{file}: the variable `{key}` has no effect; give it to each case, as Case(..., {key}={key})")
    return suite


def _likely_line(file: Path, error: UsageError) -> int:
    """Python values keep no line: look for the case's name, or else for the variable that the error mentions."""
    source = read_text(file)
    if isinstance(error, CaseError):
        clues = [f"[\"']{re.escape(error.case_name)}[\"']"] if error.case_name else []
    else:
        clues = [f"^{key}" for key in PYTHON_NAMES if key.removesuffix("s") in str(error)]
    found = next(filter(None, (re.search(clue, source, re.MULTILINE) for clue in [*clues, "^cases"])), None)
    return source.count("\n", 0, found.start()) + 1 if found else 1


def _suite(name: str, file: Path, given: Mapping[str, Any], may_be_empty: bool) -> Suite:
    folder = file.parent
    checks = CheckReader(folder)
    own = values.read_fields(
        given,
        {
            "agent": partial(_agent, folder=folder),
            "checks": checks.checks,
            "judge_model": partial(values.model, what="judge_model"),
        },
    )
    options = values.read_fields(given, settings.READERS)
    if "agent" in own and "command" in options:
        with At(given["command"]):
            raise UsageError("a suite has an agent or a command, not both")
    if "service" in options and ("agent" in own or "command" in options):
        with At(given["service"]):
            raise UsageError("a suite with a service has no agent or command")
    shared = own.get("checks", ())
    defaults = values.read_fields(
        given, {**default_readers(folder), "user_model": partial(values.model, what="user_model")}
    )
    reader = CaseReader(checks, shared, defaults)
    options |= {key: defaults[key] for key in ("fixture", "stop_at") if key in defaults}
    with At(given.get("cases")):
        cases = reader.cases(_gather(given.get("cases"), folder))
        if not (cases or may_be_empty) and (not shared or given.get("cases") is not None):
            raise UsageError("the suite has no cases")
    if model := own.get("judge_model"):
        cases, shared = [_case_judged_by(model, case) for case in cases], _judged_by(model, shared)
    load_agent = own["agent"].load if "agent" in own else None
    return Suite(
        name=name, folder=folder.absolute(), cases=cases, shared_checks=shared, load_agent=load_agent, **options
    )


def _gather(value: object, folder: Path) -> Iterator[object]:
    """The cases written in the suite and those in the files that it names."""
    if values.is_null(value):
        return
    if isinstance(value, Mapping) or not isinstance(value, Iterable | Path):
        raise UsageError(f"cases must be a list (start each case with '-') or a path, got {reprlib.repr(value)}")
    for item in [value] if isinstance(value, str | Path) else value:
        if not isinstance(item, str | Path):
            yield item
            continue
        with At(item):
            path = folder / str(item).replace("\\", "/")
            cases = _list_of_cases(_parse(path), path)
        yield from cases


def _agent(value: object, folder: Path) -> Reference:
    return Reference.to(value if isinstance(value, str) else values.text(value, "agent"), folder)


def _judged_by(model: Any, checks: Sequence[Check]) -> tuple[Check, ...]:
    return tuple(with_judge_model(check, model) for check in checks)


def _case_judged_by(model: Any, case: Case) -> Case:
    turns = tuple(Turn(turn.prompt, _judged_by(model, turn.checks)) for turn in case.turns)
    return replace(case, checks=_judged_by(model, case.checks), turns=turns)
