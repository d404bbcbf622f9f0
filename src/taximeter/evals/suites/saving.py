"""Adds a case to a suite on disk, once a draft has shown that the suite still loads."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.parsing import LARGEST_FILE
from taximeter.evals.suites.splicing import JSON_LINES, YAML, SourceFile, file_of_cases, parsed, with_case
from taximeter.evals.suites.values import as_list, json_value
from taximeter.evals.suites.yaml_writer import CaseData, flow_text
from taximeter.textfiles import read_text, write_atomically

_PLAIN_REFERENCE = re.compile(r"[\w./-]+:[\w.]+")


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
        changed, suite = _tried(path, case, agent)
        real = changed.path.resolve()
        if real.exists() and not os.access(real, os.W_OK):
            raise UsageError(f"{changed.path} is read-only")
        with write_atomically(real, encoding=changed.encoding, durable=True) as file:
            file.write(changed.raw)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
    return changed.path, suite


def agent_named_in(path: Path) -> str | None:
    document = parsed(read_text(path, LARGEST_FILE), path) if path.suffix.lower() not in JSON_LINES else None
    agent = document.get("agent") if isinstance(document, dict) else None
    return str(agent) if isinstance(agent, str) else None


def case_as_written(path: Path, name: str) -> CaseData | None:
    """The keys of a case that stands in the suite's own file."""
    with suppress(UsageError):
        document = parsed(read_text(path, LARGEST_FILE), path) if path.suffix.lower() != ".py" else None
        cases = as_list(document.get("cases") if isinstance(document, dict) else document)
        found = (case for case in cases if isinstance(case, dict) and str(case.get("name")).strip() == name)
        return next(map(_as_typed, found), None)
    return None


def _as_typed(value: Any) -> Any:
    """So that it is written again as it was: 1.50 stays a number, and keeps its zero."""
    if isinstance(value, dict):
        return {str(key): _as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    return Decimal(value) if isinstance(typed := json_value(value), float) else typed


def _tried(path: Path, case: CaseData, agent: str | None) -> tuple[SourceFile, Suite]:
    """The file as it is to be, proven by loading a draft of the suite."""
    file = SourceFile.read(path)
    is_yaml = path.suffix.lower() in YAML
    if not is_yaml and not file.text.strip():
        raise UsageError(f"a new suite is YAML, and {path} is not; name a .yaml file")
    if is_yaml and agent and parsed(file.text, path) is None:
        reference = agent if _PLAIN_REFERENCE.fullmatch(agent) and agent.isascii() else flow_text(agent)
        file = file.with_lines(len(file.lines), [f"agent: {reference}"])
    with ExitStack() as drafts:
        names = {}
        if pointer := file_of_cases(file):
            other = path.parent / pointer.value.replace("\\", "/")
            changed = with_case(SourceFile.read(other), case)
            inner = drafts.enter_context(_draft(other, changed.data))
            names[inner.name] = other.name
            file = file.spliced(file.at(pointer.start_mark), file.at(pointer.end_mark), json.dumps(_from(path, inner)))
        else:
            file = changed = with_case(file, case)
        draft = drafts.enter_context(_draft(path, file.data))
        names[draft.name] = path.name
        try:
            suite = load_suite(draft)
        except UsageError as error:
            raise UsageError(re.sub("|".join(map(re.escape, names)), lambda m: names[m[0]], str(error))) from None
    return changed, replace(suite, name=str(path))


def _from(suite: Path, file: Path) -> str:
    return Path(os.path.relpath(file.resolve(), suite.parent.resolve())).as_posix()


@contextmanager
def _draft(beside: Path, data: bytes) -> Iterator[Path]:
    draft = beside.with_name(f".taximeter-{os.urandom(4).hex()}{beside.suffix}")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            file.write(data)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
