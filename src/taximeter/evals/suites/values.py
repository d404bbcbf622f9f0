"""Gives a value as typed the type that its place in a suite calls for."""

import json
import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from taximeter.errors import UsageError, did_you_mean
from taximeter.evals.checks import arguments
from taximeter.evals.checks.matching import Unquoted
from taximeter.evals.suites.nodes import At, Map, Seq, Text

YES = frozenset({"true", "yes", "y", "x", "1", "on", "wahr", "vrai", "verdadero", "✓", "✔"})
NO = frozenset({"false", "no", "n", "n/a", "-", "0", "off", "falsch", "faux", "falso"})

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_LITERALS = {"true": True, "false": False, "null": None, "~": None}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,.'\u2019\s])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?")
_GROUPED_OR_FRACTION = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, Text) and value.unquoted and value.lower() in ("null", "~"))


def fields(value: object, known: Collection[str], what: str) -> Mapping[str, Any]:
    """A mapping with no unknown key."""
    with At(value):
        if not isinstance(value, Mapping):
            raise UsageError(f"{what} must be a mapping of {', '.join(known)}; got {reprlib.repr(value)}")
        for key in value:
            if key not in known:
                with At(key):
                    hint = did_you_mean(str(key), known) or f"; the keys are {', '.join(known)}"
                    raise UsageError(f"unknown key {key!r} in {what}{hint}")
    return value


def read_fields(mapping: Mapping[str, Any], readers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """The keys that have a reader and a value, each read with its line at hand for errors."""
    read = {}
    for key, value in mapping.items():
        if key in readers and not is_null(value):
            with At(value, key):
                read[str(key)] = readers[key](value)
    return read


def text(value: object, what: str) -> str:
    if isinstance(value, Map | Seq):
        raise UsageError(f"{what} must be text; quote a text that starts with {{, [ or '- ', or that holds ': '")
    return arguments.text(value, what)


def model(value: object, what: str) -> object:
    return value if hasattr(value, "complete") else text(value, what)


def as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def names(value: object, what: str) -> tuple[str, ...]:
    """A list, or one text with commas between the names."""
    if isinstance(value, str):
        value = [part for part in re.split(r"[,;\n]", value) if part.strip()] or [value]
    items = sorted(value, key=str) if isinstance(value, set | frozenset) else as_list(value)
    return tuple(text(item, what).strip() for item in items)


def flag(value: object, what: str) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in YES | NO:
        return value.lower() in YES
    raise UsageError(f"{what} must be true or false, got {reprlib.repr(value)}")


def number(value: object, *, unit: str = "", whole: bool = False) -> object:
    """Without the unit, thousands marks and decimal comma that people and spreadsheets write. Else unchanged."""
    if not isinstance(value, str):
        return value
    digits = value.strip().removeprefix(unit).removesuffix(unit).strip().replace("\u2212", "-")
    if _GROUPED_OR_FRACTION.fullmatch(digits) and ("." if whole else ",") in digits:
        grouped, fraction = re.sub("[.,]", "", digits), digits.replace(",", ".")
        raise UsageError(f"{value!r} can be read two ways; write {grouped}" + ("" if whole else f" or {fraction}"))
    if (found := _GROUPED.fullmatch(digits)) and (whole or not _GROUPED_OR_FRACTION.fullmatch(digits)):
        digits = digits.replace(found["mark"], "")
    return digits.replace(",", ".") if re.fullmatch(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?", digits) else digits


def share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return arguments.number(number(value, unit="%"), "a percentage") / 100
    return number(value)


def seconds(value: object) -> float:
    amount = arguments.amount(number(value, unit="s"), "timeout")
    if not amount:
        raise UsageError("timeout must be above 0 seconds")
    return float(amount)


def pass_rate(value: object) -> float:
    return float(arguments.share(share(value), "min_pass_rate"))


def json_value(value: Any) -> Any:
    """With unquoted numbers, booleans and nulls typed as JSON would. `no`, `007` and dates stay text."""
    if isinstance(value, Map):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, Seq):
        return [json_value(item) for item in value]
    if not isinstance(value, Text):
        return value
    if value.unquoted and value.lower() in _LITERALS:
        return _LITERALS[value.lower()]
    return json.loads(value) if value.unquoted and _JSON_NUMBER.fullmatch(value) else str(value)


def tool_arguments(args: object) -> object:
    return {key: _expected(item) for key, item in args.items()} if isinstance(args, Mapping) else args


def _expected(value: Any) -> Any:
    if isinstance(value, Mapping) and list(value) == ["matches"]:
        with At(value):
            return arguments.pattern(value["matches"], "the pattern")
    if isinstance(value, Mapping):
        return tool_arguments(value)
    if isinstance(value, list | tuple):
        return [_expected(item) for item in value]
    typed = json_value(value)
    return Unquoted(str(value), typed) if isinstance(value, Text) and not isinstance(typed, str) else typed
