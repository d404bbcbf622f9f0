"""A case's setup and teardown."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from taximeter.errors import UsageError
from taximeter.evals.checks.arguments import accepts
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

    def load(self) -> Callable[[], object]:
        with self._place():
            return _checked(super().load())

    def __call__(self) -> object:
        return self.load()()


def hook(value: object, folder: Path) -> Callable[[], object]:
    return cast(Hook, Hook.to(value, folder)) if isinstance(value, str) else _checked(value)


def _checked(value: object) -> Callable[[], object]:
    if not accepts(value, 0):
        raise UsageError(f"setup and teardown are functions that take no argument, got {reprlib.repr(value)}")
    return cast(Callable[[], object], value)
