"""Reading JSON that may have any shape: a value of the wrong type reads as an empty one."""

import json
from typing import Any, NoReturn

Json = dict[str, Any]

_LARGEST_COUNT = 10**12
_NUMBERS = (int, float)


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def dicts_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_count(value: Any) -> bool:
    return type(value) in _NUMBERS and 0 <= value <= _LARGEST_COUNT


def as_count(value: Any) -> int:
    return int(value) if value and is_count(value) else 0


def field_at(value: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        value = as_dict(value).get(key)
    return value


def without_fields(value: Json, *paths: str) -> Json:
    """A copy less the fields at these dotted paths. `items[].id` is the `id` of each of the `items`."""
    kept = dict(value)
    for path in paths:
        if "." not in path:
            kept.pop(path, None)
            continue
        step, _, rest = path.partition(".")
        if isinstance(inner := kept.get(key := step.removesuffix("[]")), dict):
            kept[key] = without_fields(inner, rest)
        elif isinstance(inner, list):
            kept[key] = [without_fields(item, rest) if isinstance(item, dict) else item for item in inner]
    return kept


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decode_text = json.JSONDecoder(parse_constant=_refuse_constant, strict=False).decode
_decode_body = json.JSONDecoder(parse_constant=lambda name: None, strict=False).decode


def parse_json(text: str, otherwise: Any = None) -> Any:
    try:
        return _decode_text(text)
    except (ValueError, RecursionError):
        return otherwise


def parse_body(body: bytes) -> Any:
    """None if it is not JSON. A bad byte, or the `-Infinity` of a log-probability, does not lose the rest."""
    try:
        return _decode_body(body.decode(errors="replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def json_text(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):
        return ""
