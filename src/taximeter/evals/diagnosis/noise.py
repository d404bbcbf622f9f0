"""Hides the text that `replay_ignore` names, such as today's date, so that it is not taken for a cause."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from taximeter.evals.diagnosis.routes import Route

Patterns = Sequence[re.Pattern[str]]

_MASK = "<ignored>"


def masked(value: Any, ignore: Patterns) -> Any:
    if isinstance(value, dict):
        return {key: masked(item, ignore) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, ignore) for item in value]
    if isinstance(value, str):
        for pattern in ignore:
            value = pattern.sub(lambda found: _MASK if found[0] else "", value)
    return value


def masked_route(route: Route, ignore: Patterns) -> Route:
    return tuple(
        replace(
            step,
            arguments=masked(step.arguments, ignore),
            text=masked(step.text, ignore),
            steps=masked_route(step.steps, ignore),
        )
        for step in route
    )
