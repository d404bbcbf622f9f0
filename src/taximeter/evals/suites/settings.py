"""Reads the keys of a suite that are neither its cases nor its code."""

import reprlib
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from taximeter.errors import UsageError
from taximeter.evals.checks import arguments
from taximeter.evals.suites import values
from taximeter.evals.suites.nodes import At
from taximeter.evals.suites.service import command_words, service
from taximeter.wire.pricing.tariff import RATE_NAMES

VERSION = 1


def refuse_newer(version: object) -> None:
    number = arguments.count(version, "version")
    if number > VERSION:
        raise UsageError(f"this suite has version {number} and this taximeter reads {VERSION}; upgrade taximeter")
    if number < 1:
        raise UsageError(f"version must be {VERSION}")


def _prices(value: object) -> dict[str, dict[str, Decimal]]:
    if not isinstance(value, Mapping):
        raise UsageError(f"prices must map each model to its rates, got {reprlib.repr(value)}")
    return {values.text(model, "a model's name"): _rates(model, rates) for model, rates in value.items()}


def _rates(model: str, value: object) -> dict[str, Decimal]:
    with At(model):
        given = values.fields(value, RATE_NAMES, f"the prices of {model!r}")
        rates = values.read_fields(given, {name: partial(_rate, name) for name in RATE_NAMES})
        if not {"input", "output"} <= rates.keys():
            raise UsageError(f"the prices of {model!r} need 'input' and 'output', in dollars per million tokens")
        return rates


def _rate(name: str, value: object) -> Decimal:
    return arguments.amount(values.number(value, unit="$"), f"the {name} price")


def _patterns(value: object) -> tuple[str, ...]:
    patterns = []
    for item in values.as_list(value):
        with At(item):
            patterns.append(arguments.pattern(values.text(item, "a pattern"), "the pattern").pattern)
    return tuple(patterns)


READERS: dict[str, Callable[[Any], Any]] = {
    "command": partial(command_words, what="command"),
    "service": service,
    "prices": _prices,
    "price_as": partial(values.text, what="price_as"),
    "replay_ignore": _patterns,
    "side_effects": partial(values.names, what="a tool's name"),
}
"""By the field of `Suite` that each fills."""
