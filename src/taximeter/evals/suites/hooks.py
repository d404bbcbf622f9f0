"""The user's functions that a suite names: setup, teardown, fixture and `python:` checks."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from taximeter.errors import UsageError
from taximeter.evals.checks.arguments import accepts
from taximeter.evals.suites import values
from taximeter.evals.suites.imports import import_object, split_reference
from taximeter.evals.suites.nodes import At, Origin, Text, origin_of


@dataclass(frozen=True)
class Reference:
    """The user's code, named in a suite and not yet imported."""

    ref: str
    folder: Path
    origin: Origin | None

    @classmethod
    def to(cls, ref: str, folder: Path) -> "Reference":
        split_reference(ref, folder)
        return cls(str(ref), folder.absolute(), origin_of(ref))

    def load(self) -> object:
        with self._place():
            return import_object(self.ref, self.folder)

    def _place(self) -> At:
        return At(self.origin and Text(self.ref, self.origin))


@dataclass(frozen=True)
class Hook(Reference):
    """Imported late, because it often shares a file with an agent that needs its key when it is imported."""

    what: str = "setup"
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def load(self) -> Callable[[], object]:
        with self._place():
            return _checked(super().load(), self.what, self.keywords)

    def __call__(self) -> object:
        return self.load()()


def hook(value: object, folder: Path, what: str) -> Callable[[], object]:
    function, keywords = function_and_args(value, what) if what == "fixture" else (value, {})
    if isinstance(function, str):
        return replace(cast(Hook, Hook.to(function, folder)), what=what, keywords=keywords)
    return _checked(function, what, keywords)


def function_and_args(value: object, what: str) -> tuple[object, dict[str, Any]]:
    """From `file.py:name`, or from `{function: file.py:name, args: {...}}`."""
    if not isinstance(value, Mapping):
        return value, {}
    given = values.fields(value, ("function", "args"), what)
    args = {} if values.is_null(given.get("args")) else given["args"]
    if values.is_null(given.get("function")):
        raise UsageError(f"{what} needs 'function', as in {{function: world.py:name, args: {{order: A-200}}}}")
    if not isinstance(args, Mapping):
        raise UsageError(f"the args of {what} must be a mapping of names to values, got {reprlib.repr(args)}")
    return given["function"], dict(values.json_value(args))


def _checked(value: Any, what: str, keywords: Mapping[str, Any]) -> Callable[[], object]:
    if not accepts(value, 0, *keywords):
        takes = f"the args {', '.join(keywords)}" if keywords else "no argument"
        kinds = (
            "a fixture is a function that takes" if what == "fixture" else "setup and teardown are functions that take"
        )
        raise UsageError(f"{kinds} {takes}, got {reprlib.repr(value)}")
    return cast(Callable[[], object], partial(value, **keywords) if keywords else value)
