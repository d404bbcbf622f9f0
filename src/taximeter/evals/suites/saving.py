"""Adds a case to a suite on disk, once a draft has shown that the suite still loads."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.parsing import LARGEST_FILE
from taximeter.evals.suites.splicing import JSON_LINES, YAML, SourceFile, file_of_cases, parsed, with_case
from taximeter.evals.suites.yaml_writer import CaseData, flow_text
from taximeter.textfiles import read_text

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
    document = parsed(read_text(path, LARGEST_FILE), path) if path.suffix.lower() not in JSON_LINES else None
    agent = document.get("agent") if isinstance(document, dict) else None
    return str(agent) if isinstance(agent, str) else None


def _tried(path: Path, case: CaseData, agent: str | None) -> tuple[Path, bytes, Suite]:
    """The file to change and its new bytes, proven by loading a draft of the suite."""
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
