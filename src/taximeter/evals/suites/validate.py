"""Turns what the user gave as cases into `Case`s that can run, or says what is wrong before any call."""

import dataclasses
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError, did_you_mean
from taximeter.evals.cases import Case, Check, Turn
from taximeter.evals.suites import scenario, values
from taximeter.evals.suites.forms import CHECK_NAMES, CheckReader
from taximeter.evals.suites.hooks import Hook, hook
from taximeter.evals.suites.nodes import At, LocatedError, Origin, origin_of

CASE_KEYS = tuple(field.name for field in dataclasses.fields(Case))


class CaseError(UsageError):
    """About a case given in Python, which has a name but no line."""

    case_name: str | None = None


def as_cases(cases: Iterable[Case | Mapping[str, Any]]) -> list[Case]:
    """From `Case`s or dicts, whose checks are functions or the forms of a suite file."""
    if isinstance(cases, str | Mapping) or not isinstance(cases, Iterable):
        raise UsageError(f"the cases must be a list, got {reprlib.repr(cases)}")
    read = CaseReader(CheckReader(Path())).cases(cases)
    if not read:
        raise UsageError("there are no cases to run")
    return read


def select(
    cases: Sequence[Case], keyword: str | Sequence[str] | None = None, tags: Sequence[str] | None = None
) -> list[Case]:
    """The cases whose name holds any keyword and that have any of `tags`. Case is ignored in both."""
    keywords, wanted = [keyword] if isinstance(keyword, str) else keyword or (), {tag.casefold() for tag in tags or ()}
    known = {tag.casefold() for case in cases for tag in case.tags}
    for tag in sorted(wanted - known):
        hint = did_you_mean(tag, known) or (f"; the tags are {', '.join(sorted(known))}" if known else "")
        raise UsageError(f"no case has the tag {tag!r}{hint}")
    for word in filter(None, keywords):
        if not any(word.casefold() in case.name.casefold() for case in cases):
            raise UsageError(f"no case has {word!r} in its name{did_you_mean(word, [case.name for case in cases])}")
    named = [case for case in cases if any(word.casefold() in case.name.casefold() for word in keywords or [""])]
    chosen = [case for case in named if not wanted or wanted.intersection(map(str.casefold, case.tags))]
    if not chosen:
        words, tagged = " or ".join(map(repr, keywords)), " or ".join(map(repr, sorted(wanted)))
        raise UsageError(
            f"no case has {words} in its name and the tag {tagged}" if named else "there are no cases to run"
        )
    return chosen


def load_hooks(cases: Iterable[Case]) -> None:
    """Import the setups, teardowns and fixtures, so that a misspelt one is found before any trial."""
    hooks = (each for case in cases for each in (case.setup, case.teardown, case.fixture) if isinstance(each, Hook))
    for each in {(each.ref, *each.keywords): each for each in hooks}.values():
        each.load()


def default_readers(folder: Path) -> dict[str, Callable[[Any], Any]]:
    """For the keys of a case that a suite may also set for all."""
    return {
        "timeout": values.seconds,
        "setup": partial(hook, folder=folder, what="setup"),
        "teardown": partial(hook, folder=folder, what="teardown"),
        "fixture": partial(hook, folder=folder, what="fixture"),
        "tool_results": scenario.tool_results,
        "stop_at": partial(values.names, what="a tool's name"),
        "min_pass_rate": values.pass_rate,
    }


class CaseReader:
    """Reads the cases of one suite, giving each the suite's `shared` checks and its `defaults`."""

    def __init__(
        self, checks: CheckReader, shared: Sequence[Check] = (), defaults: Mapping[str, Any] | None = None
    ) -> None:
        self._checks = checks
        self._shared = tuple(shared)
        self._defaults = defaults or {}
        self._readers: dict[str, Callable[[Any], Any]] = {
            **default_readers(checks.folder),
            "checks": checks.checks,
            "turns": self._turns,
            "user": scenario.user,
            "tags": partial(values.names, what="a tag"),
            "known_failing": partial(values.flag, what="known_failing"),
            "unmetered": partial(values.flag, what="unmetered"),
        }

    def cases(self, items: Iterable[object]) -> list[Case]:
        cases: list[Case] = []
        seen: dict[str, Origin | None] = {}
        for number, item in enumerate(items, 1):
            given = {key: getattr(item, key) for key in CASE_KEYS} if isinstance(item, Case) else item
            try:
                with At(given):
                    case = self._case(given)
                    if case.name in seen:
                        first = f" (the first is at {seen[case.name]})" if seen[case.name] else ""
                        raise UsageError(f"two cases are named {case.name!r}{first}")
            except LocatedError:
                raise
            except UsageError as error:
                raise _about(given, number, error) from None
            seen[case.name] = origin_of(given)
            cases.append(case)
        return cases

    def _case(self, item: object) -> Case:
        given = _fields(item, CASE_KEYS, "a case")
        if "name" not in given:
            raise UsageError("a case needs a name")
        with At(given["name"]):
            name = values.text(given["name"], "the case's name").strip()
        read = self._with_defaults(values.read_fields(given, self._readers))
        turns, prompt = read.get("turns", ()), given.get("prompt")
        if turns and not values.is_null(prompt):
            raise UsageError(f"{name!r} has both a prompt and turns; make the prompt its first turn")
        if not turns and prompt is None and "user" not in read:
            raise UsageError(f"{name!r} needs a prompt or turns, or a simulated user")
        read["checks"] = read.get("checks", ()) + self._shared
        if not read["checks"] and not any(turn.checks for turn in turns):
            raise UsageError(f"{name!r} has no checks, so it could never fail")
        with At(prompt):
            return Case(name, None if turns or prompt is None else values.text(prompt, "the prompt"), **read)

    def _with_defaults(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """A case's own value takes the place of the suite's, but its tools' rules and stops are added to them."""
        shared, read = self._defaults, {**self._defaults, **own}
        rules = {**shared.get("tool_results", {}), **own.get("tool_results", {})}
        read["tool_results"] = {tool: rule for tool, rule in rules.items() if rule} or None
        read["stop_at"] = tuple(dict.fromkeys((*shared.get("stop_at", ()), *own.get("stop_at", ()))))
        if both := next((tool for tool in read["tool_results"] or () if tool in read["stop_at"]), None):
            raise UsageError(f"{both!r} is under both tool_results and stop_at, so it would never have a result")
        if (model := read.pop("user_model", None)) and "user" in read:
            read["user"] = {"model": model, **read["user"]}
        return read

    def _turns(self, value: object) -> tuple[Turn, ...]:
        if not isinstance(value, list | tuple):
            raise UsageError(f"turns must be a list, got {reprlib.repr(value)}")
        return tuple(map(self._turn, value))

    def _turn(self, item: object) -> Turn:
        with At(item):
            if isinstance(item, Turn):
                item = {"prompt": item.prompt, "checks": item.checks}
            given = _fields({"prompt": item} if isinstance(item, str) else item, ("prompt", "checks"), "a turn")
            checks = values.read_fields(given, {"checks": self._checks.checks}).get("checks", ())
            return Turn(values.text(given.get("prompt"), "the turn's prompt"), checks)


def _fields(item: object, known: Sequence[str], what: str) -> Mapping[str, Any]:
    for key in item if isinstance(item, Mapping) else ():
        if key in CHECK_NAMES:
            with At(key):
                raise UsageError(f"{key} is a check: list it under 'checks'")
    return values.fields(item, known, what)


def _about(given: object, number: int, cause: UsageError) -> CaseError:
    name = given.get("name") if isinstance(given, Mapping) else None
    name = name if isinstance(name, str) and name.strip() else None
    error = CaseError(str(cause) if name and str(cause).startswith(repr(name)) else f"case {name or number!r}: {cause}")
    error.case_name = name
    return error
