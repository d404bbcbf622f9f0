"""Reading JSON that may have any shape: a value of the wrong type reads as an empty one."""

import json
from typing import Any, NoReturn

Json = dict[str, Any]

_LARGEST_COUNT = 10**12


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def dicts_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_count(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= _LARGEST_COUNT


def as_count(value: Any) -> int:
    return int(value) if is_count(value) else 0


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decode = json.JSONDecoder(parse_constant=_refuse_constant, strict=False).decode


def parse_json(source: str | bytes, otherwise: Any = None) -> Any:
    text = source if isinstance(source, str) else source.decode(errors="replace").removeprefix("\ufeff")
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return otherwise


def json_text(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):
        return ""
