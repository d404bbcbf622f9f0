"""Refuses a blank or senseless expectation when the check is made, before any model is called."""

import inspect
import re
import reprlib
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Literal, cast

from taximeter.errors import UsageError
from taximeter.evals.cases import Check
from taximeter.evals.checks.base import AsyncCheck, SyncCheck

Number = int | float | Decimal | str

_LARGEST_EXPONENT = 400


def text(value: object, what: str) -> str:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise UsageError(f"{what} is blank")
    if not isinstance(value, str):
        raise UsageError(f"{what} must be text, got {reprlib.repr(value)}")
    return str.__str__(value)


def texts(value: object, what: str) -> tuple[str, ...]:
    """One text or several. A whole number stands for its digits."""
    items = value if isinstance(value, list | tuple) else [value]
    if not items:
        raise UsageError(f"{what} is blank")
    return tuple(text(str(item) if type(item) is int else item, what) for item in items)


def agent_name(value: object) -> str | None:
    return None if value is None else text(value, "the agent's name")


def number(value: object, what: str) -> Decimal:
    try:
        parsed = Decimal(str(value))
    except InvalidOperation:
        parsed = Decimal("NaN")
    if not parsed.is_finite() or abs(parsed.adjusted()) > _LARGEST_EXPONENT:
        raise UsageError(f"{what} must be a number, got {reprlib.repr(value)}")
    return parsed


def amount(value: object, what: str) -> Decimal:
    parsed = number(value, what)
    if parsed < 0:
        raise UsageError(f"{what} cannot be negative, got {value}")
    return parsed


def count(value: object, what: str) -> int:
    parsed = amount(value, what)
    if parsed != int(parsed):
        raise UsageError(f"{what} must be a whole number, got {value}")
    return int(parsed)


def share(value: object, what: str) -> Decimal:
    parsed = number(value, what)
    if not 0 < parsed <= 1:
        raise UsageError(f"{what} must be above 0 and at most 1 (0.8 is 80%), got {value}")
    return parsed


def pattern(value: object, what: str) -> re.Pattern[str]:
    if isinstance(value, re.Pattern):
        text(value.pattern, what)
        return value
    if "\b" in (source := text(value, what)):
        raise UsageError(rf"{what} holds a backspace where \b was meant: use single quotes in YAML, r'...' in Python")
    try:
        return re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"{what} {reprlib.repr(value)} is not a regular expression: {error}") from None


def check(value: object) -> Check:
    """Anything that can be called as `(trace, reply)`, or as `(trace, reply, state=...)`."""
    if isinstance(value, SyncCheck | AsyncCheck):
        return cast(Check, value)
    if not callable(value):
        raise UsageError(f"a check is a function (trace, reply), got {reprlib.repr(value)}")
    name = name_of(value)
    if name.startswith("expect_") and getattr(value, "__module__", "").startswith("taximeter."):
        raise UsageError(f"{name} makes a check when it is called: write {name}(...)")
    if inspect.isclass(value):
        raise UsageError(f"the check {name} is a class: give an instance of it")
    if not accepts(value, 2, *(["state"] if state_parameter(value) else [])):
        raise UsageError(f"the check {name} must take (trace, reply), but takes {inspect.signature(value)}")
    return value


def accepts(function: object, arguments: int, *keywords: str) -> bool:
    if not callable(function):
        return False
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(arguments), **dict.fromkeys(keywords))
    except TypeError:
        return False
    except ValueError:  # written in C, with no signature to read
        pass
    return True


def state_parameter(function: object) -> Literal["required", "optional"] | None:
    """Whether a check takes the trial's state. A `state` that a partial has bound is the user's own argument."""
    if not callable(function) or (isinstance(function, partial) and "state" in function.keywords):
        return None
    try:
        parameters = list(inspect.signature(function, follow_wrapped=False).parameters.values())
    except (TypeError, ValueError):
        return None
    for position, parameter in enumerate(parameters):
        by_name = parameter.kind is parameter.POSITIONAL_OR_KEYWORD and position >= 2
        if parameter.name == "state" and (by_name or parameter.kind is parameter.KEYWORD_ONLY):
            return "required" if parameter.default is parameter.empty else "optional"
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return state_parameter(_inner(function))
    return None


def _inner(function: object) -> object:
    return function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)


def name_of(function: object) -> str:
    while not hasattr(function, "__name__") and (inner := _inner(function)) is not None:
        function = inner
    return str(getattr(function, "__name__", type(function).__name__))
