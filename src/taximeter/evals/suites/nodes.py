"""Values that remember the file and line they came from, and errors that say so."""

from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

from taximeter.errors import UsageError


@dataclass(frozen=True, slots=True)
class Origin:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Text(str):
    """A scalar, exactly as typed."""

    __slots__ = ("origin", "unquoted")
    origin: Origin
    unquoted: bool

    def __new__(cls, value: str, origin: Origin, unquoted: bool = False) -> Self:
        text = super().__new__(cls, value)
        text.origin = origin
        text.unquoted = unquoted
        return text


class Map(dict[str, Any]):
    __slots__ = ("origin",)

    def __init__(self, origin: Origin) -> None:
        self.origin = origin


class Seq(list[Any]):
    __slots__ = ("origin",)

    def __init__(self, origin: Origin) -> None:
        self.origin = origin


class LocatedError(UsageError):
    """Its message already starts with a file and line."""


def error_at(origin: Origin, message: str) -> LocatedError:
    return LocatedError(f"{origin}: {message}")


def origin_of(value: object) -> Origin | None:
    return value.origin if isinstance(value, Text | Map | Seq) else None


class At:
    """Gives a UsageError raised inside the place of the first of `values` that has one. The innermost wins."""

    def __init__(self, *values: object) -> None:
        self._values = values

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, UsageError) and not isinstance(error, LocatedError):
            for origin in filter(None, map(origin_of, self._values)):
                raise error_at(origin, str(error)) from None
